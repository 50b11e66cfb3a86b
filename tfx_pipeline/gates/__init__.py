"""The checks that can stop a push. Each gate yields its reasons to refuse, or none to pass."""

from collections.abc import Sequence

from fwfm_keras import FwfmError
from fwfm_keras.config import DataConfig

_MOST_SHOWN = 12


class Refused(FwfmError):
    """Says that a gate stopped the run, and that the served version is unchanged.

    Args:
        reasons: one message for each check that failed.
        advice: what the user can do about it.
    """

    def __init__(self, reasons: Sequence[str], advice: str = "") -> None:
        super().__init__(reasons)
        self.reasons, self.advice = list(reasons), advice

    def __str__(self) -> str:
        hidden = len(self.reasons) - _MOST_SHOWN
        return "\n".join(self.reasons[:_MOST_SHOWN] + [f"and {hidden} more"] * (hidden > 0))


class FilesRefused(Refused):
    """Says that some files were refused, and that a run without them can go ahead."""


class FilesLeftOutWarning(UserWarning):
    """A run went ahead without some files, because the data gates refused them."""


def about(data: DataConfig, label: str, reason: str) -> str:
    """Names the label after a reason's gate, if there are several labels."""
    return reason.replace(": ", f": for {label!r}, ", 1) if len(data.labels) > 1 else reason

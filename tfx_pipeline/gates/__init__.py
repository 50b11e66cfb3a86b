"""What stops a push. Each gate gives reasons in plain words; none means that it is open."""

from collections.abc import Sequence

from fwfm_keras import FwfmError

_MOST_SHOWN = 12


class Refused(FwfmError):
    """A gate stopped the run, and the served version was left alone."""

    def __init__(self, reasons: Sequence[str], advice: str = "") -> None:
        super().__init__(reasons)
        self.reasons, self.advice = list(reasons), advice

    def __str__(self) -> str:
        hidden = len(self.reasons) - _MOST_SHOWN
        return "\n".join(self.reasons[:_MOST_SHOWN] + [f"and {hidden} more"] * (hidden > 0))

"""Notices a later label whose blanks probably mean 0, as after a left join with conversions."""

import numpy as np

# Blanks after this fraction of the known rows may be outcomes that are not final yet.
_SETTLED = 0.9
_FEWEST_BLANKS = 20


def doubt_about_blanks(
    name: str, labels: np.ndarray, times: np.ndarray | None, counts: np.ndarray | None = None
) -> str | None:
    """Returns a message if a binary label has more blanks than negatives, its latest rows aside.

    Args:
        name: the label's name.
        labels: 0, 1 or NaN for a blank, in the rows in which its `given` is positive.
        times: the time of each row. Without it, the rows are taken to be in order.
        counts: the number of observations that each row is.
    """
    times = np.arange(len(labels)) if times is None else np.nan_to_num(times, nan=-np.inf)
    counts = np.ones(len(labels)) if counts is None else counts
    if (is_blank := np.isnan(labels)).all():
        return None
    total, unknown, positives = counts.sum(), counts[is_blank].sum(), counts[labels == 1].sum()
    is_settled = times <= np.quantile(times[~is_blank], _SETTLED, method="lower")
    # Late outcomes do not explain known ones that are mostly positive. The log may be sorted.
    is_settled |= positives > (total - unknown) / 2
    blanks, negatives = (counts[own & is_settled].sum() for own in (is_blank, labels == 0))
    if blanks < _FEWEST_BLANKS or blanks <= negatives:
        return None
    return (
        f"The label {name!r} is blank in about {unknown / total:.0%} of the rows that could have "
        "it, which is more often than it is 0. A blank means unknown, so those rows are left out, "
        f"and the model learns a rate of about {positives / (total - unknown):.1%}. If a blank "
        "means that nothing happened, as after a left join, then the true rate is about "
        f"{positives / total:.1%}. Write 0 in those rows."
    )

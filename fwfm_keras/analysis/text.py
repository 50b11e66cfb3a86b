"""The words and numbers that the commands and the report share."""

import math
from collections.abc import Collection

from fwfm_keras.analysis.evaluation import Evaluation
from fwfm_keras.analysis.intervals import Estimate
from fwfm_keras.tasks import TASKS, Task

_VERDICTS = {
    "better": "The model is better than {}: its {} is lower by more than chance explains.",
    "worse": "The model is worse than {}: its {} is higher by more than chance explains.",
    "unclear": "These rows do not show whether the model or {} has the lower {}.",
    "unfair": "The comparison with {} is unfair, because these rows are not new to both models.",
}
_TITLES = {
    "auc": "AUC",
    "group_auc": "group AUC",
    "log_loss": "log loss",
    "normalized_entropy": "normalised entropy",
    "calibration": "predicted / observed",
    "rmse": "RMSE",
    "r2": "R²",
}


def metric_title(name: str) -> str:
    """Names a metric for a reader. `conversion/auc` becomes "conversion AUC"."""
    label, _, name = name.rpartition("/")
    return f"{label} {_TITLES.get(name, name.replace('_', ' '))}".lstrip()


def shorten(text: object, length: int) -> str:
    """Returns one line of at most `length` characters. It keeps both ends, where names differ."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
    if len(line) <= length:
        return line
    return f"{line[: length // 2]}…{line[-((length - 1) // 2) :]}"


def shown_metrics(task: Task, measured: Collection[str]) -> list[str]:
    return [name for name in (*task.metric_names, "group_auc") if name in measured]


def number(value: float | None, style: str = "#.4g") -> str:
    return "n/a" if value is None or math.isnan(value) else format(value, style)


def interval(estimate: Estimate, style: str = "#.4g") -> str:
    """Returns an interval as text, or "" if it is undefined."""
    _, low, high = estimate
    return "" if math.isnan(low) else f"{number(low, style)} to {number(high, style)}"


def with_interval(estimate: Estimate, style: str = "#.4g") -> str:
    ends = interval(estimate, style)
    return number(estimate.value, style) + (f" ({ends})" if ends else "")


def change(estimate: Estimate) -> str:
    """Returns a difference and its interval, with enough decimals to show the interval's width."""
    width = estimate.high - estimate.low
    decimals = min(max(4, 1 - math.floor(math.log10(width))), 8) if 0 < width < math.inf else 4
    return with_interval(estimate, f"+.{decimals}f")


def rows_of(found: Evaluation) -> str:
    """Says how many rows there are, and how they count."""
    text = f"{found.rows:,} row{'s' * (found.rows != 1)}"
    if found.given:
        text += f" where {found.given} is 1"
    if found.trials:
        text += f" (counted by {found.trials})"
    if found.group:
        text += f" in {found.units:,} group{'s' * (found.units != 1)} by {found.group}"
    elif found.units < found.rows:
        text += f", of which about {found.rows - found.units:,} are copies of others"
    return text + (f", weighted by {found.weight}" if found.weight else "")


def with_bias(found: Evaluation) -> str:
    """Says which bias fields the scores include."""
    if not found.bias:
        return ""
    return f"The scores include the effect of {' and '.join(found.bias)}, which serving leaves out."


def verdict(found: Evaluation) -> str:
    """Says how the model compares with its baseline."""
    if found.baseline is None:
        return ""
    loss = metric_title(TASKS[found.task].loss_metric)
    text = _VERDICTS[found.baseline.verdict].format(found.baseline.version, loss)
    if found.baseline.verdict != "unfair" and found.baseline.learned is None:
        text += (
            " The baseline has no record of its training rows, so check that these are new to it."
        )
    return text

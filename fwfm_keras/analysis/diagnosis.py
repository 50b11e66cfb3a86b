"""Says in words what is wrong with a model's metrics."""

from collections.abc import Mapping

from fwfm_keras import tasks


def diagnose(
    metrics: Mapping[str, float], task: str = "binary", *, rows_fit: bool = True
) -> list[str]:
    """Says if a model does not beat the base rate, or if a metric is undefined, and why.

    The base rate is the mean label. Predicting it for every row needs no model.

    Args:
        metrics: What `metrics` returned, or the metrics in an export's metadata. A message about
            a key such as `conversion/auc` names its label.
        task: "binary" or "regression".
        rows_fit: False if some fields do not fit these rows, which is then the likely cause.

    Returns:
        A message for each problem, with its likely cause. It is empty for a healthy model.

    Example:
        >>> diagnose(fk.analysis.metrics([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9]))
        []
        >>> [problem] = diagnose(fk.analysis.metrics([0, 0, 1, 1], [0.9, 0.8, 0.2, 0.1]))
        >>> problem.split(":")[0]
        'The model does not beat the base rate'
    """
    return [
        about_label(label, problem if rows_fit else _blame_fields(problem))
        for label, own in by_label(metrics).items()
        for problem in tasks.get(task).problems(own)
    ]


def by_label(metrics: Mapping[str, float]) -> dict[str, dict[str, float]]:
    """Splits keys such as `conversion/auc`. The primary label's metrics come under ""."""
    found: dict[str, dict[str, float]] = {}
    for key, value in metrics.items():
        label, _, name = key.rpartition("/")
        found.setdefault(label, {})[name] = value
    return found


def about_label(label: str | None, message: str) -> str:
    return f"For the label {label!r}: {message}" if label else message


def _blame_fields(problem: str) -> str:
    """Replaces the cause that was guessed from the metrics alone, after the first sentence."""
    finding = problem.partition(". ")[0]
    if "base rate" not in finding:
        return problem
    return f"{finding}. The likely cause is that some fields do not fit these rows."

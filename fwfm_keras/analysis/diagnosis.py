"""Says in words what is wrong with a model's metrics."""

from collections.abc import Mapping

from fwfm_keras import tasks


def diagnose(metrics: Mapping[str, float], task: str = "binary") -> list[str]:
    """Says if a model does not beat the base rate, or if a metric is undefined, and why.

    The base rate is the mean label. Predicting it for every row needs no model.

    Args:
        metrics: What `metrics` returned, or the metrics in an export's metadata.
        task: "binary" or "regression".

    Returns:
        A message for each problem, with its likely cause. It is empty for a healthy model.

    Example:
        >>> diagnose(fk.analysis.metrics([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9]))
        []
        >>> [problem] = diagnose(fk.analysis.metrics([0, 0, 1, 1], [0.9, 0.8, 0.2, 0.1]))
        >>> problem.split(":")[0]
        'The model does not beat the base rate'
    """
    return list(tasks.get(task).problems(metrics))

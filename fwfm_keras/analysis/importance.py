"""Permutation importance: how much worse a model gets when one field's values are shuffled."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from fwfm_keras.analysis.evaluation import Estimates
from fwfm_keras.analysis.outcomes import Outcomes


def permutation_importance(
    predict: Callable[[Iterable[pa.Table]], np.ndarray],
    rows: pa.Table,
    outcomes: Outcomes,
    columns: Sequence[str],
) -> dict[str, Estimates]:
    """Returns the change in the main metrics for each column, the largest rise in loss first."""
    # A row takes its value from a row drawn by weight, so that weights act as repeats do.
    random, weights = np.random.default_rng(0), outcomes.weights
    steps = (np.arange(len(rows)) + 0.5) * weights.mean()
    donors = random.permutation(np.searchsorted(np.cumsum(weights), steps))
    shuffled = (
        rows.set_column(rows.schema.get_field_index(name), name, rows[name].take(donors))
        for name in columns
    )
    scores = predict([rows, *shuffled]).astype(np.float64).reshape(-1, len(rows))

    # A sample holds too little of each group for group AUC.
    outcomes, task = dataclasses.replace(outcomes, groups=None), outcomes.task
    intact, found = outcomes.measure(scores[0]), {}
    for name, own in zip(columns, scores[1:], strict=True):
        changes = outcomes.measure(own).minus(intact)
        found[name] = {key: changes[key] for key in (task.loss_metric, *task.metric_names[:2])}
    return dict(sorted(found.items(), key=lambda item: -item[1][task.loss_metric].value))

"""An earlier model as evidence: it has learned from sound rows, so it fits only rows like them."""

import contextlib
import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fwfm_keras.config import Config
from fwfm_keras.config.pipeline import Gates
from tfx_pipeline.components import sampling
from tfx_pipeline.components.predicting import ExportError, Predict, predictor
from tfx_pipeline.gates import about, fit
from tfx_pipeline.gates.ageing import allowing_for
from tfx_pipeline.gates.scores import Scores
from tfx_pipeline.state.version import Version


class Witness(contextlib.ExitStack):
    """Scores rows with a version, which is loaded when first needed and closed after the block.

    `age` is the number of days from its newest rows to those that it judges.
    """

    def __init__(self, config: Config, version: Version, gates: Gates, age: int = 1) -> None:
        super().__init__()
        self.config, self.version, self.gates, self.age = config, version, gates, age

    def objections(self, rows: pa.Table, label: str) -> list[str] | None:
        """Returns why the model and a label's rows do not fit, or None if it cannot judge them."""
        config, version = self.config, self.version
        if (name := version.names_for(config.data).get(label)) is None or not len(rows):
            return None
        usual = fit.usual_loss(metrics := version.metrics(name))
        if usual is None or not version.columns.keys() <= set(rows.column_names):
            return None
        try:
            batches = filter(len, rows.to_batches())
            predicted = np.concatenate([self._predict(batch)[label] for batch in batches])
        except ExportError:
            return None
        scores = Scores.of(config, label, frame := rows.to_pandas(), predicted)
        if not scores.weights.any():
            return None
        validated = version.lineage.source.evaluation_rows(name) if version.lineage else None
        gates = allowing_for(self.gates, self.age, validated)
        reasons = list(fit.check_fit(scores, usual, gates))
        if label != config.data.label and not reasons:
            reasons += fit.check_kept_skill(scores, metrics.get("auc"), gates)
        tokens = [column for column, kind in config.columns.items() if kind == "token"]
        reasons = reasons or list(fit.check_segments(scores, frame[tokens]))
        return [about(config.data, label, reason) for reason in reasons]

    @functools.cached_property
    def _predict(self) -> Predict:
        return self.enter_context(predictor(self.version, self.config.data))


def testimony(config: Config, witnesses: Sequence[Witness], shards: list[str]) -> str | None:
    """Returns a reason to refuse some rows, if the witnesses agree on one for any label."""
    for label in config.data.labels:
        if reason := _agreed(witnesses, sampling.sample(shards, config, label), label):
            return reason
    return None


def _agreed(witnesses: Sequence[Witness], rows: pa.Table, label: str) -> str | None:
    """Returns a reason if every witness that can judge the rows has one."""
    reasons: list[str] = []
    is_credible = False
    for witness in witnesses:
        if (found := witness.objections(rows, label)) == []:
            return None
        if found:
            # With no record of its rows it may have validated on copies, so it needs support.
            is_credible = is_credible or bool(reasons or witness.version.seen)
            reasons += found
    return reasons[0] if is_credible else None

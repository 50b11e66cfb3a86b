"""An earlier model as evidence: it has learned from sound rows, so it fits only rows like them."""

import contextlib
import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fwfm_keras.config import Config
from fwfm_keras.config.pipeline import Gates
from tfx_pipeline.components.predicting import ExportError, Predict, predictor
from tfx_pipeline.gates import fit
from tfx_pipeline.gates.model import Scores
from tfx_pipeline.state.version import Version


class Witness(contextlib.ExitStack):
    """Scores rows with a version, which is loaded when first needed and closed after the block."""

    def __init__(self, config: Config, version: Version, gates: Gates) -> None:
        super().__init__()
        self.config, self.version, self.gates = config, version, gates

    def objections(self, rows: pa.Table) -> list[str] | None:
        """Returns why the model and the rows do not fit, or None if it cannot judge them."""
        usual = fit.usual_loss(self.version.metadata.get("metrics", {}))
        if usual is None or not self.version.columns.keys() <= set(rows.column_names):
            return None
        try:
            predicted = np.concatenate([self._predict(batch) for batch in rows.to_batches()])
        except ExportError:
            return None
        scores = Scores.of(self.config, frame := rows.to_pandas(), predicted)
        if not scores.weights.any():
            return None
        tokens = [name for name, kind in self.config.columns.items() if kind == "token"]
        reasons = list(fit.check_fit(scores, usual, self.gates))
        return reasons or list(fit.check_segments(scores, frame[tokens]))

    @functools.cached_property
    def _predict(self) -> Predict:
        return self.enter_context(predictor(self.version))


def testimony(witnesses: Sequence[Witness], rows: pa.Table) -> str | None:
    """Returns a reason to refuse the rows, if every witness that can judge them has one."""
    reasons: list[str] = []
    is_credible = False
    for witness in witnesses:
        if (found := witness.objections(rows)) == []:
            return None
        if found:
            # With no record of its rows it may have validated on copies, so it needs support.
            is_credible = is_credible or bool(reasons or witness.version.seen)
            reasons += found
    return reasons[0] if is_credible else None

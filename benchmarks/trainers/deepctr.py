"""DeepCTR 0.9.4 at its fastest: Adagrad and no L2, so that its updates stay sparse."""

import inspect
import os
import sys
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.trainers.worker import Run, serve
from benchmarks.workload import Workload

NAMES = {"FM": "DeepFM", "WideDeep": "WDL", "DeepFwFM": "DeepFM"}


def import_deepctr() -> Any:
    """Import it on Keras 2, without the version check that it would send over the network."""
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    sys.modules["deepctr.utils"] = mock.Mock()
    import deepctr.feature_column
    import deepctr.models

    return deepctr


def build(preset: str, workload: Workload) -> tuple[Run, Run] | None:
    deepctr = import_deepctr()
    function = getattr(deepctr.models, NAMES.get(preset, preset), None)
    if function is None:
        return None
    accepted = inspect.signature(function).parameters
    settings = {
        "dnn_hidden_units": () if preset in ("FM", "FwFM") else workload.hidden_units,
        "attention_factor": workload.attention_dim,
        "cin_layer_size": workload.cin_units,
        "cin_split_half": False,
        "cin_activation": "linear",
        **{key: 0 for key in accepted if key.startswith("l2_")},
    }
    columns = [
        deepctr.feature_column.SparseFeat(f"f{i}", size, workload.embedding_dim)
        for i, size in enumerate(workload.sizes)
    ]
    model = function(columns, columns, **{k: v for k, v in settings.items() if k in accepted})
    model.compile("adagrad", "binary_crossentropy")

    def by_name(ids: np.ndarray) -> dict[str, np.ndarray]:
        return {column.name: ids[:, i] for i, column in enumerate(columns)}

    options = {"batch_size": workload.batch_size, "verbose": 0}
    return (
        lambda ids, labels: model.fit(by_name(ids), labels, **options),
        lambda ids, _: model.predict(by_name(ids), **options),
    )


if __name__ == "__main__":
    serve(build)

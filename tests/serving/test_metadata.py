import json
import math

import numpy as np
import pytest

import fwfm_keras as fk


def test_undefined_metrics_are_null_in_the_file_and_explained_in_the_card(tmp_path):
    encoder = fk.FieldEncoder({"site": fk.Categorical(1)})
    encoder.adapt({"site": ["a", "b"]})
    version = fk.export(
        fk.models.LR(encoder.layout),
        encoder,
        tmp_path,
        metrics=fk.analysis.metrics([0, 0], [0.1, 0.2]),
        test_metrics=fk.analysis.metrics([0, 1], [0.9, 0.2]),
        history=[{"epoch": np.int64(1), "auc": np.float32("nan")}],
        refit=True,
        coverage=fk.serving.Coverage.of(encoder, {"site": ["a", "c"]}),
    )
    text = (version / "assets.extra/metadata.json").read_text()
    stored = json.loads(text, parse_constant=pytest.fail)
    assert stored["history"] == [{"epoch": 1, "auc": None}]
    assert stored["coverage"]["fields"]["site"]["unseen"] == 0.5

    metadata = fk.serving.load(version).metadata
    assert math.isnan(metadata["metrics"]["auc"])
    assert math.isnan(metadata["history"][0]["auc"])
    assert (metadata["test_metrics"]["auc"], metadata["refit"]) == (0, True)

    card = (version / "assets.extra/model_card.md").read_text()
    assert "| auc | undefined | 0 |" in card
    assert "before the refit" in card
    assert "**On the validation rows:** AUC and normalised entropy are undefined" in card
    assert "**On the test rows:** The model does not beat the base rate" in card

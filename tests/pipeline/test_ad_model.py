"""Nights of one model with everything: two labels, totals, a bias field and the richer fields."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tensorflow_model_analysis as tfma

import fwfm_keras as fk
import tfx_pipeline
from tfx_pipeline.components import records
from tfx_pipeline.state import history, status

LABELS = {"click": {}, "conversion": {"given": "click"}}
FIELDS = {
    "site": {"kind": "categorical"},
    "ad": {"kind": "categorical"},
    "slot": {"kind": "categorical", "column": "position", "bias": True},
    "history": {"kind": "multi_categorical", "share": "ad", "pooling": "attention"},
    "recent": {"kind": "multi_categorical", "column": "history", "buckets": 64},
    "content": {"kind": "vector"},
    "price": {"kind": "numeric"},
    "price_band": {"kind": "bucketized", "column": "price"},
    "site_ad": {"kind": "cross", "of": ["site", "ad"], "min_count": 18},
}


def totals(day, rows=4000):
    """A day of an aggregated log, in which each row was shown up to nine times."""
    log = fk.data.generate_ads(rows, day=day, conversion_rate=0.2, truth=True)
    random = np.random.default_rng(day)
    log["shown"] = random.integers(1, 10, rows)
    log["click"] = random.binomial(log["shown"], log["click_probability"])
    log["conversion"] = random.binomial(log["click"], log["conversion_probability"])
    return log


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ads")
    (folder / "logs").mkdir()
    unlabelled = totals(9, 50).drop(columns=["position", "shown", *LABELS])
    unlabelled.assign(key=range(50)).to_parquet(folder / "new.parquet")
    totals(8, 500).to_parquet(folder / "test.parquet")
    data = {"train": "logs", "labels": LABELS, "trials": "shown", "validation_share": 0.25}
    settings = {
        "name": "ads",
        "data": data,
        "fields": FIELDS,
        "model": {"preset": "FwFM", "embedding_dim": 4},
        "train": {"epochs": 3},
        "pipeline": {"days": {}, "gates": {"model": {"slices": [{"field": "slot"}]}}},
    }
    output = folder / "served"

    def run(day, log):
        log.to_parquet(folder / f"logs/2025-03-0{day + 1}.parquet")
        config = fk.config.parse(settings, folder)
        return config, tfx_pipeline.run(config, output)

    run(0, totals(0))
    data["test"] = "test.parquet"
    settings["pipeline"]["score"] = {"files": "new.parquet", "keys": ["key"]}
    config, stages = run(1, totals(1))
    return SimpleNamespace(run=run, config=config, stages=stages, output=output, new=unlabelled)


def test_the_second_night_starts_warm_and_compares_each_label(nights):
    assert "warm start from 2025-03-01" in nights.stages["Trainer"].summary
    facts = status.summarize(nights.config, nights.output)
    metrics = next(run for run in facts["runs"][::-1] if run["outcome"] == "done")["metrics"]
    assert {"baseline_auc", "conversion/baseline_auc", "conversion/test_auc"} <= metrics.keys()
    assert "conversion AUC" in nights.stages["Evaluator"].summary
    tested = fk.serving.load(nights.output / "2").metadata["test_metrics"]
    assert tested["conversion/auc"] == metrics["conversion/test_auc"]


def test_the_metrics_count_trials_and_use_the_position(nights):
    shards = records.shards(nights.stages["ExampleGen"].outputs["examples"].uri, records.EVAL)
    rows = pd.concat(batch.to_pandas() for batch in records.read_labelled(shards, nights.config))
    scores = fk.serving.load(nights.output / "2").scores(rows, with_bias=True)
    evaluator = nights.stages["Evaluator"].outputs
    metrics = history.metrics(evaluator.values())
    for label, prefix in (("click", ""), ("conversion", "conversion/")):
        counts = rows[label].notna().to_numpy()
        own = rows[counts]
        expected = fk.analysis.metrics(own[label], scores[label][counts], weights=own["shown"])
        assert metrics[f"{prefix}log_loss"] == pytest.approx(expected["log_loss"], abs=1e-5)
        assert metrics[f"{prefix}example_count"] == own["shown"].sum()
    top = tfma.load_eval_result(evaluator["evaluation"].uri).get_metrics_for_slice((("slot", "1"),))
    assert top["calibration"]["doubleValue"] == pytest.approx(1, abs=0.15)


def test_batch_scoring_needs_no_position_and_scores_each_label(nights):
    uri = nights.stages["BulkInferrer"].outputs["output_examples"].uri
    columns = dict.fromkeys(["key", *LABELS], "number")
    batches = fk.data.read(f"{uri}/Split-unlabelled/*", columns)
    found = pd.concat(batch.to_pandas() for batch in batches).sort_values("key")
    for label, scores in fk.serving.load(nights.output / "2").scores(nights.new).items():
        np.testing.assert_allclose(found[label], scores, atol=1e-5)


def shuffled_conversions(log):
    chance = log["conversion"].sum() / log["click"].sum()
    return np.random.default_rng(0).binomial(log["click"], chance)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"conversion": shuffled_conversions}, "max_loss_jump: for 'conversion'"),
        ({"content": lambda log: log["content"].str[:6]}, "'content' has vectors of length 6"),
    ],
)
def test_a_night_with_one_broken_column_is_refused(nights, change, reason):
    with pytest.raises(tfx_pipeline.Refused, match=reason):
        nights.run(2, totals(2).assign(**change))


@pytest.mark.slow
def test_a_label_is_added_comes_late_and_is_removed(tmp_path):
    (tmp_path / "logs").mkdir()
    fields = {name: FIELDS[name] for name in ("site", "ad", "price")}
    settings = {"name": "ads", "fields": fields, "train": {"epochs": 3}, "pipeline": {"days": {}}}
    logs = [fk.data.generate_ads(8000, day=day, conversion_rate=0.2) for day in range(4)]

    def deliver(name, log):
        log.to_parquet(tmp_path / f"logs/2025-03-{name}.parquet")

    def run(labels, **options):
        data = {"train": "logs", "labels": labels, "group": "request_id", "validation_share": 0.25}
        config = fk.config.parse(settings | {"data": data}, tmp_path)
        stages = tfx_pipeline.run(config, tmp_path / "served", **options)
        return "; ".join(stage.summary for stage in stages.values())

    deliver("01", logs[0])
    run(["click"])
    is_late = (logs[1]["conversion"] == 1) & (logs[1].index % 2 == 0)
    deliver("02", logs[1].assign(conversion=logs[1]["conversion"] * ~is_late))
    said = run(LABELS, accept_data=True)
    assert "warm start from 2025-03-01" in said
    assert "not compared on 'conversion'" in said

    deliver("02.late", logs[1][is_late])
    deliver("03", logs[2].assign(conversion=logs[2]["conversion"] * (logs[2].index % 2)))
    said = run(LABELS)
    assert "warm start from 2025-03-02" in said
    assert "left out" not in said
    clicks = logs[3][logs[3]["click"] == 1]
    level = fk.serving.load(tmp_path / "served").scores(clicks)["conversion"].mean()
    assert level == pytest.approx(0.2 * 2.5 / 3, abs=0.03), "the last day still lacks half"

    deliver("04", logs[3].assign(conversion=np.nan))
    assert "conversion AUC" not in run(LABELS, accept_data=True)
    said = run(["click"])
    assert "warm start from 2025-03-03" in said
    assert "pushed version 5" in said

"""The gates on later labels, aggregated logs and vectors."""

import dataclasses

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import special

import fwfm_keras as fk
import tfx_pipeline
from fwfm_keras.config.pipeline import Gates, Limits
from tfx_pipeline.components import records, sampling, statistics
from tfx_pipeline.components.verdict import EARLIER, Verdict
from tfx_pipeline.gates import later
from tfx_pipeline.gates.data import check_statistics, ignored
from tfx_pipeline.gates.described import Described
from tfx_pipeline.gates.fit import check_kept_skill
from tfx_pipeline.gates.model import check_model
from tfx_pipeline.gates.scores import Scores
from tfx_pipeline.state.version import Version

BINARY = fk.tasks.get("binary")
LABELS = {"click": {}, "conversion": {"given": "click"}}
FIELDS = {
    "slot": {"kind": "categorical", "column": "position", "bias": True},
    "content": {"kind": "vector"},
    "price": {"kind": "numeric"},
}


def configure(data=None, **pipeline):
    data = {"train": "logs", **(data or {"labels": LABELS})}
    return fk.config.parse({"name": "ads", "data": data, "fields": FIELDS, "pipeline": pipeline})


def describe(log, config=None):
    config = config or configure()
    batches = fk.data.ClickLog(config).labelled(log)
    return statistics.describe(batches, config.data.trials).datasets[0]


def compare(now, before, **options):
    return [reason for _, reason in check_statistics(configure(), describe(now), before, **options)]


@pytest.fixture(scope="module")
def days():
    """The statistics of one day, and the rows of the next, with about 240 conversions each."""
    first, second = (fk.data.generate_ads(8000, day=n, conversion_rate=0.2) for n in (0, 1))
    return describe(first), second


def doubled(log):
    return log["click"] * (log["conversion"] | (log.index % 4 == 0))


def vectors(change):
    return {"content": lambda log: change(np.stack(log["content"])).tolist()}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"conversion": 0}, "max_later_label_ratio: for 'conversion', the rate went from"),
        ({"conversion": doubled}, "max_later_label_ratio: for 'conversion'"),
        ({"conversion": None}, "max_blank_jump: 'conversion' is blank in 100.0% of the rows with"),
        ({"position": None}, "max_blank_jump: 'position'"),
        ({"content": None}, "max_blank_jump: 'content'"),
        (vectors(lambda x: 0 * x), "max_drift: 'content' drifted"),
        (vectors(lambda x: x * (np.arange(8) < 7)), "max_drift: 'content' drifted"),
        (vectors(lambda x: x[:, :5]), "max_drift: the length of 'content' went from 8 to 5"),
    ],
)
def test_one_broken_column_fails_one_gate(days, change, reason):
    before, now = days
    (found,) = compare(now.assign(**change), before)
    assert found.startswith(reason)


def test_an_earlier_day_may_gain_conversions_but_not_lose_them(days):
    before, now = days
    assert not compare(now, before)
    assert not compare(now.assign(conversion=doubled), before, is_older=True)
    assert compare(now.assign(conversion=0), before, is_older=True)


def test_days_with_hardly_any_conversions_pass():
    logs = [fk.data.generate_ads(400, day=day, conversion_rate=0.02) for day in range(3)]
    assert min(log["conversion"].sum() for log in logs) == 0
    described, config = [describe(log) for log in logs], configure()
    assert not [x for a in described for b in described for x in check_statistics(config, a, b)]


def test_ignoring_a_field_ignores_its_column_and_the_other_way_round():
    for name in ("slot", "position"):
        assert ignored(configure(gates={"data": {"ignore": [name]}})) == {"slot", "position"}


def conversions(seed, clicks, level=-3.0):
    """The labels of some clicks, and the logits behind them."""
    random = np.random.default_rng(seed)
    logits = random.normal(level, 1, clicks)
    return 1.0 * (random.random(clicks) < special.expit(logits)), logits, random


def judge(labels, candidate, baseline, usual=0.069):
    scores = Scores(BINARY, labels, np.ones(len(labels)), *special.expit([candidate, baseline]))
    return [x.partition(":")[0] for x in later.check_later_model(scores, Gates(), Limits(), usual)]


@pytest.mark.parametrize("clicks", [0, 1, 10, 100, 1000])
def test_few_conversions_or_none_refuse_no_healthy_model(clicks):
    for seed in range(40):
        labels, logits, random = conversions(seed, clicks)
        assert not judge(labels, *(logits + random.normal(0, 0.3, (2, clicks))))


def test_enough_conversions_refuse_a_bad_model_but_not_for_being_late():
    labels, logits, random = conversions(0, 10_000)
    assert judge(labels, random.permutation(logits), logits) == ["beat_base_rate", "max_regression"]
    for shift in (-1, 1):
        assert "max_calibration_error" in judge(labels, logits + shift, logits)
    arrived = labels * (random.random(10_000) < 0.4)
    assert not judge(arrived, logits, logits - 0.5)
    assert "max_calibration_error" in judge(arrived, logits + 1, logits)


def test_shuffled_conversions_are_found_by_a_model_that_had_skill():
    def reasons(labels, logits, auc=0.7):
        scores = Scores(BINARY, labels, np.ones(len(labels)), special.expit(logits))
        return list(check_kept_skill(scores, auc, Gates()))

    for seed in range(20):
        labels, logits, random = conversions(seed, 2000)
        assert not reasons(labels, logits)
        assert not reasons(labels[:50], logits[:50])
        assert reasons(random.permutation(labels), logits)
        assert not reasons(random.permutation(labels), logits, auc=0.5)


def test_totals_get_the_verdicts_and_errors_of_the_expanded_log():
    verdicts = set()
    for seed in range(20):
        labels, logits, random = conversions(seed, 60, level=-1)
        counts = random.integers(1, 12, 60)
        both = special.expit(logits + random.normal(0, 0.5, (2, 60)))
        totals = Scores(BINARY, labels, 1.0 * counts, *both, counts_rows=True)
        rows = totals.take(np.repeat(np.arange(60), counts))
        rows = dataclasses.replace(rows, weights=np.ones(counts.sum()), counts_rows=False)
        assert totals.error(totals.labels) == pytest.approx(rows.error(rows.labels))
        reasons = list(check_model(totals, Gates(sigmas=5)))
        assert reasons == list(check_model(rows, Gates(sigmas=5)))
        verdicts.update(reason.partition(":")[0] for reason in reasons)
    assert verdicts >= {"beat_base_rate", "max_regression"}


def test_the_statistics_of_totals_are_those_of_the_expanded_log():
    log = fk.data.generate_ads(400, conversion_rate=0.3)
    shown = np.where(log["position"] == 1, 20, 1)
    totals = log.assign(shown=shown, **{name: log[name] * shown for name in LABELS})
    found = Described.all_in(describe(totals, configure({"labels": LABELS, "trials": "shown"})))
    for name, own in Described.all_in(describe(log.loc[log.index.repeat(shown)])).items():
        assert (found[name].rows, found[name].present) == (own.rows, own.present)
        assert found[name].mean == pytest.approx(own.mean, nan_ok=True)
        assert found[name].distance(own) < 0.06


def test_a_sample_of_totals_is_one_of_their_trials(monkeypatch):
    monkeypatch.setattr(sampling, "_ROWS", 1000)
    weights = np.where(np.arange(2000) == 1500, 1e6, 500).astype(np.float32)
    batches = pa.table({"row": np.arange(2000), "shown": weights}).to_batches(100)
    drawn = pd.concat(batch.to_pandas() for batch in sampling.trials(batches, "shown"))
    assert 1000 < len(drawn) <= 4000
    assert set(drawn["shown"]) == {1}
    assert (drawn["row"] == 1500).mean() == pytest.approx(0.5, abs=0.03)
    assert (drawn["row"] < 1000).mean() == pytest.approx(0.25, abs=0.03)


def test_vectors_and_labels_that_do_not_count_come_back_from_examples(tmp_path):
    config, path = configure(), str(tmp_path / "rows.gz")
    log = {"position": [1, 2], "content": [[1, 0], None], "price": [1, 2], "click": [1, 0]}
    batches = fk.data.to_batches(log | {"conversion": [0, 0]}, records.example_columns(config))
    records.write(path, batches)
    (back,) = records.read_labelled([path], config)
    assert back["content"].to_pylist() == [[1, 0], []]
    np.testing.assert_array_equal(back["conversion"], [0, np.nan])


@pytest.mark.parametrize(
    ("old", "new", "shared"),
    [
        ({"label": "click"}, {"labels": LABELS}, {"click": "click"}),
        ({"labels": LABELS}, {"label": "click"}, {"click": "click"}),
        ({"label": "clicked"}, {"label": "click"}, {"click": "clicked"}),
        ({"labels": LABELS}, {"labels": ["click", "conversion"]}, {"click": "click"}),
        ({"label": "conversion"}, {"labels": LABELS}, {}),
    ],
)
def test_a_baseline_is_compared_on_the_labels_that_mean_the_same(old, new, shared):
    before, now = Version("1"), Version("2")
    for version, data in ((before, old), (now, new)):
        vars(version)["metadata"] = {"config": configure(data).model_dump(mode="json")}
    assert before.names_for(configure(new).data) == shared
    assert any("data.label" in change for change in before.settings_changed_in(now))


def test_a_key_cannot_have_the_name_of_a_score(tmp_path):
    config = configure(score={"files": "new", "keys": ["conversion"]})
    with pytest.raises(fk.InputError, match="the name that a score will have"):
        tfx_pipeline.create_pipeline(config, tmp_path / "served")


@pytest.mark.parametrize(("others", "is_doubted"), [(np.nan, True), (0, False)])
def test_conversions_that_are_blank_in_place_of_zero_are_named(others, is_doubted):
    clicks = np.arange(1000) % 2
    conversions = np.resize([1, others, others, others], 500).repeat(2)
    columns = {"click": clicks, "conversion": np.where(clicks, conversions, np.nan)}
    rows = {("columns", name): own for name, own in columns.items()}
    rows |= {("candidate", name): 0.5 for name in LABELS} | {EARLIER: False}
    notes = " ".join(Verdict(configure(), pd.DataFrame(rows)).notes())
    assert ("'conversion' is blank in about 75%" in notes) == is_doubted

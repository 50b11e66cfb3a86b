import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.fields import UNSEEN, evidence, folds, repeats, targets
from fwfm_keras.fields.joint import Hashes

COLUMNS = ["user", "ad", "price", "slot"]
STATISTICS = {"users": ["user"], "user_ad": ["user", "ad"], "ad_price": ["ad", "price"]}
FIELDS = {
    "ad": fk.Categorical(),
    "price": fk.Bucketized(3),
    **{name: fk.TargetStats(of, "click") for name, of in STATISTICS.items()},
    "slot": fk.Hashed(5),
}
SLOTS = [2, 4, 6]


def make_log(rows, seed=0, slots=10**6):
    random = np.random.default_rng(seed)
    users = random.zipf(1.4, rows) % 300
    return pd.DataFrame(
        {
            "user": [f"u{user}" if user else "" for user in users],
            "ad": random.integers(8, size=rows).astype(str),
            "price": random.choice(np.float32([0, 0.5, 0.51, 7, np.nan]), rows),
            "slot": random.integers(slots, size=rows).astype(str),
            "click": (random.random(rows) < 0.1 + users % 3 / 3).astype(int),
        }
    )


def adapt(log, fields=FIELDS, base=None):
    encoder = fk.FieldEncoder(fields)
    encoder.adapt(log, base)
    return encoder


def tensors(log):
    return {name: tf.constant(column.to_numpy()) for name, column in log.items()}


def folds_of(log):
    return folds.fold_of(Hashes.of_tensors(tensors(log), COLUMNS).rows().numpy())


def counted(encoder):
    return {own.name: own.counted().counts.sum() for own in encoder.fitted[2:5]}


def slow_inputs(others, row, columns):
    """The band of a row that sees these other rows, and its log odds ratio."""
    alike = others["click"][(others[columns] == row[columns]).all(axis=1)]
    mean = (others["click"].sum() + 0.5) / (len(others) + 1)
    rate = (alike.sum() + 3 * mean) / (len(alike) + 3)
    return int(np.log2(len(alike) + 1)), np.log(rate / (1 - rate)) - np.log(mean / (1 - mean))


def table(inputs):
    """For each row and statistic, the id of the band and the value of the rate."""
    return np.stack([inputs["ids"], np.roll(inputs["values"], -1, axis=1)], 2)[:, SLOTS]


@pytest.fixture(scope="module")
def log():
    return make_log(1500, slots=30)  # Some rows have copies.


@pytest.fixture(scope="module")
def encoder(log):
    return adapt(log)


def test_each_row_sees_the_right_folds(log, encoder):
    fold, filled = folds_of(log), log.fillna(-1)
    assert np.bincount(fold).min() > 100
    for used, rows, sees in (
        (encoder, log, lambda at: fold < fold[at]),
        (encoder.out_of_fold(), log, lambda at: fold != fold[at]),
        (encoder.for_serving(), log, None),
        (encoder, make_log(10, seed=1), None),
    ):
        found = table(used.encode(rows[COLUMNS][:10]))
        for at, row in rows[:10].fillna(-1).iterrows():
            others = filled[sees(at)] if sees else filled
            for own, field in zip(found[at], encoder.fitted[2:5], strict=True):
                band, ratio = slow_inputs(others, row, list(field.sources))
                band = band if sees and band else field.bands[band]
                assert own == pytest.approx([band and band + 1, ratio], abs=0.004)


def test_one_rare_click_does_not_count_for_much():
    assert np.exp(evidence.log_odds_ratio(1, 1, 0.001)) == pytest.approx(3)


def by_counts(log, base=None):
    keys = fk.fields.count_keys(FIELDS, tensors(log)).numpy()
    return fk.FieldEncoder.from_counts(FIELDS, pd.Series(keys).value_counts().to_dict(), base)


def by_file(log, folder):
    adapt(log).save(folder / "encoder.json")
    return fk.FieldEncoder.load(folder / "encoder.json")


ROUTES = {
    "stream": lambda log, _: next(adapt(log).stream([log[:99], log[99:]])),
    "shuffled": lambda log, _: adapt(log.sample(frac=1, random_state=0)).encode(log[COLUMNS]),
    "file": lambda log, folder: by_file(log, folder).encode(log),
    "pickle": lambda log, _: pickle.loads(pickle.dumps(adapt(log))).encode(log),
    "rules": lambda log, _: adapt(log).rules(tensors(log[COLUMNS])),
    "counts": lambda log, _: by_counts(log, base=adapt(log)).encode(log),
    "warm": lambda log, _: adapt(log, base=adapt(log)).encode(log),
    "out of fold": lambda log, _: adapt(log).out_of_fold().encode(log),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_label_never_reaches_its_own_row(route, log, encoder, tmp_path):
    before = table((encoder.out_of_fold() if route == "out of fold" else encoder).encode(log))
    chosen = folds_of(log) == 5
    assert log[chosen].duplicated(COLUMNS).any()
    flipped = log.assign(click=log["click"] ^ chosen)
    after = table(ROUTES[route](flipped, tmp_path))
    np.testing.assert_array_equal(after[chosen], before[chosen])
    assert (after != before).any(), "other rows do see the label"


def test_a_full_record_of_rows_still_protects_every_row(log, encoder, monkeypatch):
    monkeypatch.setattr(folds, "MAX_ROWS", 200)
    small = adapt(log)
    assert len(small._learned.counted.hashes) == 200
    np.testing.assert_equal(small.encode(log), encoder.encode(log))
    assert counted(adapt(log, base=small)) == counted(encoder)


def test_all_spellings_and_orders_give_one_key():
    log = make_log(600).assign(new=lambda log: log["click"] == 1, ad=lambda log: log["ad"] + ".5")
    fields = {
        "slot": fk.Hashed(5),
        "one": fk.TargetStats(["new", "ad"], "click"),
        "other": fk.TargetStats(["ad", "new"], "click"),
    }
    encoder = adapt(log, fields)
    inputs = encoder.encode(log)
    np.testing.assert_array_equal(inputs["values"][:, 2], inputs["values"][:, 4])
    assert (inputs["ids"][:, 1] != UNSEEN).mean() > 0.8
    written = log.assign(new=log["new"].map({True: "true", False: " F"}), ad=log["ad"] + "00")
    np.testing.assert_equal(encoder.encode(written), inputs)
    in_graph = encoder.rules(tensors(written[["new", "ad", "slot"]]))
    np.testing.assert_array_equal(in_graph["values"], inputs["values"])


def test_shards_add_up_to_the_same_encoder(log, encoder):
    shards = [
        fk.fields.count_table(FIELDS, fk.data.to_batches(rows, encoder.adapt_columns))
        for rows in (log[:400], log[400:])
    ]
    for counts in (shards, fk.fields.merge_counts(shards), pa.concat_tables(shards)):
        assert fk.FieldEncoder.from_counts(FIELDS, counts).fitted == encoder.fitted


def test_a_warm_start_counts_each_row_once():
    log = make_log(1500)
    whole, base = adapt(log), adapt(log[:1000])
    for warm in (adapt(log[1000:], base=base), adapt(log[500:], base=base), by_counts(log, base)):
        assert warm.fitted[2:5] == whole.fitted[2:5]
        np.testing.assert_array_equal(table(warm.encode(log)), table(whole.encode(log)))
    assert by_counts(log[1000:], base).fitted[2:5] == whole.fitted[2:5]

    # Counts cannot say which of their rows are new, so they replace the folds that they have.
    window = by_counts(log[500:], base)
    assert all(1000 < rows < 1500 for rows in counted(window).values())
    assert [own.keys for own in window.fitted[2:5]] == [own.keys for own in whole.fitted[2:5]]


@pytest.mark.parametrize(("rows", "slots"), [(3000, 1), (600, 3)])
def test_a_new_day_counts_although_its_inputs_are_known(rows, slots):
    first = make_log(rows, slots=slots)
    second = first.assign(click=np.random.default_rng(1).permutation(first["click"]))
    both = adapt(pd.concat([first, second])).fitted[2:5]
    warm = adapt(second, base=fk.FieldEncoder.from_json(adapt(first).to_json()))
    assert warm.fitted[2:5] == both
    assert adapt(second[::-1], base=warm).fitted[2:5] == both, "a rerun does not count"
    # The pipeline counts its whole window, which replaces the earlier counts.
    assert by_counts(pd.concat([first, second]), base=adapt(first)).fitted[2:5] == both


def test_a_new_day_of_rare_clicks_counts(monkeypatch):
    monkeypatch.setattr(repeats, "_SIZE", 1000)
    first, second = (make_log(2000).assign(click=np.arange(2000) % 100 == n) for n in (0, 1))
    warm = adapt(second, base=adapt(first))
    assert counted(warm)["users"] == counted(adapt(second, base=warm))["users"] == 4000


def test_counts_that_cannot_carry_over_are_announced(log, encoder):
    with pytest.warns(UserWarning, match="an export's encoder"):
        assert counted(adapt(log[:100], base=encoder.for_serving()))["users"] == 100
    with pytest.warns(UserWarning, match="other columns"):
        assert counted(adapt(log[:100], FIELDS | {"slot": fk.Numeric()}, encoder))["users"] == 100


def test_only_the_commonest_keys_are_kept(monkeypatch):
    monkeypatch.setattr(targets, "_MERGE_AFTER", 1)  # Keys are then dropped after each shard.
    log = make_log(3000)
    fields = {"slot": fk.Hashed(5), "user": fk.TargetStats(label="click", max_keys=3)}
    columns = fk.FieldEncoder(fields).adapt_columns
    shards = (fk.data.to_batches(log[at : at + 1000], columns) for at in (0, 1000, 2000))
    counts = (fk.fields.count_table(fields, shard) for shard in shards)
    encoder, commonest = fk.FieldEncoder.from_counts(fields, counts), log["user"].value_counts()[:3]
    assert encoder.fitted[1].counted().counts.sum() == commonest.sum()
    ratios = encoder.for_serving().encode(log)["values"][:, 2]
    assert set(log["user"][ratios != 0]) == set(commonest.index)


def test_a_new_value_is_reported_but_gets_a_trained_band(log):
    encoder = adapt(log, {"slot": fk.Hashed(5), "ad": fk.TargetStats(label="click")})
    new = log[:30].assign(ad="new")
    inputs, trained = encoder.encode(new), encoder.out_of_fold().encode(log)
    assert set(inputs["ids"][:, 1]) <= set(trained["ids"][:, 1]) - {UNSEEN}
    assert not inputs["values"][:, 2].any()
    [message] = fk.serving.coverage.misfits(encoder, fk.serving.Coverage.of(encoder, log), new)
    assert "'ad' is out-of-vocabulary in 100%" in message
    assert "such as 'new'" in message


def test_a_statistic_that_training_cannot_use_is_announced_and_not_served(log):
    with pytest.warns(UserWarning, match="'pair' can learn nothing"):
        encoder = adapt(log, {"pair": fk.TargetStats(["ad", "price"], "click")})
    served, trained = encoder.for_serving().encode(log), encoder.encode(log)
    np.testing.assert_equal(served["ids"], trained["ids"])
    np.testing.assert_equal(served["values"][:, 1], trained["values"][:, 1])


@pytest.mark.parametrize(
    ("fields", "changes", "message"),
    [
        ({"x": fk.TargetStats(["user"])}, {}, "must name the same label"),
        ({"x": fk.TargetStats(["click"], "click")}, {}, "cannot also be a column"),
        ({"x": fk.TargetStats(["user"], "bought")}, {}, "no column 'bought'"),
        ({"x": fk.TargetStats(["user"], "click")}, {"click": 4.5}, "'click' has '4.5'"),
        ({"x": fk.TargetStats(["user"], "click")}, {"click": None}, "'click' has ''"),
        ({"ad": fk.MultiCategorical(), "x": fk.TargetStats(["ad"], "click")}, {}, "holds lists"),
    ],
)
def test_mistakes_are_explained(log, fields, changes, message):
    with pytest.raises(fk.InputError, match=message):
        adapt(log.assign(**changes), fields)


def test_rules_refuse_too_few_columns_to_recognise_a_row(log, encoder):
    with pytest.raises(fk.InputError, match="'slot' too"):
        encoder.rules(tensors(log[["user", "ad", "price"]]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": {"task": "regression"}}, "needs the binary task"),
        ({"fields": {"x": {"kind": "target_stats", "of": ["a", "click"]}}}, "or a part of one"),
        ({"fields": {"x": {"kind": "target_stats", "of": ["a", "a"]}}}, "named twice"),
        ({"fields": {"x": {"kind": "target_stats", "label": "bought"}}}, "remove its own"),
    ],
)
def test_a_configuration_names_the_label_and_checks_the_field(settings, message):
    fields = {"x": {"kind": "target_stats", "of": "user"}}
    good = {"name": "ads", "data": {"train": "logs", "label": "click"}, "fields": fields}
    config = fk.config.parse(good)
    assert config.fields == {"x": fk.TargetStats(["user"], "click")}
    assert fk.config.parse(config.model_dump(mode="json")) == config
    with pytest.raises(fk.InputError, match=message):
        fk.config.parse(good | settings)

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.fields import UNSEEN, bands, folds
from fwfm_keras.fields.joint import Hashes

COLUMNS = ["user", "ad", "price", "slot"]
STATISTICS = {"users": ["user"], "user_ad": ["user", "ad"], "ad_price": ["ad", "price"]}
FIELDS = {
    "ad": fk.Categorical(),
    "price": fk.Bucketized(3),
    **{name: fk.TargetStats(of, "click") for name, of in STATISTICS.items()},
    "slot": fk.Hashed(5),
}
SLOTS = [2, 3, 4]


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


def slow_id(others, row, columns):
    """The id of a row that sees these other rows."""
    alike = others[(others[columns].fillna(-1) == row[columns].fillna(-1)).all(axis=1)]
    mean = (others["click"].sum() + 0.5) / (len(others) + 1)
    return int(bands.band_ids(np.int64(len(alike)), alike["click"].sum(), mean))


@pytest.fixture(scope="module")
def log():
    return make_log(1500, slots=30)  # Some rows have copies.


@pytest.fixture(scope="module")
def encoder(log):
    return adapt(log)


def test_counted_rows_see_earlier_folds_and_new_rows_see_all(log, encoder):
    fold = folds_of(log)
    assert np.bincount(fold).min() > 50
    own, new = log[:25], make_log(25, seed=1)
    for slot, columns in zip(SLOTS, STATISTICS.values(), strict=True):
        expected = [slow_id(log[fold < fold[at]], row, columns) for at, row in own.iterrows()]
        assert encoder.encode(own[COLUMNS])[:, slot].tolist() == expected
        substitutes = encoder.fitted[slot].substitutes
        for rows, used in ((new, encoder), (own, encoder.for_serving())):
            expected = [substitutes[slow_id(log, row, columns)] for _, row in rows.iterrows()]
            assert used.encode(rows[COLUMNS])[:, slot].tolist() == expected
            assert len(set(expected)) > 3


def test_an_id_says_what_was_counted():
    def label(rows, clicks):
        return bands.labels()[bands.band_ids(np.int64(rows), clicks, 0.2) - 2]

    assert bands.band_ids(np.int64(0), 0, 0.2) == UNSEEN
    assert label(5, 1) == "seen 3-6 times, click odds 1x"
    assert label(1000, 400) == "seen 63+ times, click odds 2.7x"
    assert len(set(bands.labels())) == bands.SIZE


def by_counts(log, base=None):
    keys = fk.fields.count_keys(FIELDS, tensors(log)).numpy()
    return fk.FieldEncoder.from_counts(FIELDS, pd.Series(keys).value_counts().to_dict(), base)


def by_file(log, folder):
    adapt(log).save(folder / "encoder.json")
    return fk.FieldEncoder.load(folder / "encoder.json")


ROUTES = {
    "encode": lambda log, _: adapt(log).encode(log),
    "shuffled": lambda log, _: adapt(log.sample(frac=1, random_state=0)).encode(log[COLUMNS]),
    "stream": lambda log, _: np.concatenate([*adapt(log).stream([log[:99], log[99:]])]),
    "file": lambda log, folder: by_file(log, folder).encode(log),
    "pickle": lambda log, _: pickle.loads(pickle.dumps(adapt(log))).encode(log),
    "rules": lambda log, _: adapt(log).rules(tensors(log[COLUMNS])).numpy(),
    "counts": lambda log, _: by_counts(log).encode(log),
    "again": lambda log, _: adapt(log, base=adapt(log)).encode(log),
    "counts again": lambda log, _: by_counts(log, adapt(log)).encode(log),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_label_never_reaches_its_own_row(route, log, encoder, tmp_path):
    before = encoder.encode(log)
    chosen = folds_of(log) == 8
    assert log[chosen].duplicated(COLUMNS).any()
    flipped = log.assign(click=log["click"] ^ chosen)
    after = ROUTES[route](flipped, tmp_path)
    np.testing.assert_array_equal(after[chosen], before[chosen])
    np.testing.assert_array_equal(after, adapt(flipped).encode(log))
    assert (after != before).any(), "other rows do see the label"


def test_a_full_record_of_rows_still_protects_every_row(log, encoder, monkeypatch):
    monkeypatch.setattr(folds, "MAX_ROWS", 200)
    small = adapt(log)
    assert len(small._counted.hashes) == 200
    np.testing.assert_array_equal(small.encode(log), encoder.encode(log))
    assert counted(adapt(log, base=small)) == counted(encoder)


def test_all_spellings_and_orders_give_one_key():
    log = make_log(600).assign(new=lambda log: log["click"] == 1, ad=lambda log: log["ad"] + ".5")
    fields = {
        "slot": fk.Hashed(5),
        "one": fk.TargetStats(["new", "ad"], "click"),
        "other": fk.TargetStats(["ad", "new"], "click"),
    }
    encoder = adapt(log, fields)
    ids = encoder.encode(log)
    np.testing.assert_array_equal(ids[:, 1], ids[:, 2])
    assert (ids[:, 1] != UNSEEN).mean() > 0.8
    written = log.assign(new=log["new"].map({True: "true", False: " F"}), ad=log["ad"] + "00")
    np.testing.assert_array_equal(encoder.encode(written), ids)
    np.testing.assert_array_equal(encoder.rules(tensors(written[["new", "ad", "slot"]])), ids)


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
        np.testing.assert_array_equal(warm.encode(log)[:, SLOTS], whole.encode(log)[:, SLOTS])
    assert by_counts(log[1000:], base).fitted[2:5] == whole.fitted[2:5]

    # Counts cannot say which of their rows are new, so they replace the folds that they have.
    window = by_counts(log[500:], base)
    assert all(1000 < rows < 1500 for rows in counted(window).values())
    assert [own.keys for own in window.fitted[2:5]] == [own.keys for own in whole.fitted[2:5]]


def test_counts_that_cannot_carry_over_are_announced(log, encoder):
    with pytest.warns(UserWarning, match="an export's encoder"):
        assert counted(adapt(log[:100], base=encoder.for_serving()))["users"] == 100
    with pytest.warns(UserWarning, match="other columns"):
        assert counted(adapt(log[:100], FIELDS | {"slot": fk.Numeric()}, encoder))["users"] == 100


def test_only_the_commonest_keys_are_kept():
    log = make_log(3000)
    fields = {"slot": fk.Hashed(5), "user": fk.TargetStats(label="click", max_keys=3)}
    ids = adapt(log, fields).for_serving().encode(log)[:, 1]
    assert set(log["user"][ids != UNSEEN]) == set(log["user"].value_counts().index[:3])


def test_new_rows_get_only_ids_that_training_rows_have(log, encoder):
    new = encoder.for_serving().encode(log)
    for slot in SLOTS:
        assert np.bincount(encoder.encode(log)[:, slot], minlength=99)[new[:, slot]].min() >= 10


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

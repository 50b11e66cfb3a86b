"""An aggregated log gives the encoder of its expansion."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.fields.counting import weighted_keys

FIELDS = {
    "site": fk.Categorical(min_count=20),
    "price": fk.Bucketized(4),
    "age": fk.Numeric(),
    "size": fk.Spline(),
    "tags": fk.MultiCategorical(min_count=100),
    "when": fk.Timestamp(),
    "user": fk.Hashed(10),
    "pair": fk.TargetStats(of=["site", "user"], label="click"),
}


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    numbers = {name: random.normal(size=80).astype("float32") for name in ("price", "age", "size")}
    return pd.DataFrame(numbers).assign(
        site=random.integers(30, size=80).astype(str),
        user=random.integers(3, size=80).astype(str),
        tags=random.choice(["a|b", "b|c|d", "e", "", "f|a"], 80),
        when=random.choice(["2024-05-17 09:30", "2024-05-18 11:00", ""], 80),
        click=random.integers(2, size=80),
        times=random.choice([0, 1, 2, 5, 37], 80),
    )


def adapt(rows, fields=FIELDS, **options):
    encoder = fk.FieldEncoder(fields)
    encoder.adapt(rows, **options)
    return encoder


def expand(rows):
    return rows.loc[rows.index.repeat(rows["times"])]


def by_shard(log):
    columns = fk.FieldEncoder(FIELDS).adapt_columns | {"times": "number"}
    shards = (fk.data.to_batches(rows, columns) for rows in (log[:30], log[30:]))
    tables = (fk.fields.count_table(FIELDS, shard, weight="times") for shard in shards)
    return fk.FieldEncoder.from_counts(FIELDS, fk.fields.merge_counts(tables))


def in_graph(log):
    columns = {name: tf.constant(column.to_numpy()) for name, column in log.items()}
    keys, weights = weighted_keys(FIELDS, columns, columns["times"])
    counts = pd.Series(weights.numpy()).groupby(keys.numpy()).sum()
    return fk.FieldEncoder.from_counts(FIELDS, counts.to_dict())


@pytest.mark.parametrize("route", [lambda log: adapt(log, weight="times"), by_shard, in_graph])
def test_weights_give_the_encoder_of_the_expanded_rows(log, route):
    found, expected = route(log), adapt(expand(log))
    assert found.fitted == expected.fitted != adapt(log).fitted
    np.testing.assert_equal(found.encode(log), expected.encode(log))


def test_a_warm_start_and_a_recount_take_weights(log):
    base = adapt(log[:50], weight="times")
    assert adapt(log, base=base, weight="times").fitted == adapt(expand(log), base=base).fitted
    assert base.recounted(log, weight="times").fitted == base.recounted(expand(log)).fitted


def test_fractions_of_a_row_add_up():
    rows = {"x": list("aabbcccc"), "w": [0.5, 1.5, 0.4, 0.6, 0.5, 0.5, 0.5, 0.5]}
    assert adapt(rows, {"x": fk.Categorical(2)}, weight="w").fitted[0].tokens == ["a", "c"]


@pytest.mark.parametrize(
    ("weight", "message"), [(-1, "weights 'w'.*-1"), (None, "weights 'w'"), (0, "no rows")]
)
def test_bad_weights_are_refused(weight, message):
    with pytest.raises(fk.InputError, match=message):
        adapt({"x": ["a"], "w": [weight]}, {"x": fk.Categorical()}, weight="w")

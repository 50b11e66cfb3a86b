import collections

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import fwfm_keras as fk

floats = st.floats(width=32, allow_nan=False, allow_infinity=False, allow_subnormal=False)


def buckets(encoder, values):
    return encoder.encode({"x": values}).ravel()


@pytest.mark.parametrize("log", [False, True])
def test_numbers_are_standardised(adapted, log):
    x = np.random.default_rng(0).normal(3, 5, 2000).astype("float32")
    squashed = np.sign(x) * np.log1p(np.abs(x)) if log else x

    inputs = adapted(fk.Numeric(log), x).encode({"x": x})

    expected = (squashed - squashed.mean()) / squashed.std()
    np.testing.assert_allclose(inputs["values"][:, 0], expected, atol=1e-4)


def test_zero_is_a_value_and_a_blank_has_its_own_id(adapted):
    price = [0.0, None, 2.5, 0.0]
    inputs = adapted(fk.Numeric(), price).encode({"x": price})
    assert inputs["ids"].ravel().tolist() == [2, 1, 2, 2]
    assert inputs["values"][1, 0] == 1
    assert buckets(adapted(fk.Bucketized(), price), price).tolist() == [2, 1, 3, 2]


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    "x", [[0, -3, 1e9, np.nan], [5.0] * 3, [0.0, -0.0], [np.nan] * 2, [3.4e38, -3.4e38, 1e-40]]
)
def test_wild_numbers_give_small_values(adapted, x, log):
    values = adapted(fk.Numeric(log), x).encode({"x": [*x, 1e30, -1e30]})["values"]
    assert (np.abs(values) <= 6).all()


@pytest.mark.parametrize("field", [fk.Numeric(), fk.Bucketized()])
def test_infinity_is_refused_in_data_and_bounded_in_a_request(adapted, field):
    with pytest.raises(fk.InputError, match="'x'"):
        adapted(field, [1.0, np.inf])
    rules = adapted(field, [1.0, 2.0, 3.0]).rules
    infinite, huge = (rules({"x": tf.constant([-x, x])}) for x in (np.inf, 1e30))
    tf.nest.map_structure(np.testing.assert_array_equal, infinite, huge)


def test_buckets_hold_even_shares(adapted):
    x = np.random.default_rng(0).lognormal(size=8000)
    sizes = np.bincount(buckets(adapted(fk.Bucketized(8), x), x))[2:]
    np.testing.assert_allclose(sizes, [1000] * 8, atol=10)


def test_a_common_value_costs_one_bucket(adapted):
    x = np.concatenate([np.zeros(9000), np.arange(1, 701)])
    sizes = np.bincount(buckets(adapted(fk.Bucketized(8), x), x))[2:]
    assert sizes.tolist() == [9000] + [100] * 7


def test_few_values_get_a_bucket_each(adapted):
    distinct = [-0.3, -0.1, 0, 1999, 2000]
    encoder = adapted(fk.Bucketized(), distinct + [2000] * 500)
    assert buckets(encoder, distinct).tolist() == [2, 3, 4, 5, 6]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(x=st.lists(floats, min_size=1, max_size=30), count=st.integers(2, 6))
def test_buckets_agree_with_numpy_and_none_is_empty(adapted, x, count):
    x = np.array(x, "float32")
    encoder = adapted(fk.Bucketized(count), x)
    found = buckets(encoder, x)
    assert found.tolist() == (2 + np.digitize(x, encoder.fitted[0].edges)).tolist()
    assert len(set(found)) == encoder.layout.sizes[0] - 2 <= count


@pytest.mark.parametrize(("low", "span"), [(139.69, 0.09), (-33.87, 0.01), (100_000, 10)])
def test_numbers_far_from_zero_keep_their_resolution(adapted, low, span):
    x = (low + span * np.random.default_rng(0).random(16_000)).astype("float32")
    x[:50] = 0  # as a device with no position reports it
    encoder = adapted(fk.Bucketized(), x)
    np.testing.assert_allclose(np.bincount(buckets(encoder, x))[2:], [1000] * 16, atol=30)
    assert len(set(encoder.row_keys())) == encoder.layout.num_rows
    values = adapted(fk.Numeric(), x[50:]).encode({"x": x[50:]})["values"]
    np.testing.assert_allclose([values.mean(), values.std()], [0, 1], atol=0.02)


def test_neighbouring_floats_get_a_bucket_each(adapted):
    x = (np.arange(5, dtype="int32") + np.float32(139.69).view("int32")).view("float32")
    encoder = adapted(fk.Bucketized(), x)
    assert buckets(encoder, x).tolist() == [2, 3, 4, 5, 6]
    assert len(set(encoder.row_keys())) == 7


@pytest.mark.parametrize("span", [1, 10_000])
def test_edges_do_not_depend_on_how_the_rows_were_counted(adapted, span):
    x = np.sort(139 + span * np.random.default_rng(0).random(60_000).astype("float32"))
    fields, columns = {"x": fk.Bucketized()}, {"x": "number"}
    shards = [fk.data.to_batches({"x": part}, columns) for part in np.split(x, [100, 40_000])]
    by_shard = fk.fields.merge_counts(fk.fields.count_table(fields, shard) for shard in shards)
    keys = fk.fields.count_keys(fields, {"x": tf.constant(x)}).numpy()
    for counts in (by_shard, collections.Counter(keys)):
        assert fk.FieldEncoder.from_counts(fields, counts).fitted == adapted(fields["x"], x).fitted

import collections

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fwfm_keras as fk


def ids(encoder, values):
    return encoder.encode({"x": values}).ravel().tolist()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    values=st.lists(st.text("abé:", max_size=2), min_size=1, max_size=40),
    min_count=st.integers(1, 3),
    max_size=st.none() | st.integers(1, 5),
)
def test_ids_follow_count_then_byte_order(adapted, values, min_count, max_size):
    counts = collections.Counter(filter(None, values))
    frequent = [token for token in counts if counts[token] >= min_count]
    ranked = sorted(frequent, key=lambda token: (-counts[token], token.encode()))[:max_size]
    expected = {"": 1} | {token: 2 + place for place, token in enumerate(ranked)}

    encoder = adapted(fk.Categorical(min_count, max_size), values)

    assert ids(encoder, [*values, "", "zzz"]) == [expected.get(v, 0) for v in values] + [1, 0]
    assert encoder.layout.sizes == (2 + len(ranked),)


def test_rare_tokens_train_the_unseen_id_by_default(adapted):
    encoder = adapted(fk.Categorical(), ["a", "a", "b", "b", "once"])
    assert ids(encoder, ["once", "zzz", "a"]) == [0, 0, 2]


def test_a_token_belongs_to_its_own_field():
    encoder = fk.FieldEncoder({"a": fk.Categorical(1), "b": fk.Categorical(1)})
    encoder.adapt({"a": ["x", "1:y"], "b": ["y", "y"]})
    assert encoder.encode({"a": ["y", "x"], "b": ["x", "y"]}).tolist() == [[0, 0], [3, 2]]


@pytest.mark.parametrize(
    "values",
    [
        np.array([16777216, 16777217, 2**53, 2**53 + 1]),
        ["12345678901234567890", "12345678901234567891"],
        ["NA", "None", "null", "nan", "0"],
        ["7", "007", "12e45678"],
    ],
)
def test_lookalikes_are_tokens_of_their_own(adapted, values):
    encoder = adapted(fk.Categorical(1), values)
    assert sorted(ids(encoder, values)) == list(range(2, 2 + len(values)))


@pytest.mark.parametrize("field", [fk.Categorical(1), fk.Hashed(1000)])
def test_one_id_in_three_types_is_one_token(adapted, field):
    encoder = adapted(field, ["7", "8"])
    (seven,) = ids(encoder, ["7"])
    assert seven >= 2
    assert ids(encoder, [7]) == [seven]
    assert ids(encoder, pd.Series([7, None])) == [seven, 1]


def test_a_sliced_column_is_read_from_its_own_start(adapted):
    encoder = adapted(fk.Categorical(1), ["a", "bb", "ccc"])
    assert ids(encoder, pa.array(["a", "bb", "ccc"])[1:]) == [3, 4]


def test_hashing_fills_its_buckets_and_no_others(adapted):
    encoder = adapted(fk.Hashed(5), ["a"])
    assert set(ids(encoder, [str(n) for n in range(200)])) == {2, 3, 4, 5, 6}
    assert encoder.layout.sizes == (7,)


def test_hashing_never_changes(adapted):
    # Stored models depend on it. FarmHash's Fingerprint64 of "a" is 12917804110809363939.
    assert ids(adapted(fk.Hashed(1000), ["a"]), ["a"]) == [2 + 12917804110809363939 % 2**62 % 1000]

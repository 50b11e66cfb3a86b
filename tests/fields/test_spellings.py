"""Which texts are one value, and which only look alike."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.data.fingerprints import fingerprints

UUID = uuid.UUID("6f9619ff-8b86-d011-b42d-00c04fc964ff")
ALIKE = [
    ["0", "0E-18", "0.000", "-0.0", Decimal("0E-18")],
    ["100000", "1e+05", "1.0E5", "100000.00", 100_000],
    ["0.0000001", "1e-07", "1.00000000000E-7", 1e-7],
    ["2.5", "2.500000", Decimal("2.500")],
    [str(2**53 + 1), 2**53 + 1, "9.007199254740993e+15"],
    [str(2**53), 2**53],
    [str(UUID), str(UUID).upper(), UUID],
    ["93784", "1 days 02:03:04", "1 day, 2:03:04", "26:03:04", "P1DT2H3M4S", "PT93784S"],
    ["-1.5", "-1 days +23:59:58.500000", "-00:00:01.5", "-PT1.5S"],
    ["172800", "2 days", "P2D"],
    ["2024-02-29", "2024-02-29 00:00:00", "2024-02-29T05:30:00.000+05:30", "2024-02-28 19:00-05"],
    ["", "\\N", "NA", "NULL", None],
]
APART = ["7", "007", "12e45678", "1e5", "f", "0", "PT", "1.1", "1.10", "1234-13-01", "1234-01-01"]


def ids(encoder, values):
    return encoder.encode({"x": values}).ravel().tolist()


@pytest.mark.parametrize("field", [fk.Categorical(1), fk.Hashed(10**6)])
@pytest.mark.parametrize("trained_on", [slice(1), slice(1, 2), slice(2)])
def test_all_spellings_of_a_value_have_its_id(adapted, field, trained_on):
    encoder = adapted(field, [cell for cells in ALIKE for cell in cells[trained_on]])
    found = [set(ids(encoder, cells)) for cells in ALIKE]
    assert [len(each) for each in found] == [1] * len(ALIKE)
    assert len(set.union(*found) - {fk.fields.UNSEEN}) == len(ALIKE)
    texts = [cell for cells in ALIKE for cell in cells if isinstance(cell, str)]
    assert encoder.rules({"x": tf.constant(texts)}).numpy().ravel().tolist() == ids(encoder, texts)


def test_texts_that_only_look_alike_stay_apart(adapted):
    assert len(set(ids(adapted(fk.Categorical(1), APART), APART))) == len(APART)
    assert ids(adapted(fk.Categorical(1), ["f", "m"]), ["0", "False"]) == [0, 0]


def test_spellings_are_counted_together(adapted):
    encoder = adapted(fk.Categorical(3), ["true", "true", "t", "1", "False", "f", "0", "NA"])
    assert encoder.fitted[0].tokens == ["true", "0"]
    assert ids(encoder, [True, "TRUE", False, "F", "NA", None]) == [2, 2, 3, 3, 1, 1]
    assert adapted(fk.Categorical(1), ["2.50", "2.5", "2.05"]).fitted[0].tokens == ["2.5", "2.05"]


def test_na_is_a_token_among_words(adapted):
    assert ids(adapted(fk.Categorical(1), ["NA", "US"]), ["NA", ""]) == [2, 1]


@pytest.mark.parametrize(
    ("items", "texts"),
    [
        (["a", "b c"], ["['a', 'b c']", '["a","b c"]', "[a, b c]", "['a'\n 'b c']", '{a,"b c"}']),
        (["a", "b"], ["('a', 'b')", 'c("a", "b")', "WrappedArray(a, b)", "{a,NULL,b}"]),
        (["a", "b"], ["[np.str_('a'), np.str_('b')]", "['a', None, 'b']", "a | b"]),
        ([1, 20], ["[ 1 20]", "[1, 20]", "[ 1. 20.]", "[np.int64(1), np.int64(20)]", "{1,20}"]),
        (["it's", "é, ü"], ["[\"it's\", 'é, ü']", '["it\'s", "\\u00e9, \\u00fc"]']),
        (["[new] shoes [red]"], ["[new] shoes [red]"]),
        ([], ["[]", "{}", "()", "c()", "\\N"]),
    ],
)
def test_a_list_as_libraries_print_it(adapted, items, texts):
    field = fk.MultiCategorical(min_count=1)
    encoder = adapted(field, [items])
    expected = encoder.encode({"x": [items] * len(texts)})
    np.testing.assert_equal(encoder.encode({"x": texts}), expected)
    assert encoder.layout.sizes == adapted(field, texts[:1]).layout.sizes == (2 + len(items),)


def test_a_printed_dict_is_a_weighted_list(adapted):
    encoder = adapted(fk.MultiCategorical(weighted=True, min_count=1), ["a:3|b:1"])
    assert encoder.encode({"x": ['{"a": 3, "b": 1}']})["values"].tolist() == [[0.75, 0.25]]


def test_a_row_has_one_fingerprint_however_it_is_spelt():
    batch = pa.record_batch({"x": ["True", "t", "1", "2.50", "2.5", "a"]})
    assert pd.factorize(fingerprints(batch, ["x"]))[0].tolist() == [0, 0, 0, 1, 1, 2]


def test_other_layouts_of_arrow_and_pandas(adapted):
    words = pa.array(["a", "a", "b", None])
    encoder = adapted(fk.Categorical(1), words)
    for same in (pa.compute.run_end_encode(words), pa.array(words.to_pylist(), pa.string_view())):
        assert ids(encoder, same) == ids(encoder, words)
    months = pd.Series(pd.period_range("2024-01", periods=2, freq="M"))
    assert adapted(fk.Categorical(1), months).fitted[0].tokens == ["2024-01", "2024-02"]
    assert adapted(fk.Categorical(1), [UUID.bytes]).fitted[0].tokens == [str(UUID)]

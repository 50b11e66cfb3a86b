"""Fields that name their column, share a vocabulary, or cross several columns."""

import collections
import pickle

import numpy as np
import pydantic
import pytest

import fwfm_keras as fk
from fwfm_keras.data.tensors import to_tensor
from fwfm_keras.errors import InputError
from fwfm_keras.fields import MISSING, UNSEEN

ROWS = {
    "ad": ["a", "b", "a", "c", "a"],
    "history": ["a|z", "z|z|b", "", "c", "y"],
    "price": [1, 2.5, 1, None, 0.1],
    "image": [[1, 20, 3], [1, 50, 2], None, [0, 0, 4], [2, np.nan, 1]],
    "position": [1, 2, 1, 2, 1],
}
FIELDS = {
    "ad": fk.Categorical(),
    "history": fk.MultiCategorical(share="ad", pooling="attention"),
    "hashed_history": fk.MultiCategorical(column="history", buckets=10),
    "price": fk.Spline(),
    "price_id": fk.Categorical(1, column="price"),
    "price_hash": fk.Hashed(7, column="price"),
    "image": fk.Vector(),
    "ad_price": fk.Cross(["ad", "price"], min_count=1),
    "hashed_cross": fk.Cross(["ad", "price"], buckets=9),
    "position": fk.Categorical(1, bias=True),
}


def adapt(fields, rows, base=None, **options):
    encoder = fk.FieldEncoder(fields)
    encoder.adapt(rows, base, **options)
    return encoder


def ids_of(encoder, name, rows):
    inputs = encoder.encode(rows)
    return (inputs["ids"] if isinstance(inputs, dict) else inputs)[:, encoder.slots[name]].tolist()


def tensors(encoder, rows):
    [batch] = fk.data.to_batches(rows, encoder.columns)
    return {name: to_tensor(batch[name]) for name in encoder.columns}


@pytest.fixture(scope="module")
def encoder():
    return adapt(FIELDS, ROWS)


def test_each_column_is_one_input(encoder):
    assert encoder.columns == {
        "ad": "token",
        "history": fk.data.ListColumn("|"),
        "price": "number",
        "image": fk.data.VectorColumn(3),
        "position": "token",
    }


def test_the_parts_say_their_roles(encoder):
    parts = {part.name: part for field in encoder.fitted for part in field.parts()}
    assert [name for name, part in parts.items() if part.bias] == ["position"]
    assert [name for name, part in parts.items() if part.dense] == ["image"]
    assert (parts["history"].shares, parts["history"].attends) == ("ad", "ad")
    assert parts["history"].size == parts["ad"].size


def test_a_graph_a_file_and_a_pickle_give_the_same_inputs(encoder, tmp_path):
    encoder.save(tmp_path / "encoder.json")
    copies = fk.FieldEncoder.load(tmp_path / "encoder.json"), pickle.loads(pickle.dumps(encoder))
    for found in (encoder.rules(tensors(encoder, ROWS)), *(own.encode(ROWS) for own in copies)):
        for key, expected in encoder.encode(ROWS).items():
            np.testing.assert_array_equal(found[key], expected)


def test_counting_in_a_graph_gives_the_same_encoder(encoder):
    counts = collections.Counter()
    for rows in (slice(0, 2), slice(2, 3), slice(3, 5)):
        batch = tensors(encoder, {name: cells[rows] for name, cells in ROWS.items()})
        counts.update(fk.fields.count_keys(FIELDS, batch).numpy())
    assert fk.FieldEncoder.from_counts(FIELDS, counts).fitted == encoder.fitted


def test_weights_give_the_encoder_of_the_expanded_rows(encoder):
    times = np.array([3, 1, 2, 5, 1])
    expanded = {
        name: [cells[n] for n in np.arange(5).repeat(times)] for name, cells in ROWS.items()
    }
    expected = adapt(FIELDS, expanded).fitted
    assert adapt(FIELDS, ROWS | {"n": times}, weight="n").fitted == expected
    keys, weights = fk.fields.counting.weighted_keys(FIELDS, tensors(encoder, ROWS), times)
    counts = collections.Counter(np.repeat(keys.numpy(), weights))
    assert fk.FieldEncoder.from_counts(FIELDS, counts).fitted == expected


def test_a_number_is_also_a_token(encoder):
    alone = adapt({"price": fk.Categorical(1), "hash": fk.Hashed(7, column="price")}, ROWS)
    assert encoder.fitted[4].tokens == alone.fitted[0].tokens == ["1", "0.1", "2.5"]
    assert ids_of(encoder, "price_id", ROWS) == ids_of(alone, "price", ROWS)
    assert ids_of(encoder, "price_hash", ROWS) == ids_of(alone, "hash", ROWS)


def test_ids_that_float32_would_merge_are_refused():
    with pytest.raises(InputError, match="too large for float32"):
        adapt({"x": fk.Numeric(), "id": fk.Categorical(column="x")}, {"x": [2**25, 2**25 + 1]})


@pytest.mark.parametrize("other", [fk.Timestamp(column="x"), fk.MultiCategorical(column="x")])
def test_other_readings_of_one_column_are_refused(other):
    with pytest.raises(InputError, match="in different ways"):
        fk.FieldEncoder({"x": fk.Numeric(), "other": other})


def test_a_shared_vocabulary_counts_both_fields(encoder):
    assert encoder.fitted[0].tokens == ["a", "z", "b", "c"]  # y occurs once, and z in no `ad`
    assert ids_of(encoder, "history", ROWS) == [
        [2, 3, 0],
        [3, 3, 4],
        [MISSING, 0, 0],
        [5, 0, 0],
        [UNSEEN, 0, 0],
    ]


@pytest.mark.parametrize("owner", [fk.Categorical(1), fk.Hashed(1000), fk.MultiCategorical()])
def test_a_token_has_its_owners_id(owner):
    fields = {"seen": fk.MultiCategorical(share="ad"), "last": fk.Categorical(share="ad")}
    rows = {"ad": ["7", "café"], "seen": ["7.0", "['café']"], "last": [7, "café"]}
    ids = adapt(fields | {"ad": owner}, rows).encode(rows)["ids"]
    assert (ids == ids[:, :1]).all()
    assert len({MISSING, UNSEEN, *ids[:, 0]}) == 4


@pytest.mark.filterwarnings("ignore:.*lists were cut")
def test_a_hashed_list_hashes_as_a_hashed_field_does():
    fields = {
        "tags": fk.MultiCategorical(buckets=99, max_length=2, keep="last"),
        "x": fk.Hashed(99),
    }
    rows = {"tags": ["a|b|c", "c|b"], "x": ["b", "c"]}
    (b, c, also_b), (also_c, *_) = adapt(fields, rows).encode(rows)["ids"]
    assert b == also_b != c == also_c


@pytest.mark.parametrize(
    ("owner", "message"),
    [
        ({}, "no other field"),
        ({"ad": fk.Numeric()}, "that field is numeric"),
        ({"ad": fk.Categorical(bias=True)}, "no embeddings"),
        ({"ad": fk.Categorical(share="id"), "id": fk.Hashed()}, "Share 'id' instead"),
    ],
)
def test_a_share_needs_a_field_of_tokens(owner, message):
    with pytest.raises(InputError, match=message):
        fk.FieldEncoder({"history": fk.MultiCategorical(share="ad"), **owner})


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (fk.MultiCategorical, {"pooling": "attention"}, "needs `share`"),
        (fk.MultiCategorical, {"share": "ad", "buckets": 9}, "`buckets` does not apply"),
        (fk.Categorical, {"share": "ad", "max_size": 9}, "`max_size` does not apply"),
        (fk.Cross, {"of": ["a", "b"], "buckets": 9, "min_count": 1}, "`min_count` does not apply"),
        (fk.Cross, {"of": ["a"]}, "two or more"),
        (fk.Cross, {"of": ["a", "b", "a"]}, "twice"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(kind, settings, message):
    with pytest.raises(pydantic.ValidationError, match=message):
        kind(**settings)


def test_a_cross_gives_each_combination_its_own_id():
    sign = "\N{MULTIPLICATION SIGN}"
    values = ["", "a", sign, f"a {sign}", f"{sign} a", f"a {sign} a", "1e-05", "2024-05-17", "true"]
    rows = {"x": np.repeat(values, len(values)), "y": values * len(values)}
    encoder = adapt({"xy": fk.Cross(["x", "y"], min_count=1)}, rows)
    assert sorted(encoder.encode(rows).ravel()) == list(range(2, 2 + len(values) ** 2))
    same = encoder.encode({"x": ["true", "1.0"], "y": ["1e-05", "0.000010"]})
    assert same[0] == same[1]


def test_a_cross_of_a_renamed_field_is_refused():
    with pytest.raises(InputError, match="'band' is a field, which reads 'price'"):
        fk.FieldEncoder({"band": fk.Bucketized(column="price"), "x": fk.Cross(["ad", "band"])})


def test_a_cross_with_no_frequent_combination_warns():
    with pytest.warns(UserWarning, match="no combination of its columns occurs 10 times"):
        encoder = adapt({"x": fk.Cross(["ad", "price"])}, ROWS)
    assert (encoder.encode(ROWS) == UNSEEN).all()


def test_a_cross_keeps_its_combinations_in_a_warm_start():
    fields = {"xy": fk.Cross(["x", "y"], min_count=2)}
    old = adapt(fields, {"x": ["a", "a", "b"], "y": [1, 1, 1]})
    new = adapt(fields, {"x": ["b", "b"], "y": [2, 2]}, old)
    assert [key for _, key in new.row_keys()[2:]] == [
        "b \N{MULTIPLICATION SIGN} 2",
        "a \N{MULTIPLICATION SIGN} 1",
    ]
    assert new.encode({"x": ["a", "b", "b"], "y": [1, 1, 2]}).tolist() == [[3], [UNSEEN], [2]]


def test_a_cross_is_not_cross_fitted_beside_target_statistics(encoder):
    stats = {"stats": fk.TargetStats(of=["ad"], label="click")}
    both = adapt(FIELDS | stats, ROWS | {"click": [0, 1, 1, 0, 0]})
    assert ids_of(both, "ad_price", ROWS) == ids_of(encoder, "ad_price", ROWS)

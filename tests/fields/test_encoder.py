import collections
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.fields import tally
from tests import forked

AWKWARD = ["x\ny", "p\u2028q", "é", "[UNK]", "0:a", "a|b", "rows", "nul\0", '"', "", "7", " 7.0\t"]
FIELDS = {
    "a.b": fk.Categorical(),
    "price": fk.Numeric(),
    "tags": fk.MultiCategorical(max_size=5),
    "a_b": fk.Categorical(min_count=30, max_size=3),
    "广告位": fk.Bucketized(4),
    "when": fk.Timestamp(),
    "user id": fk.Hashed(50),
    "more tags": fk.MultiCategorical(),
    "visits": fk.Bucketized(9),
    "weights": fk.MultiCategorical(weighted=True, pooling="sum"),
    "age": fk.Numeric(log=False),
}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)

    def draw(choices):
        return [choices[place] for place in rng.integers(len(choices), size=300)]

    def numbers():
        return np.where(rng.random(300) < 0.1, np.nan, rng.normal(0, 9, 300)).astype("float32")

    return pd.DataFrame(
        {name: numbers() for name, field in FIELDS.items() if field.column_type == "number"}
        | {name: draw(AWKWARD) for name in ("a.b", "a_b", "user id", "more tags")}
        | {
            "tags": draw(["a|b|c", "d", "", "e|f|a|a", "g|b"]),
            "when": draw(["2024-05-17 09:30", "1700000000", ""]),
            "weights": draw(["a:2|b:-1", "c", ""]),
        }
    )


@pytest.fixture(scope="module")
def encoder(rows):
    encoder = fk.FieldEncoder(FIELDS)
    encoder.adapt(rows)
    return encoder


def tensors(rows):
    return {name: tf.constant(column.to_numpy()) for name, column in rows.items()}


def assert_same(first, second):
    tf.nest.map_structure(np.testing.assert_array_equal, first, second)


def test_the_graph_encodes_as_the_encoder_does(encoder, rows):
    specs = {name: tf.TensorSpec([None], t.dtype) for name, t in tensors(rows).items()}
    traced = tf.function(encoder.rules.__call__, input_signature=[specs], autograph=False)
    for part in (rows, rows[:1], rows[:0]):
        assert_same(traced(tensors(part)), encoder.encode(part))


def test_counting_in_a_graph_gives_the_same_encoder(encoder, rows):
    counts = collections.Counter()
    for part in (rows[:100], rows[100:]):
        counts.update(fk.fields.count_keys(FIELDS, tensors(part)).numpy())
    shuffled = dict(sorted(counts.items(), reverse=True))
    assert fk.FieldEncoder.from_counts(FIELDS, shuffled).fitted == encoder.fitted


def test_tables_counted_apart_give_the_same_encoder(encoder, rows):
    parts = (fk.data.to_batches(part, encoder.columns) for part in (rows[:100], rows[100:]))
    counts = pa.concat_tables(fk.fields.count_table(FIELDS, batches) for batches in parts)
    assert fk.FieldEncoder.from_counts(FIELDS, counts).fitted == encoder.fitted


def test_batches_in_any_order_give_the_same_encoder(encoder, rows, monkeypatch):
    monkeypatch.setattr(tally, "_MERGE_AFTER", 0)
    monkeypatch.setattr("fwfm_keras.data.tensors._CELLS_AT_ONCE", 100 * len(FIELDS))
    streamed = fk.FieldEncoder(FIELDS)
    streamed.adapt(rows[start : start + 60] for start in range(240, -1, -60))
    assert streamed.fitted == encoder.fitted
    assert_same(
        streamed.encode([rows[:7], rows[:0], rows[7:200], rows[200:]]), encoder.encode(rows)
    )


def test_every_container_gives_the_same_ids(encoder, rows):
    assert_same(encoder.encode(pa.Table.from_pandas(rows)), encoder.encode(rows))
    assert_same(encoder.encode(rows.to_dict("list")), encoder.encode(rows))


def test_columns_are_bound_by_name():
    encoder = fk.FieldEncoder({name: fk.Categorical(1) for name in ("C1", "C2", "C10")})
    encoder.adapt({"C1": ["a", "b"], "C2": ["b", "c"], "C10": ["c", "d"]})
    moved = {"C10": ["c"], "stray": [1.5], "C2": ["c"], "C1": ["c"]}
    assert encoder.encode(moved).tolist() == [[0, 3, 2]]
    with pytest.raises(fk.InputError, match="C2"):
        encoder.encode({"C1": ["a"], "C10": ["c"]})


def test_a_column_may_be_blank_throughout(encoder):
    coverage = encoder.coverage({name: [None, None] for name in FIELDS})
    assert (coverage["blank"] == 1).all()


def test_coverage():
    encoder = fk.FieldEncoder({"site": fk.Categorical(1), "tags": fk.MultiCategorical(min_count=1)})
    encoder.adapt({"site": ["a"], "tags": ["a|b"]})
    coverage = encoder.coverage({"site": ["a", "", "y", "z"], "tags": ["a", "a|z", "", "a|z|b"]})
    assert coverage.to_dict("index") == {
        "site": {"blank": 0.25, "unseen": 0.5, "cut": 0},
        "tags": {"blank": 0.25, "unseen": 0.25, "cut": 0.25},
    }


def test_row_keys_follow_tokens_through_a_new_vocabulary(adapted, encoder):
    assert len(set(encoder.row_keys())) == encoder.layout.num_rows
    for values in (list("aaabbc"), list("ccccdddaab")):
        day = adapted(fk.Categorical(1), values)
        found = [day.row_keys()[row] for row in day.encode({"x": ["a", "c", "z", ""]}).ravel()]
        assert found == [("x", "a"), ("x", "c"), ("x", 0), ("x", 1)]


def test_a_base_keeps_its_edges_and_scales_unless_the_field_changed(encoder, rows):
    later = fk.FieldEncoder(FIELDS | {"visits": fk.Bucketized(3)})
    later.adapt(rows[:20], base=encoder)
    kept = [new.name for new, old in zip(later.fitted, encoder.fitted, strict=True) if new is old]
    assert kept == ["price", "广告位", "age"]


def test_adapting_again_starts_afresh(adapted):
    encoder = adapted(fk.Categorical(1), ["a"])
    assert encoder.encode({"x": ["a", "c"]}).tolist() == [[2], [0]]
    encoder.adapt({"x": ["b", "c"]})
    assert encoder.encode({"x": ["a", "c"]}).tolist() == [[0], [3]]
    assert encoder.layout.sizes == (4,)


def test_another_process_loads_saves_and_adapts_to_the_same_file(encoder, rows, tmp_path):
    encoder.save(tmp_path / "first.json")
    rows.to_pickle(tmp_path / "rows.pkl")
    script = (
        "import os, sys, pandas, fwfm_keras as fk; os.chdir(sys.argv[1]);"
        "e = fk.FieldEncoder.load('first.json'); e.save('second.json');"
        "e.adapt(pandas.read_pickle('rows.pkl')); e.save('third.json')"
    )
    (tmp_path / "script.py").write_text(script)
    forked.run(tmp_path / "script.py", tmp_path)
    assert len({path.read_bytes() for path in tmp_path.glob("*.json")}) == 1
    assert_same(fk.FieldEncoder.load(tmp_path / "second.json").encode(rows), encoder.encode(rows))


def test_an_encoder_in_use_can_be_pickled(encoder, rows):
    expected = encoder.encode(rows)
    assert_same(pickle.loads(pickle.dumps(encoder)).encode(rows), expected)


def test_the_first_file_format_still_opens(tmp_path):
    fields = [
        {"name": "site", "field": {"kind": "categorical"}, "tokens": ["b", "a"]},
        {"name": "age", "field": {"kind": "bucketized"}, "edges": [18.0]},
    ]
    (tmp_path / "e.json").write_text(json.dumps({"format_version": 1, "fields": fields}))
    encoder = fk.FieldEncoder.load(tmp_path / "e.json")
    assert encoder.encode({"site": ["a"], "age": [17]}).tolist() == [[3, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format_version": 3}', "format version 3.*Upgrade"),
        ('{"format_version": 1, "fields": [{"field": {"kind": "categorical"}}]}', "damaged"),
        ("[1]", "not an encoder"),
        ('{"format_ver', "not an encoder"),
    ],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "e.json").write_text(text)
    with pytest.raises(fk.InputError, match=message):
        fk.FieldEncoder.load(tmp_path / "e.json")


def test_misuse_is_explained(adapted):
    with pytest.raises(fk.FwfmError, match="adapt"):
        fk.FieldEncoder({"x": fk.Categorical()}).encode({"x": ["a"]})
    with pytest.raises(fk.InputError, match="'x'"):
        fk.FieldEncoder({"x": fk.Categorical})
    with pytest.raises(fk.InputError, match="no rows"):
        adapted(fk.Categorical(), [])
    with pytest.raises(fk.InputError, match=r"'t\.hour'"):
        fk.FieldEncoder({"t": fk.Timestamp(), "t.hour": fk.Hashed()}).adapt(
            {"t": [""], "t.hour": [""]}
        )

"""`serving_default` reads an Example as training reads a file of them."""

import numpy as np
import pyarrow.compute as pc
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fwfm_keras as fk
from fwfm_keras.data.spellings import canonical_column
from fwfm_keras.serving import examples

FIELDS = {
    "id": fk.Bucketized(),
    "user_id": fk.Categorical(),
    "广告 (a)": fk.Categorical(),
    "tags": fk.MultiCategorical(),
    "seen": fk.MultiCategorical(separator=", "),
}
COLUMNS = fk.FieldEncoder(FIELDS).columns
VALUES = {
    "int64_list": st.integers(-(2**63), 2**63 - 1),
    "float_list": st.floats(-(2**24), 2**24, width=32, allow_subnormal=False) | st.just(np.nan),
    "bytes_list": st.text("aé\x12\x1a\n7", max_size=30).map(str.encode),
}
NUMBERS = st.sampled_from([b"2.5", b" 1e3", b"", b"N/A", b"$1,234", b"1,234.5", b"12%", b"true"])


def example(**features):
    lists = {name: {kind: {"value": values}} for name, (kind, values) in features.items()}
    return tf.train.Example(features={"feature": lists}).SerializeToString()


def parse(records):
    parsed = examples.parse_examples(tf.constant(records, tf.string), COLUMNS)
    return {name: column.numpy() for name, column in parsed.items()}


@settings(
    derandomize=True,
    max_examples=15,
    phases=["generate"],
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_features_of_any_type_are_read_as_from_their_file(tmp_path, data):
    rows = [{"other": ("int64_list", [1, 2])} for _ in range(3)]
    for name, column in COLUMNS.items():
        kind = data.draw(st.sampled_from(list(VALUES)))
        values = NUMBERS if (column, kind) == ("number", "bytes_list") else VALUES[kind]
        for row in rows[: data.draw(st.integers(1, 3))]:
            most = 1 if isinstance(column, str) else 5
            row[name] = kind, data.draw(st.lists(values, max_size=most))
    records = [example(**row) for row in rows]
    with tf.io.TFRecordWriter(str(tmp_path / "rows.tfrecord")) as writer:
        for record in records:
            writer.write(record)
    [expected] = fk.data.read(tmp_path / "rows.tfrecord", COLUMNS, fk.data.ReadOptions(decimal="."))
    [found] = fk.data.to_batches(parse(records), COLUMNS)
    for name, field in FIELDS.items():
        np.testing.assert_array_equal(*(respelt(field, batch[name]) for batch in (found, expected)))


def respelt(field, column):
    """The cells, or a list's items, in one spelling."""
    if field.column_type == "number":
        return column
    if isinstance(field, fk.MultiCategorical):
        cells = pc.split_pattern(column, field.separator)
        return [repr(list(filter(None, canonical_column(c.values).to_pylist()))) for c in cells]
    return canonical_column(column)


@pytest.mark.parametrize("count", [1, 122, 124, 1300, 20_000])
def test_a_list_of_integers_is_noticed_at_any_length(count):
    [cell] = parse([example(tags=("int64_list", [7] * count))])["tags"]
    assert cell == b"|".join([b"7"] * count)


def test_the_usual_requests_take_the_fast_parser(monkeypatch):
    monkeypatch.delattr(examples, "_decode")
    texts = [b"x" * size for size in (*range(140), 1300, 20_000)]
    records = [
        example(id=("float_list", [1]), user_id=("bytes_list", [text]), tags=("bytes_list", [text]))
        for text in texts
    ]
    parsed = parse([*records, example(seen=("bytes_list", [b"a", b"b"]), x=("int64_list", [1]))])
    assert parsed["tags"].tolist() == parsed["user_id"].tolist() == [*texts, b""]
    assert parsed["seen"][-1] == b"a, b"


def test_a_row_overrides_the_context_that_is_put_before_it():
    context = example(user_id=("int64_list", [1]), id=("int64_list", [5]))
    parsed = parse([context + example(user_id=("int64_list", [2])), context, b""])
    assert parsed["user_id"].tolist() == [b"2", b"1", b""]
    np.testing.assert_array_equal(parsed["id"], [5, 5, np.nan])


def test_an_export_scores_integers_and_real_lists(session):
    record = example(
        ad=("int64_list", [2]),
        site=("float_list", [7]),
        price=("int64_list", [3]),
        tags=("bytes_list", [b"a", b"b"]),
        when=("int64_list", [1_700_000_000]),
    )
    row = {"ad": "2", "site": "7", "price": 3, "tags": "a|b", "when": "1700000000"}
    row = {name: [value] for name, value in (row | {"user": "", "visits": np.nan}).items()}
    scores = session.run("serving_default", {"inputs": [record]})
    assert scores["outputs"] == session.run("columns", row)["outputs"]


def test_a_duration_as_text_is_its_seconds():
    texts = [b"21:30:00", b"1 days 00:00:01.5", b"2 days", b"PT1M30S"]
    parsed = parse([example(id=("bytes_list", [text])) for text in texts])
    assert parsed["id"].tolist() == [77_400, 86_401.5, 172_800, 90]

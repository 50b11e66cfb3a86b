"""A value has the same ids whichever library wrote it, and whichever way it comes in."""

import csv
import datetime
import io
import itertools
import json
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fwfm_keras as fk

UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
SECONDS = st.integers(0, 2 * 10**9)
WORDS = st.text("abé'\"\\, 7", min_size=1, max_size=4).map(lambda text: f"x{text}y")


def decimals(scale):
    return st.integers(-(10**9), 10**9).map(lambda digits: Decimal(digits).scaleb(-min(scale, 12)))


def ticks(seconds, unit):
    return seconds.map(lambda count: count * UNITS[unit])


SCALARS = {
    pa.bool_(): st.booleans(),
    pa.int8(): st.integers(-128, 127),
    pa.int64(): st.integers(-(2**63) + 1, 2**63 - 1) | st.integers(2**53, 2**53 + 3),
    pa.uint64(): st.integers(2**64 - 9, 2**64 - 1),
    pa.float16(): st.floats(-2000, 2000, width=16).map(np.float16),
    pa.float32(): st.floats(-(2**24), 2**24, width=32),
    pa.float64(): st.floats(-1e15, 1e15).map(lambda number: round(number, 30)),
    pa.decimal128(12, 2): decimals(2),
    pa.decimal128(38, 18): decimals(18),
    pa.string(): WORDS,
    pa.large_string(): WORDS,
    pa.dictionary(pa.int8(), pa.string()): WORDS,
    pa.binary(16): st.uuids(version=4).map(lambda value: value.bytes),
    pa.date32(): st.integers(0, 30_000),
    pa.time32("ms"): st.integers(0, 86_399_999),
    pa.time64("us"): st.integers(0, 86_399_999_999),
    pa.duration("s"): st.integers(-(10**6), 10**6),
    pa.duration("ns"): st.integers(-(10**9), 10**9).map(lambda count: 1000 * count),
    pa.timestamp("us"): ticks(SECONDS, "us"),
    pa.timestamp("ms", "UTC"): ticks(SECONDS, "ms"),
    pa.timestamp("ns", "Asia/Kolkata"): ticks(SECONDS, "ns"),
}
ITEMS = [pa.string(), pa.int64(), pa.bool_()]


def as_python(column):
    if column.type in (pa.float16(), pa.float32()):
        return [None if np.isnan(cell) else cell for cell in column.to_numpy(False)]
    if column.type == pa.binary(16):
        return [cell and uuid.UUID(bytes=cell) for cell in column.to_pylist()]
    return column.to_pylist()


def postgres(value):
    match value:
        case None:
            return "\\N"
        case bool():
            return "t" if value else "f"
        case Decimal():
            return f"{value:f}"
        case datetime.datetime(tzinfo=datetime.tzinfo()):
            return f"{value.astimezone(datetime.UTC):%Y-%m-%d %H:%M:%S}+00"
        case list():
            items = (json.dumps(v, ensure_ascii=False) if isinstance(v, str) else v for v in value)
            return "{" + ",".join(map(postgres, items)) + "}"
    return str(value)


def r(value):
    match value:
        case None:
            return "NA"
        case bool() | uuid.UUID():
            return str(value).upper()
        case int() if abs(value) < 10**15:
            return min(str(value), np.format_float_scientific(value, trim="-"), key=len)
        case datetime.timedelta():
            return str(value / datetime.timedelta(seconds=1))
        case list():
            items = (json.dumps(v, ensure_ascii=False) if isinstance(v, str) else v for v in value)
            return f"c({', '.join(map(r, items))})"
    return str(value)


def spark(value):
    match value:
        case None:
            return ""
        case bool():
            return str(int(value))
        case datetime.datetime():
            return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        case datetime.timedelta() if value.days >= 0:
            return pd.Timedelta(value).isoformat()
        case list():
            return json.dumps(value)
    return str(value)


def python(value):
    return "" if value is None else str(value)


def sources(column, folder, columns):
    """Yields the column as each library would hand it over."""
    table = pa.table({"x": column, "row": range(len(column))})
    cells = as_python(column)
    yield "Python", {"x": cells}
    frame = table.to_pandas(integer_object_nulls=True)
    yield "DataFrame", frame
    yield "Arrow-backed DataFrame", table.to_pandas(types_mapper=pd.ArrowDtype)
    pyarrow.parquet.write_table(table, folder / "rows.parquet")
    yield "Parquet", fk.data.read(folder / "rows.parquet", columns)

    texts = {}
    if column.type != pa.binary(16):
        if not (pa.types.is_list(column.type) and column.type.value_type == pa.int64()):
            texts["pandas"] = frame.to_csv(index=False)
        # Arrow writes no lists, and a duration without its unit.
        if not pa.types.is_list(column.type) and column.type not in (
            pa.duration("ns"),
            pa.float16(),
        ):
            pyarrow.csv.write_csv(table, buffer := io.BytesIO())
            texts["Arrow"] = buffer.getvalue().decode()
    for spell in (postgres, r, spark, python):
        rows = [(spell(cell), at) for at, cell in enumerate(cells)]
        csv.writer(buffer := io.StringIO()).writerows([("x", "row"), *rows])
        texts[spell.__name__] = buffer.getvalue()
    for name, text in texts.items():
        (folder / "rows.csv").write_text(text, encoding="utf-8")
        yield f"{name}: {text}", fk.data.read(folder / "rows.csv", columns)


def assert_alike(fields, column, folder):
    """Adapts each field to the typed column, then to one of its texts, and encodes all sources."""
    typed, columns = {"x": column}, {"x": fields[0].column_type}
    tables = {
        name: pa.Table.from_batches(fk.data.to_batches(rows, columns))
        for name, rows in sources(column, folder, columns)
    }
    text = next(table for name, table in tables.items() if name.startswith("postgres"))
    for field, training in itertools.product(fields, (text, typed)):
        encoder = fk.FieldEncoder({"x": field})
        encoder.adapt(training)
        ids = tf.nest.flatten(encoder.encode([typed, *tables.values()]))[0]
        expected, *others = np.split(ids, 1 + len(tables))
        assert (expected[:, 0] != fk.fields.UNSEEN).all()
        for name, found in zip(tables, others, strict=True):
            assert found.tolist() == expected.tolist(), name
    return expected


def columns_of(kind, values):
    cells = st.lists(values, min_size=2, max_size=8).map(lambda cells: [*cells, None])
    return cells.map(lambda cells: pa.array(cells, kind))


quickly = settings(
    derandomize=True,
    max_examples=2,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


@pytest.mark.parametrize("kind", SCALARS, ids=str)
@quickly
@given(data=st.data())
def test_tokens_of_every_type(kind, tmp_path, data):
    column = data.draw(columns_of(kind, SCALARS[kind]))
    ids = assert_alike([fk.Hashed(10**6), fk.Categorical(min_count=1)], column, tmp_path)
    assert len(np.unique(ids)) == len(set(as_python(column)))


def is_number(kind):
    types = pa.types
    is_instant = types.is_date(kind) or types.is_timestamp(kind)
    return types.is_decimal(kind) or (types.is_primitive(kind) and not is_instant)


@pytest.mark.parametrize("kind", filter(is_number, SCALARS), ids=str)
@quickly
@given(data=st.data())
def test_numbers_of_every_type(kind, tmp_path, data):
    column, columns = data.draw(columns_of(kind, SCALARS[kind])), {"x": "number"}
    [expected] = fk.data.to_batches({"x": column}, columns)
    for name, rows in sources(column, tmp_path, columns):
        [found] = fk.data.to_batches(rows, columns)
        np.testing.assert_array_equal(found["x"], expected["x"], name)


@pytest.mark.parametrize("kind", ITEMS, ids=str)
@quickly
@given(data=st.data())
def test_lists_of_every_type(kind, tmp_path, data):
    column = data.draw(columns_of(pa.list_(kind), st.lists(SCALARS[kind], max_size=4)))
    assert_alike([fk.MultiCategorical(min_count=1)], column, tmp_path)

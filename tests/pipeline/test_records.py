import tempfile

import numpy as np
import pyarrow as pa
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfx_pipeline.components import example_gen, records

COLUMNS = {"user id": "token", "广告位": "number"}


def round_trip(path, tokens, numbers):
    batch = pa.record_batch([pa.array(tokens), pa.array(numbers, pa.float32())], list(COLUMNS))
    assert records.write(path, [batch]) == len(tokens)
    (back,) = records.read([path], COLUMNS)
    return back


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.tuples(st.text(), st.floats(width=32, allow_infinity=False)), min_size=1))
def test_any_rows_come_back_as_they_were(rows):
    tokens, numbers = zip(*rows, strict=True)
    with tempfile.TemporaryDirectory() as folder:
        back = round_trip(f"{folder}/rows.gz", tokens, numbers)
    assert back["user id"].to_pylist() == list(tokens)
    np.testing.assert_array_equal(back["广告位"], np.float32(numbers))


def test_zero_is_a_value_and_a_blank_is_an_empty_feature(tmp_path):
    round_trip(str(tmp_path / "rows.gz"), ["007", ""], [0.0, np.nan])
    (batch,) = records.read_serialized([str(tmp_path / "rows.gz")])
    full, blank = (tf.train.Example.FromString(row).features.feature for row in batch.numpy())
    assert full["user id"].bytes_list.value == [b"007"]
    assert full["广告位"].float_list.value == [0.0]
    assert not blank["user id"].bytes_list.value
    assert not blank["广告位"].float_list.value


def test_a_long_file_is_cut_into_shards_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(example_gen, "_SHARD_ROWS", 4)
    rows = pa.table({"n": np.arange(10, dtype=np.float32)})
    shards = example_gen.write_shards(rows.to_batches(2), str(tmp_path))
    assert list(shards.values()) == [4, 4, 2]
    assert pa.Table.from_batches(records.read(shards, {"n": "number"})) == rows

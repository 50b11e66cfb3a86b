"""Dense vectors are read alike from every layout and every format."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.data.fingerprints import fingerprints
from fwfm_keras.data.tensors import to_arrow, to_tensor
from fwfm_keras.errors import InputError
from fwfm_keras.serving.examples import parse_examples

COLUMNS = {"x": fk.data.VectorColumn()}
MATRIX = np.array([[0.5, -2, 0.125], [3, 0, 1.5]], np.float32)


def cells_of(batches):
    return pa.Table.from_batches(batches)["x"].to_pylist()


def converted(cells, size=None):
    return cells_of(fk.data.to_batches({"x": cells}, {"x": fk.data.VectorColumn(size)}))


def example(**lists):
    message = tf.train.Example()
    for kind, values in lists.items():
        getattr(message.features.feature["x"], kind).value.extend(values)
    return message.SerializeToString()


@pytest.mark.parametrize(
    "text",
    [
        "[0.5, -2, 0.125]",
        "[ 5.00e-01 -2.00e+00\n  1.25e-01]",
        "[ 0.5   -2.     0.125]",
        "0.5|-2|0.125",
        "0.5 -2 0.125",
        "0,5;-2;0,125",
        "0,5 -2 0,125",
        "{0.5,-2,0.125}",
        "(0.5, -2.0, 0.125)",
        "c(0.5, -2, 0.125)",
        "['0.5', '-2', '0.125']",
        "[np.float32(0.5), np.float32(-2.0), np.float32(0.125)]",
        "array([ 0.5  , -2.   ,  0.125], dtype=float32)",
        "tensor([[ 0.5000, -2.0000,  0.1250]], device='cuda:0')",
    ],
)
def test_text_is_read_as_libraries_write_it(text):
    assert converted([text, ""]) == [[0.5, -2, 0.125], []]


@pytest.mark.parametrize(
    "cells",
    [
        MATRIX,
        MATRIX.astype(np.float16),
        np.asfortranarray(MATRIX, np.float64),
        tf.constant(MATRIX),
        pd.Series(list(MATRIX), index=[7, 3]),
        pa.array(MATRIX.tolist(), pa.list_(pa.float64(), 3)),
        pa.FixedShapeTensorArray.from_numpy_ndarray(MATRIX),
        pa.array([[9, 9, 9], *MATRIX.tolist()])[1:],
    ],
)
def test_arrays_are_read_in_any_layout(cells):
    assert converted(cells) == MATRIX.tolist()


def test_blanks_are_empty_and_a_blank_number_is_nan():
    assert converted(["", "[]", "NaN", "None", "[nan nan]", None]) == [[]] * 6
    cells = converted(pd.Series([np.array([1.0, np.nan]), np.nan, None, np.full(2, np.nan)]))
    np.testing.assert_equal(cells, [[1, np.nan], [], [], []])


@pytest.mark.parametrize(
    ("cells", "size", "message"),
    [
        ([[1, 2], [1], [3, 4]], None, "Row 1 .* length of 1, but the others have 2"),
        ([None, [1, 2]], 3, "Row 1 .* length of 2, but the field takes 3"),
        (["1 2", "", "1 x"], None, "Row 2 .* 'x' is not a number"),
        ([[1, 2], [1, np.inf]], None, "Row 1 .* infinite"),
        ([str(np.zeros(2000))], None, r"'\.\.\.' in place of some numbers"),
        (["(5,[0,3],[1.0,2.0])"], None, "sparse vectors"),
        ([[[1], [2]]], None, "flat list"),
        (np.ones((1, 5000)), None, "limit of 4,096"),
    ],
)
def test_a_bad_vector_is_refused(cells, size, message):
    with pytest.raises(InputError, match=message):
        converted(cells, size)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "tfrecord"])
def test_files_give_the_same_vectors(suffix, tmp_path):
    frame, path = pd.DataFrame({"id": [1, 2, 3], "x": [*MATRIX, None]}), tmp_path / f"log.{suffix}"
    if suffix == "csv":
        frame.to_csv(path, index=False)
    elif suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif suffix == "parquet":
        frame.to_parquet(path)
    else:
        with tf.io.TFRecordWriter(str(path)) as writer:
            for row in [*MATRIX, []]:
                writer.write(example(float_list=row))
    assert cells_of(fk.data.read(path, COLUMNS)) == [*MATRIX.tolist(), []]


def test_a_tensor_has_nan_for_a_blank():
    [batch] = fk.data.to_batches({"x": [None, [1, 2]]}, COLUMNS)
    np.testing.assert_equal(to_tensor(batch["x"]).numpy(), [[np.nan, np.nan], [1, 2]])
    assert to_arrow(to_tensor(batch["x"])).equals(batch["x"])


def test_a_row_has_the_same_hash_in_any_batch():
    [batch] = fk.data.to_batches({"x": [[1, 2], [2, 1], None, [1, 2]]}, COLUMNS)
    hashes = fingerprints(batch, ["x"]).tolist()
    assert hashes == [fingerprints(batch[n : n + 1], ["x"])[0] for n in range(4)]
    assert len(set(hashes)) == 3


@pytest.mark.parametrize("size", [1, 2, 6, 40, 600, 2350])
def test_examples_hold_floats_or_integers(size):
    numbers, columns = np.arange(size) % 100, {"x": fk.data.VectorColumn(size)}
    blank, floats = np.full(size, np.nan), example(float_list=numbers / 2)
    for other, expected in [
        (example(int64_list=numbers), numbers),
        (example(), blank),
        (example(float_list=[]), blank),
        (example(bytes_list=[]), blank),
    ]:
        parsed = parse_examples(tf.constant([other, floats]), columns)
        np.testing.assert_equal(parsed["x"].numpy(), [expected, numbers / 2])


def test_examples_of_the_wrong_length_fail_even_if_they_add_up():
    parse = tf.function(lambda raw: parse_examples(raw, {"x": fk.data.VectorColumn(2)}))
    with pytest.raises(tf.errors.InvalidArgumentError, match="wrong length"):
        parse(tf.constant([example(float_list=[1]), example(float_list=[1, 2, 3])]))

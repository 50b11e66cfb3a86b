"""An encoder that release 0.2.0 stored goes on giving the ids that its model was trained on."""

import json
import pickle
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet
import pytest

import fwfm_keras as fk

cells = SimpleNamespace(**runpy.run_path(Path(__file__).with_name("cells.py")))


@pytest.fixture
def old():
    return fk.FieldEncoder.load(cells.FILE)


def assert_as_before(inputs):
    expected = json.loads(cells.FILE.read_text())["expected"]
    assert inputs["ids"].tolist() == expected["ids"]
    np.testing.assert_allclose(inputs["values"], expected["values"], atol=1e-6)


def test_every_source_gives_the_old_ids(old, tmp_path):
    pyarrow.parquet.write_table(cells.ROWS, file := tmp_path / "rows.parquet")
    assert_as_before(old.encode(cells.ROWS))
    assert_as_before(old.encode(fk.data.read(file, old.columns)))
    [batch] = fk.data.to_batches(cells.ROWS, old.columns)
    request = {name: fk.data.tensors.to_tensor(batch[name]) for name in old.columns}
    assert_as_before({name: tensor.numpy() for name, tensor in old.rules(request).items()})


def test_a_copy_in_the_new_format_gives_the_old_ids(old, tmp_path):
    old.save(file := tmp_path / "encoder.json")
    assert json.loads(file.read_text())["format_version"] == 2
    assert_as_before(fk.FieldEncoder.load(file).encode(cells.ROWS))
    assert_as_before(pickle.loads(pickle.dumps(old)).encode(cells.ROWS))


@pytest.mark.filterwarnings("ignore:.*lists were cut")
def test_a_warm_start_keeps_what_each_id_stands_for(old):
    new = fk.FieldEncoder(cells.FIELDS)
    new.adapt(cells.ROWS[:5], base=old)

    def meanings(encoder, name):
        keys, layout = encoder.row_keys(), encoder.layout
        rows = encoder.encode(cells.ROWS[:5])["ids"] + layout.offsets[layout.slot_fields]
        return [keys[row] for row in rows.ravel() if keys[row][0] == name]

    for name in ("boolean", "decimal", "hashed uuid", "hashed words", "zoned.hour"):
        assert meanings(new, name) == meanings(old, name)


def test_a_catalogue_is_read_as_the_old_encoder_expects(old):
    items = {"id": [1, 2], "seconds": cells.DURATIONS[1:3]}
    assert fk.serving.Catalog.read(items, "id", old).rows["seconds"].to_pylist() == [1500, 90_000]

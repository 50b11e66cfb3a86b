import pyarrow as pa
import pytest

import fwfm_keras as fk


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def gather():
    """Batches as a dict of lists, with None for NaN so that results can be compared."""

    def gather(batches):
        batches = list(batches)
        columns = pa.Table.from_batches(batches).to_pydict() if batches else {}
        return {name: [x if x == x else None for x in cells] for name, cells in columns.items()}

    return gather


@pytest.fixture
def read(write, gather):
    def read(content, wanted, **options):
        return gather(fk.data.read(write(content), wanted, fk.data.ReadOptions(**options)))

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Lets a small file stand for one of many blocks."""
    monkeypatch.setattr("fwfm_keras.data.text.BLOCK_LENGTH", 200)

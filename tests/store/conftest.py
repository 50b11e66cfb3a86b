import pytest

from fwfm_keras.store import checksums, lock


@pytest.fixture(params=["path", "file", "objects", "gcs"])
def place(request, tmp_path, bucket, monkeypatch):
    """A folder of each kind, which does not exist yet."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 6.0)
    folder = tmp_path / "my place"
    bucket.kind = request.param
    local = {"path": str(folder), "file": f"file://{folder}"}
    yield local.get(request.param, f"{bucket.url}/my place")
    assert not list(tmp_path.glob("*:")), "a URL went through Path"


@pytest.fixture
def source(tmp_path):
    """The files of a SavedModel, which is all that the store looks at."""
    folder = tmp_path / "source"
    for name in ("saved_model.pb", "variables/variables.index", "assets.extra/encoder.json"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"the content of {name}")
    checksums.write(folder)
    return folder

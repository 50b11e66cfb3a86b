import gc
import io
import os
import time

import pyarrow as pa
import pytest
from pyarrow import fs

from fwfm_keras.store import files

# No test may let a cloud client look for credentials on the network.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
# Most of XLA's programs run only a few times here, which does not repay optimising their machine
# code. `installed.py` runs without this.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector away from the long-lived objects of TensorFlow's imports."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


class Bucket(fs.FileSystemHandler):
    """An object store in memory: flat names, no rename, and objects that appear when closed.

    `before` and `after` are called around each request, and may raise to make it fail.
    """

    url = "objects://bucket"

    # As "gcs", it lists no folder that is only a prefix, like Arrow's client of that name.
    kind = "objects"

    def __init__(self):
        self.objects, self.times = {}, {}
        self.before = self.after = lambda: None

    def request(self, action):
        self.before()
        result = action()
        self.after()
        return result

    def under(self, path):
        prefix = f"{path}/".lstrip("/")
        return {key: key.removeprefix(prefix) for key in [*self.objects] if key.startswith(prefix)}

    def describe(self, path):
        if (content := self.objects.get(path)) is not None:
            return fs.FileInfo(path, fs.FileType.File, size=len(content), mtime_ns=self.times[path])
        is_folder = not path or self.under(path)
        return fs.FileInfo(path, fs.FileType.Directory if is_folder else fs.FileType.NotFound)

    def get_file_info(self, paths):
        return self.request(lambda: [self.describe(path.lstrip("/")) for path in paths])

    def get_file_info_selector(self, selector):
        path = selector.base_dir.lstrip("/")
        names = self.request(lambda: set(self.under(path).values()))
        if not selector.recursive:
            tops = {name.split("/")[0] for name in names}
            names = tops & names if self.kind == "gcs" else tops
        return [self.describe(f"{path}/{name}".lstrip("/")) for name in names]

    def open_input_file(self, path):
        if (content := self.request(lambda: self.objects.get(path.lstrip("/")))) is None:
            raise FileNotFoundError(path)
        return pa.BufferReader(content)

    def open_output_stream(self, path, metadata):
        def put(content):
            self.times[path.lstrip("/")] = time.time_ns()
            self.objects[path.lstrip("/")] = content

        class Upload(io.BytesIO):
            def close(upload):
                if not upload.closed:
                    content = upload.getvalue()
                    super().close()
                    self.request(lambda: put(content))

        return pa.PythonFile(Upload(), mode="w")

    def delete_file(self, path):
        self.request(lambda: self.objects.pop(path.lstrip("/"), None))

    def delete_dir(self, path):
        for key in self.under(path.lstrip("/")):
            self.delete_file(key)

    def get_type_name(self):
        return self.kind

    def unsupported(self, *arguments):
        raise NotImplementedError

    copy_file = create_dir = delete_dir_contents = delete_root_dir_contents = unsupported
    move = normalize_path = open_append_stream = open_input_stream = unsupported


@pytest.fixture
def bucket(monkeypatch):
    """An empty object store at `bucket.url`."""
    bucket, connect = Bucket(), files._connect
    ours = fs.PyFileSystem(bucket), ""
    monkeypatch.setattr(files, "_connect", lambda url: ours if url == bucket.url else connect(url))
    return bucket

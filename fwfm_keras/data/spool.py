"""Arrow batches that wait in a temporary file, and not in memory."""

import os
import tempfile
import weakref
from collections.abc import Iterator

import pyarrow as pa

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4")


class Spool:
    """A list of batches to append to and to read by position. Its file goes when it does."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="fwfm-spool-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = [0]

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, number: int) -> pa.RecordBatch:
        start, end = self._ends[number], self._ends[number + 1]
        stored = os.pread(self._file.fileno(), end - start, start)
        return pa.ipc.open_stream(stored).read_next_batch()

    def append(self, batch: pa.RecordBatch) -> None:
        with pa.ipc.new_stream(self._file, batch.schema, options=_OPTIONS) as writer:
            writer.write_batch(batch)
        self._file.flush()
        self._ends.append(self._file.tell())

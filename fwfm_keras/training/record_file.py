"""Records of one size in a temporary file, read back well shuffled in bounded memory."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np

# Records are shuffled as they are written. A pass then fills a buffer with blocks from all over the
# file and shuffles that, so even a sorted log gives batches that look like the whole.
BLOCK_BYTES = 2**15
BUFFER_BYTES = 2**24


class RecordFile:
    """Holds the records of some NumPy arrays, whose structured type is `dtype`."""

    def __init__(self, dtype: np.dtype, arrays: Iterable[np.ndarray]) -> None:
        self.dtype, self._count = dtype, 0
        self._file = tempfile.TemporaryFile(prefix="fwfm-rows-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for records in arrays:
            self._file.write(records.data)
            self._count += len(records)
        self._file.flush()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[np.ndarray]:
        """One pass in order, as read-only arrays."""
        step = BUFFER_BYTES // self.dtype.itemsize
        for start in range(0, self._count, step):
            yield np.frombuffer(self._read(start, step), self.dtype)

    def shuffled(self, random: np.random.Generator) -> Iterator[np.ndarray]:
        """Endless shuffled passes."""
        step = max(1, BLOCK_BYTES // self.dtype.itemsize)
        buffers = -(-self._count * self.dtype.itemsize // BUFFER_BYTES)
        while self._count:
            for starts in np.array_split(random.permutation(range(0, self._count, step)), buffers):
                blocks = b"".join(self._read(start, step) for start in starts)
                records = np.frombuffer(blocks, self.dtype)
                yield records.take(random.permutation(len(records)))

    def _read(self, start: int, count: int) -> bytes:
        size = self.dtype.itemsize
        return os.pread(self._file.fileno(), count * size, start * size)

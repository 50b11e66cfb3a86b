"""A number for each row that follows from its values alone."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa

from fwfm_keras.data.vectors import to_matrix


def fingerprints(batch: pa.RecordBatch, names: Iterable[str]) -> np.ndarray:
    """Returns a 64-bit hash of the named columns of each row, in a batch from `fk.data.read`.

    The hash does not depend on the file's format, on how it spells a value such as true, on the
    order of its rows or columns, or on the machine.
    """
    names = set(names)
    return ColumnHashes(batch, names).of(names)


class ColumnHashes:
    """Hashes some columns once, for the `fingerprints` of several subsets of them."""

    def __init__(self, batch: pa.RecordBatch, names: Iterable[str]) -> None:
        columns = {name: batch[name] for name in sorted(names)}
        numbers = {n: _bits(own) for n, own in columns.items() if pa.types.is_floating(own.type)}
        numbers |= {n: _vector_hashes(c) for n, c in columns.items() if pa.types.is_list(c.type)}
        tokens = {name: own for name, own in columns.items() if name not in numbers}
        self._rows = len(batch)
        self._hashes = numbers | dict(zip(tokens, _token_hashes([*tokens.values()]), strict=True))

    def of(self, names: Collection[str]) -> np.ndarray:
        hashes = np.zeros(self._rows, np.uint64)
        for name, values in self._hashes.items():
            if name in names:
                hashes = scramble(hashes ^ values)
        return hashes


def _bits(numbers: pa.Array) -> np.ndarray:
    # Adding zero turns -0 into 0, and NaN has many bit patterns.
    return np.nan_to_num(numbers.to_numpy().astype(np.float32) + 0, nan=np.inf).view(np.uint32)


def _vector_hashes(vectors: pa.Array) -> np.ndarray:
    """A blank has the hash 0, whatever the length of the other vectors is."""
    matrix = to_matrix(vectors)
    bits = (matrix + np.float32(0)).view(np.uint32)
    bits[np.isnan(matrix)] = 0
    factors = scramble(np.arange(matrix.shape[1], dtype=np.uint64))
    return np.einsum("ij,j->i", bits, factors, dtype=np.uint64)


def _token_hashes(columns: list[pa.Array]) -> Iterator[np.ndarray]:
    """Hashes the distinct tokens of all the columns at once, because each call has a cost."""
    # Imported here, because the models import this package and also run without TensorFlow.
    import tensorflow as tf

    from fwfm_keras.data.spellings import canonical_column
    from fwfm_keras.data.tensors import to_tensor

    if not columns:
        return
    encoded = [column.dictionary_encode() for column in columns]
    distinct = canonical_column(pa.concat_arrays([column.dictionary for column in encoded]))
    hashes = tf.strings.to_hash_bucket_fast(to_tensor(distinct), 2**62).numpy().view(np.uint64)
    for column in encoded:
        yield hashes.take(column.indices)
        hashes = hashes[len(column.dictionary) :]


def uniform(hashes: np.ndarray) -> np.ndarray:
    """Turns hashes into numbers that are spread evenly between 0 and 1, and are never either."""
    return ((hashes >> np.uint64(32)) + 0.5) / 2.0**32


def scramble(numbers: np.ndarray) -> np.ndarray:
    """Hashes uint64 numbers with SplitMix64. NumPy's generators may change between versions."""
    bits = (numbers + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))

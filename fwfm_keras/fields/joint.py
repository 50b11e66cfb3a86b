"""Fields that read a combination of columns, through one integer key for each row.

Each column is hashed once. A combination's key is a weighted sum of its columns' hashes, so one
matrix product gives the keys of all the fields. The key of a context and an item is also the sum
of a part for each, which `rank` uses.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import tensorflow as tf

from fwfm_keras.data import ListColumn, VectorColumn
from fwfm_keras.data.columns import Columns
from fwfm_keras.data.spellings import canonical, canonical_column
from fwfm_keras.data.tensors import in_pieces, map_columns
from fwfm_keras.fields.lookup import fingerprint

KEY_BITS = 44
KEY_MASK = 2**KEY_BITS - 1


class Hashes(NamedTuple):
    """The hash of each value in some columns. All spellings of a value have the same one.

    Attributes:
        names: the columns.
        matrix: an int64 tensor of shape `(batch, len(names))`.
    """

    names: list[str]
    matrix: tf.Tensor

    @classmethod
    def of_tensors(cls, columns: Mapping[str, tf.Tensor], names: Collection[str]) -> Self:
        """Hashes raw `(batch,)` tensors, with one set of ops for tokens and one for numbers."""
        tokens = [name for name in names if columns[name].dtype == tf.string]
        numbers = [name for name in names if name not in tokens]
        blocks = []
        for own in filter(None, (tokens, numbers)):
            raw = tf.reshape(tf.stack([columns[name] for name in own], axis=1), [-1])
            hashes = _hash_tokens(raw) if own is tokens else _hash_numbers(raw)
            blocks.append(tf.reshape(hashes, [-1, len(own)]))
        return cls(tokens + numbers, tf.concat(blocks, axis=1))

    @classmethod
    def of_table(cls, table: pa.Table, names: Collection[str]) -> Self:
        """Does the same for columns from `fk.data`, and hashes each distinct token once."""
        columns = map_columns(_hash_column, (table[name] for name in names))
        return cls(list(names), tf.stack(columns, axis=1))

    def keys(self, combinations: Iterable[Sequence[str]]) -> tf.Tensor:
        """Returns a column of keys for each combination. A column that is not here adds nothing."""
        weights = [[_weight(name) * (name in own) for name in self.names] for own in combinations]
        # The products wrap around, which leaves their low bits exact.
        return low_bits(tf.matmul(self.matrix, np.array(weights, np.int64).T))

    def rows(self) -> tf.Tensor:
        """Returns a hash of each whole row, which does not depend on the order of the columns."""
        return low_bits(_mix(self.keys([self.names])))


def low_bits(numbers: tf.Tensor) -> tf.Tensor:
    """Makes keys of any integers, such as the sums of a key's parts."""
    return tf.bitwise.bitwise_and(numbers, KEY_MASK)


def identifying(columns: Columns) -> list[str]:
    """Names the columns by which a row is known. A list has too many spellings to be among them."""
    lists = ListColumn | VectorColumn
    return [name for name, kind in columns.items() if not isinstance(kind, lists)]


def _hash_column(column: pa.ChunkedArray) -> tf.Tensor:
    if pa.types.is_floating(column.type):
        return _hash_numbers(tf.constant(column.to_numpy()))
    coded = column.combine_chunks().dictionary_encode()
    pieces = [fingerprint(cells) for _, cells in in_pieces(canonical_column(coded.dictionary))]
    return tf.constant(np.concatenate(pieces).take(coded.indices))


def _hash_tokens(tokens: tf.Tensor) -> tf.Tensor:
    # Finding the distinct tokens costs far less than matching each against the spellings.
    distinct, places = tf.unique(tokens)
    return tf.gather(fingerprint(canonical(tf.strings.strip(distinct))), places)


def _hash_numbers(numbers: tf.Tensor) -> tf.Tensor:
    # NaN has many bit patterns, and zero has two.
    bits = tf.where(numbers == 0, 0, tf.bitcast(tf.cast(numbers, tf.float32), tf.int32))
    return _mix(tf.where(tf.math.is_nan(numbers), -1, bits))


def _mix(integers: tf.Tensor) -> tf.Tensor:
    return tf.bitcast(tf.fingerprint(integers), tf.int64)


def _weight(name: str) -> int:
    digest = hashlib.sha256(name.encode(errors="replace")).digest()
    return int.from_bytes(digest, "little") & KEY_MASK | 1

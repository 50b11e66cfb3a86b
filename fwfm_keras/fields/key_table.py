"""Looking up the keys of joint fields, inside a graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fwfm_keras.data.limits import MAX_FIELDS
from fwfm_keras.fields.base import Fitted
from fwfm_keras.fields.folds import FOLDS, CountedRows, fold_of
from fwfm_keras.fields.joint import KEY_BITS
from fwfm_keras.fields.kinds.target_stats import FLAG, FittedTargetStats

# The hashes of the counted rows are kept as the keys of one more field.
_ROWS = MAX_FIELDS


def entry(keys: Any, positions: Any) -> Any:
    """Joins keys to their field's position. The result is negative, unlike a token's hash."""
    return -1 - positions * 2**KEY_BITS - keys


def entries(fields: Sequence[Fitted]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns the entries that take each key to what it gives a new row."""
    pairs = (field.entries() for field in fields)
    return [(entry(keys, position), ids) for position, (keys, ids) in enumerate(pairs)]


class CrossFitted:
    """The codes of target statistics for any row, whether or not they have counted it.

    Attributes:
        entries: what the lookup table must hold. They take each key to its row in a matrix, which
            has a code for each fold and then one for a new row.
    """

    def __init__(self, fields: Sequence[Fitted], counted: CountedRows, ordered: bool) -> None:
        self._last_known = counted.hashes[-1] if counted.is_full else 2**KEY_BITS
        self.entries = [(entry(counted.hashes, _ROWS), np.ones(len(counted.hashes), np.int32))]
        blocks = [np.zeros((1, FOLDS + 1), np.int16)]  # for a key that is not found
        for position, field in enumerate(fields):
            if isinstance(field, FittedTargetStats):
                keys, start = field.entries()[0], sum(map(len, blocks))
                places = np.arange(start, start + len(keys), dtype=np.int32)
                self.entries.append((entry(keys, position), places))
                blocks.append(field.codes_by_fold(ordered))
            else:
                keys, ids = field.entries()
                self.entries.append((entry(keys, position), ids))
        self._codes = tf.constant(np.concatenate(blocks).ravel())

    def find(self, table: Any, rows: tf.Tensor, keys: tf.Tensor, positions: Any) -> tf.Tensor:
        """Returns the codes of a `(batch, fields)` tensor of keys. `rows` has each row's hash."""
        is_counted = (table.lookup(entry(rows, _ROWS)) == 1) | (rows > self._last_known)
        folds = tf.where(is_counted, fold_of(rows), FOLDS)[:, None]
        places = tf.cast(table.lookup(entry(keys, positions)), tf.int64) * (FOLDS + 1) + folds
        codes = tf.cast(tf.gather(self._codes, places), tf.int32)
        return codes + tf.where(is_counted, FLAG, -FLAG)[:, None]

"""The entries that fields of several columns add to the encoder's lookup table.

An entry is a field's position, a key, and either a fold or `_ANY_ROW`. It is a negative number, so
that it cannot be a token's fingerprint.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fwfm_keras.data.limits import MAX_FIELDS
from fwfm_keras.fields.base import FIRST_ID, UNSEEN, Fitted
from fwfm_keras.fields.folds import FOLDS, CountedRows, fold_of
from fwfm_keras.fields.joint import KEY_BITS
from fwfm_keras.fields.kinds.target_stats import FittedTargetStats

_ANY_ROW = FOLDS
# The hashes of the counted rows are kept as the keys of one more field.
_ROWS = MAX_FIELDS


def entries(fields: Sequence[Fitted], counted: CountedRows | None) -> list[tuple[Any, Any]]:
    """Returns arrays of entries, each with an array of their values."""
    found = []
    for position, field in enumerate(fields):
        if field.field.is_joint:
            keys, ids = field.entries()
            found.append((_entry(position, keys, _ANY_ROW), ids))
        if counted and isinstance(field, FittedTargetStats):
            keys, folds, ids = field.fold_entries()
            # One is added, so that the out-of-vocabulary id differs from having no entry.
            found.append((_entry(position, keys, folds), ids + 1))
    if counted:
        found.append((_entry(_ROWS, counted.hashes, 0), np.full(len(counted.hashes), FIRST_ID)))
    return found


def find(table: Any, keys: tf.Tensor, positions: Any) -> tf.Tensor:
    """Returns the ids that new rows with these keys have."""
    return table.lookup(_entry(positions, keys, _ANY_ROW))


def find_cross_fitted(
    table: Any, counted: CountedRows, rows: tf.Tensor, keys: tf.Tensor, positions: Any
) -> tf.Tensor:
    """As `find`, but a counted row gets its fold's id. `rows` has the hash of each row."""
    is_counted = table.lookup(_entry(_ROWS, rows, 0)) != UNSEEN
    if counted.is_full:
        is_counted |= rows > counted.hashes[-1]
    folds = tf.where(is_counted, fold_of(rows), _ANY_ROW)[:, None]
    found = table.lookup(_entry(positions, keys, folds))
    # If a key has no rows in this row's fold, then this row's label is not in its counts.
    missed = tf.where(is_counted[:, None] & (found == UNSEEN))
    positions = tf.gather(tf.constant(positions, tf.int64), missed[:, 1])
    others = find(table, tf.gather_nd(keys, missed), positions)
    ids = found - tf.cast(is_counted, tf.int32)[:, None]
    return tf.tensor_scatter_nd_update(ids, missed, others)


def _entry(positions: Any, keys: Any, folds: Any) -> Any:
    return keys * -(FOLDS + 1) - (positions * 2**KEY_BITS * (FOLDS + 1) + folds + 1)

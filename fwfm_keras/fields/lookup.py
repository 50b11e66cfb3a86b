"""Looking tokens up in vocabularies, inside a graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from fwfm_keras.data.spellings import canonical
from fwfm_keras.data.tensors import to_tensor
from fwfm_keras.fields.base import MISSING, UNSEEN


def fingerprint(tokens: tf.Tensor) -> tf.Tensor:
    """Returns a 62-bit hash that is the same on every machine and in every TensorFlow version."""
    return tf.strings.to_hash_bucket_fast(tokens, 2**62)


class TokenTable(tf.Module):
    """Several vocabularies in one hash table. `aliases` has more texts for each, with their ids.

    A key is a token's fingerprint plus the position of its vocabulary, because comparing integers
    is several times as fast as building and comparing prefixed strings. `entries` has pairs
    of arrays: more keys, which are negative and distinct, and their values.
    """

    def __init__(
        self,
        vocabularies: Sequence[Sequence[str]],
        aliases: Sequence[Mapping[str, int]] = (),
        entries: Sequence[tuple[np.ndarray, np.ndarray]] = (),
    ) -> None:
        super().__init__()
        keys, ids = [], []
        for position, vocabulary in enumerate(vocabularies):
            others = aliases[position] if aliases else {}
            tokens = pa.array(["", *vocabulary, *others], pa.large_string())
            keys.append(fingerprint(to_tensor(tokens)) + position)
            ids.append(np.arange(MISSING, MISSING + 1 + len(vocabulary), dtype=np.int32))
            ids.append(np.fromiter(others.values(), np.int32))
        # Equal keys share the first one's id, so a token comes before another token's alias.
        distinct, places = tf.unique(tf.concat(keys, 0))
        first_ids = np.empty(len(distinct), np.int32)
        first_ids[places.numpy()[::-1]] = np.concatenate(ids)[::-1]
        all_keys, values = zip((distinct, first_ids), *entries, strict=True)
        content = np.concatenate(all_keys), np.concatenate(values, dtype=np.int32)
        self.table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(*content), default_value=UNSEEN
        )

    def __call__(self, tokens: tf.Tensor, positions: Any) -> tf.Tensor:
        return self.table.lookup(fingerprint(tokens) + positions)

    def in_any_spelling(self, tokens: tf.Tensor, positions: Any) -> tf.Tensor:
        """Looks up the canonical text of each token that is not found as it is written."""
        ids = self(tokens, positions)
        missed = tf.where(ids == UNSEEN)
        positions = tf.gather_nd(tf.broadcast_to(positions, tf.shape(tokens)), missed)
        found = self(canonical(tf.gather_nd(tokens, missed)), positions)
        return tf.tensor_scatter_nd_update(ids, missed, found)

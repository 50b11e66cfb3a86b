"""Why a model gave each row its score, by field name."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import ops

from fwfm_keras.analysis.rows import batches_of, pieces
from fwfm_keras.analysis.terms import TermModel, attention_model, term_model
from fwfm_keras.kernels import ON_TENSORFLOW, Tensor

if ON_TENSORFLOW:
    import tensorflow as tf

# A piece has about this many rows times columns, so that memory does not grow with the input.
_CELLS_AT_A_TIME = 2**20


def explain(model: keras.Model, inputs: Any) -> pd.DataFrame:
    """Each row's contributions, which add up to its logit.

    Args:
        model: a preset, or any functional model with one number for each row.
        inputs: encoded rows, or an iterable of batches of them.

    Returns:
        A row for each input row. The columns have the levels `term`, `field` and `other`, and are
        read as `["bias"]`, `["linear", "site"]`, `["pairs", "site", "ad"]` or `["deep"]`.
    """
    terms = term_model(model)
    labels = [
        (name, *fields, "", "")[:3] for name in terms.columns for fields in terms.columns[name]
    ]
    return _frame(terms, inputs, labels, ["term", "field", "other"])


def attention(model: keras.Model, inputs: Any) -> pd.DataFrame:
    """AFM's weight for each field pair, read as `["site", "ad"]`. A row's weights add up to 1."""
    terms = attention_model(model)
    (pairs,) = terms.columns.values()
    return _frame(terms, inputs, pairs, ["field", "other"])


def evaluate(terms: TermModel, inputs: Any) -> Iterator[np.ndarray]:
    """All the terms' columns side by side, for a piece of the rows at a time."""
    size = max(1, _CELLS_AT_A_TIME // max(sum(map(len, terms.columns.values())), 64))

    def joined(piece: Any) -> Tensor:
        return ops.concatenate(list(terms(piece).values()), axis=1)

    # A graph runs about twice as fast as plain calls, but tracing one is slower than a first piece.
    later = tf.function(joined, autograph=False, reduce_retracing=True) if ON_TENSORFLOW else joined
    every = (piece for batch in batches_of(inputs) for piece in pieces(batch, size))
    for number, piece in enumerate(every):
        yield ops.convert_to_numpy(later(piece) if number else joined(piece))


def _frame(terms: TermModel, inputs: Any, labels: list[Any], levels: list[str]) -> pd.DataFrame:
    values = np.concatenate([np.empty((0, len(labels)), np.float32), *evaluate(terms, inputs)])
    # With each level in order of appearance, pandas takes the columns as sorted and does not warn.
    codes, names = zip(
        *(pd.factorize(np.array(level)) for level in zip(*labels, strict=True)), strict=True
    )
    return pd.DataFrame(values, columns=pd.MultiIndex(names, codes, names=levels), copy=False)

"""Explains the score of each row by field and by field pair."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import ops

from fwfm_keras.analysis.choosing import head_of
from fwfm_keras.analysis.rows import batches_of, pieces
from fwfm_keras.analysis.terms import TermModel, attention_model, term_model
from fwfm_keras.kernels import ON_TENSORFLOW, Tensor

if ON_TENSORFLOW:
    import tensorflow as tf

# Rows times columns in one chunk. The limit keeps memory use independent of the input's size.
_CELLS_AT_A_TIME = 2**20


def explain(
    model: keras.Model,
    inputs: Any,
    *,
    reference: Any = None,
    centred: bool = True,
    label: str | None = None,
) -> pd.DataFrame:
    """Splits each row's logit into the contributions of the model's terms, fields and pairs.

    A field's column holds its whole effect against the average row, and a pair's column holds only
    what the two fields add together. A row's result does not depend on the other rows of `inputs`.

    Args:
        model: A preset, or any functional model that outputs one number for each row.
        inputs: Encoded rows, or an iterable of batches of them.
        reference: Encoded rows that define the average. The default is what the model remembers
            of its training rows. If it remembers none, all of a field's ids count equally.
        centred: Whether to move the fields' own effects out of the pairs. If False, the columns
            are the layers' own summands.
        label: The label to explain, if the model has several.

    Returns:
        A DataFrame with one row for each input row, which sums to that row's logit. The columns
        have the levels `term`, `field` and `other`. Select them as `["bias"]`,
        `["linear", "site"]`, `["pairs", "site", "ad"]` or `["deep"]`.

    Example:
        >>> model = fk.models.FM(fk.FieldLayout({"site": 9, "ad": 9}))
        >>> list(explain(model, np.array([[2, 5]])).columns)[1:]
        [('linear', 'site', ''), ('linear', 'ad', ''), ('pairs', 'site', 'ad')]
    """
    terms = term_model(model, reference=reference, centred=centred, label=label)
    labels = [
        (name, *fields, "", "")[:3] for name in terms.columns for fields in terms.columns[name]
    ]
    return _frame(terms, inputs, labels, ["term", "field", "other"])


def attention(model: keras.Model, inputs: Any, *, label: str | None = None) -> pd.DataFrame:
    """Computes the attention weight that an AFM gives to each field pair in each row.

    Args:
        model: A model with one `AFMInteraction`, or one `AttentionPooling` of `PairwiseProducts`.
        inputs: Encoded rows, or an iterable of batches of them.
        label: The label, if the model has several.

    Returns:
        A DataFrame with one row for each input row, which sums to 1. Select a pair's column as
        `["site", "ad"]`.

    Example:
        >>> model = fk.models.AFM(fk.FieldLayout({"site": 9, "ad": 9, "user": 9}))
        >>> weights = attention(model, np.array([[2, 5, 7]]))
        >>> list(weights.columns), round(float(weights.to_numpy().sum()), 3)
        ([('site', 'ad'), ('site', 'user'), ('ad', 'user')], 1.0)
    """
    terms = attention_model(head_of(model, label))
    (pairs,) = terms.columns.values()
    return _frame(terms, inputs, pairs, ["field", "other"])


def evaluate(terms: TermModel, inputs: Any) -> Iterator[np.ndarray]:
    """Yields the columns of all terms side by side, for one chunk of rows at a time."""
    cells = max(sum(map(len, terms.columns.values())), terms.slots, 64) * terms.copies
    size = max(1, _CELLS_AT_A_TIME // cells)

    def joined(piece: Any) -> Tensor:
        return ops.concatenate(list(terms(piece).values()), axis=1)

    # A graph is about twice as fast as eager calls, but tracing it costs more than one chunk.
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

"""Which field pairs a model relies on, as symmetric tables by field name."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd

from fwfm_keras.analysis.explanations import evaluate
from fwfm_keras.analysis.graph import field_names, output_of, upstream
from fwfm_keras.analysis.terms import Fields, term_model
from fwfm_keras.errors import InputError
from fwfm_keras.layers import FwFMInteraction


def pair_strength(model: keras.Model, inputs: Any) -> pd.DataFrame:
    """The mean size of each field pair's contribution to the logit (Pan et al. 2018, eq. 10).

    A mean over rows weighs each pair of values by its count, as the paper does. It works for FM,
    FFM, FwFM and any other model that `explain` splits by pair. The diagonal is NaN.

    Args:
        model: a trained model.
        inputs: encoded rows, or an iterable of batches of them. The paper takes the training rows.
    """
    terms = term_model(model, pairs_only=True)
    # Where two layers score one pair, the pair's contribution is their sum.
    places, pairs = pd.Series([p for part in terms.columns.values() for p in part]).factorize()
    totals, rows = np.zeros(len(pairs)), 0
    for values in evaluate(terms, inputs):
        if len(pairs) < len(places):
            values = pd.DataFrame(values.T).groupby(places).sum().to_numpy().T
        totals += np.abs(values).sum(axis=0)
        rows += len(values)
    if not rows:
        raise InputError("There are no rows to measure.")
    return _table(list(pairs), totals / rows)


def pair_weights(model: keras.Model) -> pd.DataFrame:
    """FwFM's weight `r` for each field pair. The diagonal is NaN.

    Doubling a field's vectors and halving its weights changes no score, so `pair_strength` is the
    better measure of importance.
    """
    found = [
        (layer, names)
        for layer, arguments in upstream(output_of(model))
        if isinstance(layer, FwFMInteraction) and (names := field_names(layer, arguments[0]))
    ]
    if len(found) != 1:
        raise InputError(
            "Pair weights need one FwFMInteraction on a FieldEmbedding. "
            f"The model {model.name!r} has {len(found)}."
        )
    ((layer, names),) = found
    weights = keras.ops.convert_to_numpy(layer.matrix()).astype(float)
    np.fill_diagonal(weights, np.nan)
    return pd.DataFrame(weights, list(names), list(names))


def ranked_pairs(table: pd.DataFrame) -> pd.Series:
    """A table's pairs, each once, the largest first."""
    first, second = np.triu_indices(len(table), 1)
    pairs = pd.MultiIndex.from_arrays(
        [table.index[first], table.index[second]], names=["field", "other"]
    )
    values = pd.Series(table[table.index].to_numpy()[first, second], pairs)
    return values.sort_values(ascending=False, kind="stable")


def correlations(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The Pearson correlation of each two tables, over the field pairs."""
    aligned = align(tables)
    return pd.DataFrame({name: ranked_pairs(table) for name, table in aligned.items()}).corr()


def align(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The tables with their fields in the first one's order."""
    if not tables:
        raise InputError("Give at least one table.")
    first, *_ = tables
    names = tables[first].index
    for title, table in tables.items():
        if not set(table.index) == set(table.columns) == set(names):
            raise InputError(f"{title!r} needs the fields of {first!r} as its rows and columns.")
    return {title: table.loc[names, names] for title, table in tables.items()}


def colour_scale(table: pd.DataFrame) -> tuple[float, float]:
    """The sizes that a heat map draws white and darkest. If a value is negative, white is 0."""
    values = ranked_pairs(table).dropna().to_numpy()
    darkest = np.abs(values).max(initial=0) or 1
    smallest = values.min(initial=darkest)
    return (smallest if 0 < smallest < darkest else 0), darkest


def _table(pairs: Sequence[Fields], values: np.ndarray) -> pd.DataFrame:
    places, names = pd.factorize(np.array(pairs, object).ravel())
    table = np.full((len(names), len(names)), np.nan)
    first, second = places.reshape(-1, 2).T
    table[first, second] = table[second, first] = values
    return pd.DataFrame(table, names, names)

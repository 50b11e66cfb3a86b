"""Measures which field pairs a model relies on, as symmetric tables indexed by field name."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import pandas as pd

from fwfm_keras.analysis.explanations import evaluate
from fwfm_keras.analysis.rows import sample, take
from fwfm_keras.analysis.terms import TermModel, structure_of, term_model
from fwfm_keras.errors import InputError
from fwfm_keras.layers import FwFMInteraction

# A mean over this many rows is within about 1% of the mean over all of them.
_SAMPLED_ROWS = 2**15


def pair_strength(model: keras.Model, inputs: Any) -> pd.DataFrame:
    """Computes the mean absolute amount that each field pair adds to its fields' own effects.

    That is the mean size of the pair's column in `explain`, with these rows as the reference. It
    works for any model that `explain` splits by field pair.

    Args:
        model: A trained model.
        inputs: Encoded rows that are typical of the data, or an iterable of batches of them. A
            seeded sample of at most 32,768 is used.

    Returns:
        A symmetric DataFrame indexed by field name. The diagonal is NaN.

    Example:
        >>> model = fk.models.FM(fk.FieldLayout({"site": 9, "ad": 9}))
        >>> strength = pair_strength(model, np.array([[2, 5], [3, 4]]))
        >>> bool(strength.loc["site", "ad"] == strength.loc["ad", "site"] > 0)
        True
    """
    rows = sample(inputs, _SAMPLED_ROWS)
    terms = term_model(model, pairs_only=True, reference=rows)
    return _mean_sizes(terms, take(rows, slice(_SAMPLED_ROWS // terms.copies)))


def interaction_strength(model: keras.Model, inputs: Any) -> pd.DataFrame:
    """Computes the learned interaction strength of Pan et al. (2018), which is their equation 10.

    It is the mean absolute value of a pair's summand in the model. That includes a part of each
    field's own effect, as the paper's mutual information does. A mean over rows weights each pair
    of values by its count, as the paper does.

    Args:
        model: A trained model that `explain` splits by field pair.
        inputs: Encoded rows, or an iterable of batches of them. The paper uses the training rows.

    Returns:
        A symmetric DataFrame indexed by field name. The diagonal is NaN.

    Example:
        >>> model = fk.models.FM(fk.FieldLayout({"site": 9, "ad": 9}))
        >>> bool(interaction_strength(model, np.array([[2, 5]])).loc["site", "ad"] > 0)
        True
    """
    return _mean_sizes(term_model(model, pairs_only=True, centred=False), inputs)


def _mean_sizes(terms: TermModel, inputs: Any) -> pd.DataFrame:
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
    ends, names = pd.factorize(np.array(list(pairs), object).ravel())
    table = np.full((len(names), len(names)), np.nan)
    first, second = ends.reshape(-1, 2).T
    table[first, second] = table[second, first] = totals / rows
    return pd.DataFrame(table, names, names)


def pair_weights(model: keras.Model) -> pd.DataFrame:
    """Returns the weight `r` that an FwFM has learned for each field pair.

    Doubling a field's embeddings and halving its pair weights changes no score, so `pair_strength`
    is the better measure of importance.

    Args:
        model: A model with exactly one `FwFMInteraction` on a `FieldEmbedding`.

    Returns:
        A symmetric DataFrame indexed by field name. The diagonal is NaN.

    Example:
        >>> pair_weights(fk.models.FwFM(fk.FieldLayout({"site": 9, "ad": 9})))
              site   ad
        site   NaN  1.0
        ad     1.0  NaN
    """
    calls = structure_of(model).calls
    found = [call for call in calls if isinstance(call.layer, FwFMInteraction) and call.fields]
    if len(found) != 1:
        raise InputError(
            "Pair weights need one FwFMInteraction on a FieldEmbedding. "
            f"The model {model.name!r} has {len(found)}."
        )
    weights = keras.ops.convert_to_numpy(found[0].layer.matrix()).astype(float)
    np.fill_diagonal(weights, np.nan)
    return pd.DataFrame(weights, pd.Index(found[0].fields), pd.Index(found[0].fields))


def ranked_pairs(table: pd.DataFrame) -> pd.Series:
    """Lists each field pair of a table once, from the largest value to the smallest.

    Args:
        table: A symmetric DataFrame indexed by field name, such as `pair_strength` returns.

    Returns:
        A Series whose index has the levels `field` and `other`.

    Example:
        >>> table = pd.DataFrame([[0, 1, 5], [1, 0, 2], [5, 2, 0]], list("abc"), list("abc"))
        >>> ranked_pairs(table).to_dict()
        {('a', 'c'): 5, ('b', 'c'): 2, ('a', 'b'): 1}
    """
    first, second = np.triu_indices(len(table), 1)
    pairs = pd.MultiIndex.from_arrays(
        [table.index[first], table.index[second]], names=["field", "other"]
    )
    values = pd.Series(table[table.index].to_numpy()[first, second], pairs)
    return values.sort_values(ascending=False, kind="stable")


def correlations(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Computes the Pearson correlation between field-pair tables, over their pairs.

    Args:
        tables: Symmetric DataFrames by title. They must have the same fields, in any order.

    Returns:
        A DataFrame with one row and one column for each title.

    Example:
        >>> table = pd.DataFrame([[0, 1, 5], [1, 0, 2], [5, 2, 0]], list("abc"), list("abc"))
        >>> correlations({"plus": table, "minus": -table}).round(2)
               plus  minus
        plus    1.0   -1.0
        minus  -1.0    1.0
    """
    aligned = align(tables)
    return pd.DataFrame({name: ranked_pairs(table) for name, table in aligned.items()}).corr()


def align(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Returns the tables with their fields in the order of the first table."""
    if not tables:
        raise InputError("Give at least one table.")
    first, *_ = tables
    names = tables[first].index
    for title, table in tables.items():
        if not set(table.index) == set(table.columns) == set(names):
            raise InputError(f"{title!r} needs the fields of {first!r} as its rows and columns.")
    return {title: table.loc[names, names] for title, table in tables.items()}

"""Measures which field pairs a model relies on, as symmetric tables indexed by field name."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd

from fwfm_keras.analysis.choosing import head_of
from fwfm_keras.analysis.explanations import evaluate
from fwfm_keras.analysis.rows import sample, take
from fwfm_keras.analysis.terms import TermModel, term_model
from fwfm_keras.errors import InputError
from fwfm_keras.kernels.private import nested_layers
from fwfm_keras.layers import FwFMInteraction
from fwfm_keras.models.reference import layout_of
from fwfm_keras.models.structure import read

# A mean over this many rows is within about 1% of the mean over all of them.
_SAMPLED_ROWS = 2**15


def pair_strength(model: keras.Model, inputs: Any, *, label: str | None = None) -> pd.DataFrame:
    """Computes the mean absolute amount that each field pair adds to its fields' own effects.

    That is the mean size of the pair's column in `explain`, with these rows as the reference. It
    works for any model that `explain` splits by field pair.

    Args:
        model: A trained model.
        inputs: Encoded rows that are typical of the data, or an iterable of batches of them. A
            seeded sample of at most 32,768 is used.
        label: Which label of a model that has several.

    Returns:
        A symmetric DataFrame indexed by field name. The diagonal is NaN.

    Example:
        >>> model = fk.models.FM(fk.FieldLayout({"site": 9, "ad": 9}))
        >>> strength = pair_strength(model, np.array([[2, 5], [3, 4]]))
        >>> bool(strength.loc["site", "ad"] == strength.loc["ad", "site"] > 0)
        True
    """
    rows = sample(inputs, _SAMPLED_ROWS)
    terms = term_model(model, pairs_only=True, reference=rows, label=label)
    return _mean_sizes(terms, take(rows, slice(_SAMPLED_ROWS // terms.copies)))


def interaction_strength(
    model: keras.Model, inputs: Any, *, label: str | None = None
) -> pd.DataFrame:
    """Computes the learned interaction strength of Pan et al. (2018), which is their equation 10.

    It is the mean absolute value of a pair's summand in the model. That includes a part of each
    field's own effect, as the paper's mutual information does. A mean over rows weights each pair
    of values by its count, as the paper does.

    Args:
        model: A trained model that `explain` splits by field pair.
        inputs: Encoded rows, or an iterable of batches of them. The paper uses the training rows.
        label: Which label of a model that has several.

    Returns:
        A symmetric DataFrame indexed by field name. The diagonal is NaN.

    Example:
        >>> model = fk.models.FM(fk.FieldLayout({"site": 9, "ad": 9}))
        >>> bool(interaction_strength(model, np.array([[2, 5]])).loc["site", "ad"] > 0)
        True
    """
    return _mean_sizes(term_model(model, pairs_only=True, centred=False, label=label), inputs)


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


def pair_weights(
    model: keras.Model, names: Sequence[str] | None = None, *, label: str | None = None
) -> pd.DataFrame:
    """Returns the weight `r` that an FwFM has learned for each field pair.

    Doubling a field's embeddings and halving its pair weights changes no score, so `pair_strength`
    is the better measure of importance.

    Args:
        model: Any Keras model with exactly one `FwFMInteraction`, or with one for each label.
        names: The fields' names, in order. By default they come from the layout or, with stock
            `Embedding`s, from the model's inputs. Where neither can be traced, as in a subclass of
            `keras.Model`, they are `field_0`, `field_1` and so on.
        label: Which label of a model that has several.

    Returns:
        A symmetric DataFrame indexed by field name. The diagonal is NaN, and bias fields are
        left out.

    Example:
        >>> pair_weights(fk.models.FwFM(fk.FieldLayout({"site": 9, "ad": 9})))
              site   ad
        site   NaN  1.0
        ad     1.0  NaN
    """
    layer, holder = _fwfm_layer(head_of(model, label))
    traced = next((call.fields for call in read(holder).calls if call.layer is layer), None)
    weights = keras.ops.convert_to_numpy(layer.matrix()).astype(float)
    np.fill_diagonal(weights, np.nan)
    if names is None:
        names = traced or [f"field_{place}" for place in range(len(weights))]
    if len(set(names)) != len(names) or len(names) != len(weights):
        raise InputError(f"`names` needs {len(weights)} different names, not {list(names)}.")
    table = pd.DataFrame(weights, pd.Index(list(names)), pd.Index(list(names)))
    layout = layout_of(holder)
    is_kept = ~np.isin(traced or table.index, layout.bias if layout else ())
    return table.loc[is_kept, is_kept]


def _fwfm_layer(model: keras.Model) -> tuple[FwFMInteraction, keras.Model]:
    """The model's one FwFM layer, and the model that holds it, which may be an inner one."""
    found = [layer for layer in nested_layers(model) if isinstance(layer, FwFMInteraction)]
    if len(found) != 1:
        raise InputError(
            f"Pair weights need one FwFMInteraction. The model {model.name!r} has {len(found)}."
        )
    if not found[0].built:
        raise InputError(f"The model {model.name!r} has no weights yet. Train it first.")
    models = (each for each in nested_layers(model) if isinstance(each, keras.Model))
    return found[0], next((each for each in models if found[0] in each.layers), model)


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

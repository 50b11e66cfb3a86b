"""Presets with a deep network."""

from collections.abc import Sequence

import keras

from fwfm_keras import layers
from fwfm_keras.layers.base import FACTORIZED_RATE
from fwfm_keras.layout import FieldLayout
from fwfm_keras.models.assembly import Linear, embed, linear_term, sum_of_terms
from fwfm_keras.models.presets import preset

HIDDEN_UNITS = (400, 400, 400)


@preset(learning_rate=FACTORIZED_RATE)
def NFM(
    layout: FieldLayout,
    embedding_dim: int = 16,
    *,
    hidden_units: Sequence[int] = HIDDEN_UNITS,
    dropout: float = 0.0,
    batch_norm: bool = False,
    task: str = "binary",
) -> keras.Model:
    """Builds a neural FM: LR plus an MLP on the sum of the pairwise products.

    Args:
        layout: the fields' names and sizes.
        embedding_dim: the embedding dimension.
        hidden_units: the size of each hidden layer.
        dropout: the dropout rate.
        batch_norm: whether the hidden layers have batch normalisation.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.NFM(layout, 8, hidden_units=[32]).output_shape
        (None, 1)

    Reference:
        He and Chua, "Neural Factorization Machines for Sparse Predictive Analytics", 2017.
    """
    inputs, vectors = embed(layout, embedding_dim)
    deep = layers.MLP(hidden_units, dropout, batch_norm, name="deep")(
        layers.BiInteraction()(vectors)
    )
    return sum_of_terms(inputs, [linear_term(layout, inputs), deep], task, "NFM")


@preset()
def WideDeep(
    layout: FieldLayout,
    embedding_dim: int = 16,
    *,
    hidden_units: Sequence[int] = HIDDEN_UNITS,
    dropout: float = 0.0,
    batch_norm: bool = False,
    task: str = "binary",
) -> keras.Model:
    """Builds a Wide & Deep model: LR plus an MLP on all the fields' vectors.

    Args:
        layout: the fields' names and sizes.
        embedding_dim: the embedding dimension.
        hidden_units: the size of each hidden layer.
        dropout: the dropout rate.
        batch_norm: whether the hidden layers have batch normalisation.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.WideDeep(layout, 8, hidden_units=[32]).output_shape
        (None, 1)
    """
    inputs, vectors = embed(layout, embedding_dim)
    deep = layers.MLP(hidden_units, dropout, batch_norm, name="deep")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), deep], task, "WideDeep")


@preset()
def DeepCrossing(
    layout: FieldLayout,
    embedding_dim: int = 16,
    *,
    hidden_units: Sequence[int] = HIDDEN_UNITS,
    dropout: float = 0.0,
    task: str = "binary",
) -> keras.Model:
    """Builds a Deep Crossing model: residual units on all the fields' vectors.

    Args:
        layout: the fields' names and sizes.
        embedding_dim: the embedding dimension.
        hidden_units: the size of each hidden layer.
        dropout: the dropout rate.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.DeepCrossing(layout, 8, hidden_units=[32]).output_shape
        (None, 1)

    Reference:
        Shan et al., "Deep Crossing", 2016.
    """
    inputs, vectors = embed(layout, embedding_dim)
    hidden = keras.layers.Flatten()(vectors)
    for units in hidden_units:
        hidden = layers.ResidualUnit(units, dropout)(hidden)
    return sum_of_terms(inputs, [keras.layers.Dense(1, name="deep")(hidden)], task, "DeepCrossing")


@preset()
def DeepFM(
    layout: FieldLayout,
    embedding_dim: int = 16,
    *,
    hidden_units: Sequence[int] = HIDDEN_UNITS,
    dropout: float = 0.0,
    batch_norm: bool = False,
    task: str = "binary",
) -> keras.Model:
    """Builds a DeepFM: FM plus an MLP on the same vectors.

    Args:
        layout: the fields' names and sizes.
        embedding_dim: the embedding dimension.
        hidden_units: the size of each hidden layer.
        dropout: the dropout rate.
        batch_norm: whether the hidden layers have batch normalisation.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.DeepFM(layout, 8, hidden_units=[32]).output_shape
        (None, 1)
    """
    inputs, vectors = embed(layout, embedding_dim)
    pairs = layers.FMInteraction(name="pairs")(vectors)
    deep = layers.MLP(hidden_units, dropout, batch_norm, name="deep")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), pairs, deep], task, "DeepFM")


@preset()
def DeepFwFM(
    layout: FieldLayout,
    embedding_dim: int = 16,
    *,
    linear: Linear = "FiLV",
    hidden_units: Sequence[int] = HIDDEN_UNITS,
    dropout: float = 0.0,
    batch_norm: bool = False,
    task: str = "binary",
) -> keras.Model:
    """Builds a DeepFwFM: FwFM plus an MLP on the same vectors.

    Args:
        layout: the fields' names and sizes.
        embedding_dim: the embedding dimension.
        linear: the linear term: "LW", "FeLV" or "FiLV", as in the FwFM paper.
        hidden_units: the size of each hidden layer.
        dropout: the dropout rate.
        batch_norm: whether the hidden layers have batch normalisation.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.DeepFwFM(layout, 8, hidden_units=[32]).output_shape
        (None, 1)

    Reference:
        Deng et al., "DeepLight: Deep Lightweight Feature Interactions for Accelerating CTR
        Predictions in Ad Serving", 2021.
    """
    inputs, vectors = embed(layout, embedding_dim)
    pairs = layers.FwFMInteraction(name="pairs")(vectors)
    deep = layers.MLP(hidden_units, dropout, batch_norm, name="deep")(vectors)
    terms = [linear_term(layout, inputs, vectors, linear), pairs, deep]
    return sum_of_terms(inputs, terms, task, "DeepFwFM")


@preset()
def xDeepFM(
    layout: FieldLayout,
    embedding_dim: int = 16,
    *,
    cin_units: Sequence[int] = (32, 32),
    hidden_units: Sequence[int] = HIDDEN_UNITS,
    dropout: float = 0.0,
    batch_norm: bool = False,
    task: str = "binary",
) -> keras.Model:
    """Builds an xDeepFM: LR plus a compressed interaction network (CIN) and an MLP.

    Args:
        layout: the fields' names and sizes.
        embedding_dim: the embedding dimension.
        cin_units: how many feature maps each layer of the CIN has.
        hidden_units: the size of each hidden layer.
        dropout: the dropout rate.
        batch_norm: whether the hidden layers have batch normalisation.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.xDeepFM(layout, 8, hidden_units=[32]).output_shape
        (None, 1)

    Reference:
        Lian et al., "xDeepFM", 2018.
    """
    inputs, vectors = embed(layout, embedding_dim)
    cin = layers.CompressedInteraction(cin_units, name="cin")(vectors)
    deep = layers.MLP(hidden_units, dropout, batch_norm, name="deep")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), cin, deep], task, "xDeepFM")

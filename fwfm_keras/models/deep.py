"""Presets with a deep network."""

from collections.abc import Sequence

import keras

from fwfm_keras import layers
from fwfm_keras.layout import FieldLayout
from fwfm_keras.models.assembly import Linear, embed, linear_term, sum_of_terms

HIDDEN_UNITS = (400, 400, 400)


def NFM(
    layout: FieldLayout,
    embedding_dim: int = 16,
    *,
    hidden_units: Sequence[int] = HIDDEN_UNITS,
    dropout: float = 0.0,
    batch_norm: bool = False,
    task: str = "binary",
) -> keras.Model:
    """Neural FM: LR plus an MLP on the sum of the pairwise products."""
    inputs, vectors = embed(layout, embedding_dim)
    deep = layers.MLP(hidden_units, dropout, batch_norm, name="deep")(
        layers.BiInteraction()(vectors)
    )
    return sum_of_terms(inputs, [linear_term(layout, inputs), deep], task, "NFM")


def WideDeep(
    layout: FieldLayout,
    embedding_dim: int = 16,
    *,
    hidden_units: Sequence[int] = HIDDEN_UNITS,
    dropout: float = 0.0,
    batch_norm: bool = False,
    task: str = "binary",
) -> keras.Model:
    """Wide & Deep: LR plus an MLP on all the fields' vectors."""
    inputs, vectors = embed(layout, embedding_dim)
    deep = layers.MLP(hidden_units, dropout, batch_norm, name="deep")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), deep], task, "WideDeep")


def DeepCrossing(
    layout: FieldLayout,
    embedding_dim: int = 16,
    *,
    hidden_units: Sequence[int] = HIDDEN_UNITS,
    dropout: float = 0.0,
    task: str = "binary",
) -> keras.Model:
    """Deep Crossing: residual units on all the fields' vectors."""
    inputs, vectors = embed(layout, embedding_dim)
    hidden = keras.layers.Flatten()(vectors)
    for units in hidden_units:
        hidden = layers.ResidualUnit(units, dropout)(hidden)
    return sum_of_terms(inputs, [keras.layers.Dense(1, name="deep")(hidden)], task, "DeepCrossing")


def DeepFM(
    layout: FieldLayout,
    embedding_dim: int = 16,
    *,
    hidden_units: Sequence[int] = HIDDEN_UNITS,
    dropout: float = 0.0,
    batch_norm: bool = False,
    task: str = "binary",
) -> keras.Model:
    """FM plus an MLP on the same vectors."""
    inputs, vectors = embed(layout, embedding_dim)
    pairs = layers.FMInteraction(name="pairs")(vectors)
    deep = layers.MLP(hidden_units, dropout, batch_norm, name="deep")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), pairs, deep], task, "DeepFM")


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
    """FwFM plus an MLP on the same vectors."""
    inputs, vectors = embed(layout, embedding_dim)
    pairs = layers.FwFMInteraction(name="pairs")(vectors)
    deep = layers.MLP(hidden_units, dropout, batch_norm, name="deep")(vectors)
    terms = [linear_term(layout, inputs, vectors, linear), pairs, deep]
    return sum_of_terms(inputs, terms, task, "DeepFwFM")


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
    """LR plus a compressed interaction network and an MLP on the same vectors."""
    inputs, vectors = embed(layout, embedding_dim)
    cin = layers.CompressedInteraction(cin_units, name="cin")(vectors)
    deep = layers.MLP(hidden_units, dropout, batch_norm, name="deep")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), cin, deep], task, "xDeepFM")

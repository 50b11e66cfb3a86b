"""Presets without a deep network."""

import keras

from fwfm_keras import layers
from fwfm_keras.errors import InputError
from fwfm_keras.layers.fmfm import Form
from fwfm_keras.layout import FieldLayout
from fwfm_keras.models.assembly import Linear, embed, linear_term, sum_of_terms


def LR(layout: FieldLayout, *, task: str = "binary") -> keras.Model:
    """Logistic, or linear, regression on one-hot fields."""
    inputs = layout.inputs()
    return sum_of_terms(inputs, [linear_term(layout, inputs)], task, "LR")


def Poly2(layout: FieldLayout, buckets: int = 2**22, *, task: str = "binary") -> keras.Model:
    """LR with a weight for each pair of ids, hashed into `buckets`."""
    inputs = layout.inputs()
    pairs = layers.Poly2Interaction(layout, buckets, name="pairs")(inputs)
    return sum_of_terms(inputs, [linear_term(layout, inputs), pairs], task, "Poly2")


def FM(layout: FieldLayout, embedding_dim: int = 16, *, task: str = "binary") -> keras.Model:
    """Factorization machine: LR plus the dot product of each pair of fields' vectors."""
    inputs, vectors = embed(layout, embedding_dim)
    pairs = layers.FMInteraction(name="pairs")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), pairs], task, "FM")


def HOFM(
    layout: FieldLayout, embedding_dim: int = 16, *, order: int = 3, task: str = "binary"
) -> keras.Model:
    """Higher-order FM: FM plus a table and a term for each order from 3 to `order`."""
    if order < 2:
        raise InputError(f"`order` must be at least 2, not {order!r}.")
    inputs, vectors = embed(layout, embedding_dim)
    terms = [linear_term(layout, inputs), layers.FMInteraction(name="pairs")(vectors)]
    for size in range(3, order + 1):
        table = layers.FieldEmbedding(layout, embedding_dim, stddev=0.03, name=f"embedding_{size}")
        terms.append(layers.AnovaInteraction(size, name=f"order_{size}")(table(inputs)))
    return sum_of_terms(inputs, terms, task, "HOFM")


def FFM(layout: FieldLayout, embedding_dim: int = 4, *, task: str = "binary") -> keras.Model:
    """Field-aware FM: each id has a separate vector for each other field."""
    inputs, vectors = embed(layout, max(layout.num_fields - 1, 1) * embedding_dim)
    pairs = layers.FFMInteraction(name="pairs")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), pairs], task, "FFM")


def FwFM(
    layout: FieldLayout, embedding_dim: int = 16, *, linear: Linear = "LW", task: str = "binary"
) -> keras.Model:
    """Field-weighted FM: FM with a trained weight for each pair of fields."""
    inputs, vectors = embed(layout, embedding_dim)
    pairs = layers.FwFMInteraction(name="pairs")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs, vectors, linear), pairs], task, "FwFM")


def FmFM(
    layout: FieldLayout, embedding_dim: int = 16, *, form: Form = "matrix", task: str = "binary"
) -> keras.Model:
    """Field-matrixed FM: FM with a trained matrix, or its diagonal, for each pair of fields."""
    inputs, vectors = embed(layout, embedding_dim)
    pairs = layers.FmFMInteraction(form, name="pairs")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), pairs], task, "FmFM")


def AFM(
    layout: FieldLayout,
    embedding_dim: int = 16,
    *,
    attention_dim: int = 16,
    dropout: float = 0.0,
    attention_l2: float = 0.0,
    task: str = "binary",
) -> keras.Model:
    """Attentional FM: FM whose pairs are weighed, row by row, by an attention network."""
    inputs, vectors = embed(layout, embedding_dim)
    pairs = layers.AFMInteraction(attention_dim, dropout, attention_l2, name="pairs")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), pairs], task, "AFM")

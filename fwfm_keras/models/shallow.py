"""Presets without a deep network."""

import keras

from fwfm_keras import layers
from fwfm_keras.errors import InputError
from fwfm_keras.layers.fmfm import Form
from fwfm_keras.layout import FieldLayout
from fwfm_keras.models.assembly import Linear, embed, linear_term, sum_of_terms
from fwfm_keras.models.presets import preset


@preset()
def LR(layout: FieldLayout, *, task: str = "binary") -> keras.Model:
    """Builds a logistic or linear regression on one-hot fields.

    Args:
        layout: the fields' names and sizes.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.LR(layout).output_shape
        (None, 1)
    """
    inputs = layout.inputs()
    return sum_of_terms(inputs, [linear_term(layout, inputs)], task, "LR")


@preset()
def Poly2(layout: FieldLayout, buckets: int = 2**22, *, task: str = "binary") -> keras.Model:
    """Builds a degree-2 polynomial model: LR plus a weight for each hashed pair of ids.

    Args:
        layout: the fields' names and sizes.
        buckets: how many weights the pairs are hashed into.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.Poly2(layout, buckets=10_000).output_shape
        (None, 1)
    """
    inputs = layout.inputs()
    pairs = layers.Poly2Interaction(layout, buckets, name="pairs")(inputs)
    return sum_of_terms(inputs, [linear_term(layout, inputs), pairs], task, "Poly2")


@preset()
def FM(
    layout: FieldLayout,
    embedding_dim: int = 16,
    *,
    within_lists: bool = False,
    task: str = "binary",
) -> keras.Model:
    """Builds a factorization machine: LR plus the dot product of each two fields' vectors.

    Args:
        layout: the fields' names and sizes.
        embedding_dim: the embedding dimension.
        within_lists: whether the items of one list interact with each other too, as all the
            entries of a line do in libFM. One field is then enough.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.FM(layout, 8).output_shape
        (None, 1)

    Reference:
        Rendle, "Factorization Machines", 2010.
    """
    if within_lists:
        inputs = layout.inputs()
        pairs = layers.EntryInteraction(layout, embedding_dim, name="pairs")(inputs)
    else:
        inputs, vectors = embed(layout, embedding_dim)
        pairs = layers.FMInteraction(name="pairs")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), pairs], task, "FM")


@preset()
def HOFM(
    layout: FieldLayout, embedding_dim: int = 16, *, order: int = 3, task: str = "binary"
) -> keras.Model:
    """Builds a higher-order FM, which has an embedding table and a term for each order.

    Args:
        layout: the fields' names and sizes.
        embedding_dim: the embedding dimension.
        order: the highest order of interaction.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.HOFM(layout, 8).output_shape
        (None, 1)

    Reference:
        Blondel et al., "Higher-Order Factorization Machines", 2016.
    """
    if order < 2:
        raise InputError(f"`order` must be at least 2, not {order!r}.")
    inputs, vectors = embed(layout, embedding_dim)
    terms = [linear_term(layout, inputs), layers.FMInteraction(name="pairs")(vectors)]
    for size in range(3, order + 1):
        table = layers.FieldEmbedding(layout, embedding_dim, stddev=0.03, name=f"embedding_{size}")
        terms.append(layers.AnovaInteraction(size, name=f"order_{size}")(table(inputs)))
    return sum_of_terms(inputs, terms, task, "HOFM")


@preset()
def FFM(layout: FieldLayout, embedding_dim: int = 4, *, task: str = "binary") -> keras.Model:
    """Builds a field-aware FM, in which each id has a separate vector for each other field.

    Args:
        layout: the fields' names and sizes.
        embedding_dim: the embedding dimension.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.FFM(layout, 8).output_shape
        (None, 1)

    Reference:
        Juan et al., "Field-aware Factorization Machines for CTR Prediction", 2016.
    """
    inputs, vectors = embed(layout, max(layout.num_fields - 1, 1) * embedding_dim)
    pairs = layers.FFMInteraction(layout.owners, name="pairs")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), pairs], task, "FFM")


@preset()
def FwFM(
    layout: FieldLayout, embedding_dim: int = 16, *, linear: Linear = "LW", task: str = "binary"
) -> keras.Model:
    """Builds a field-weighted FM, which has a trained weight for each pair of fields.

    Args:
        layout: the fields' names and sizes.
        embedding_dim: the embedding dimension.
        linear: the linear term: "LW", "FeLV" or "FiLV", as in the FwFM paper.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.FwFM(layout, 8).output_shape
        (None, 1)

    Reference:
        Pan et al., "Field-weighted Factorization Machines for Click-Through Rate Prediction in
        Display Advertising", 2018.
    """
    # From a smaller start, an L2 penalty can wipe the vectors out before the pair weights learn.
    inputs, vectors = embed(layout, embedding_dim, stddev=0.05)
    pairs = layers.FwFMInteraction(name="pairs")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs, vectors, linear), pairs], task, "FwFM")


@preset()
def FmFM(
    layout: FieldLayout, embedding_dim: int = 16, *, form: Form = "matrix", task: str = "binary"
) -> keras.Model:
    """Builds a field-matrixed FM, which has a trained matrix for each pair of fields.

    Args:
        layout: the fields' names and sizes.
        embedding_dim: the embedding dimension.
        form: "matrix", or "vector" for diagonal matrices.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.FmFM(layout, 8).output_shape
        (None, 1)

    Reference:
        Sun et al., "FM²: Field-matrixed Factorization Machines for Recommender Systems", 2021.
    """
    inputs, vectors = embed(layout, embedding_dim)
    pairs = layers.FmFMInteraction(form, name="pairs")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), pairs], task, "FmFM")


@preset()
def AFM(
    layout: FieldLayout,
    embedding_dim: int = 16,
    *,
    attention_dim: int = 16,
    dropout: float = 0.0,
    attention_l2: float = 0.0,
    task: str = "binary",
) -> keras.Model:
    """Builds an attentional FM, in which an attention network weighs the pairs of each row.

    Args:
        layout: the fields' names and sizes.
        embedding_dim: the embedding dimension.
        attention_dim: the size of the attention network's hidden layer.
        dropout: the dropout rate.
        attention_l2: the L2 penalty on the attention network's matrix.
        task: "binary" or "regression".

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200, "hour": 24})
        >>> fk.models.AFM(layout, 8).output_shape
        (None, 1)

    Reference:
        Xiao et al., "Attentional Factorization Machines", 2017.
    """
    inputs, vectors = embed(layout, embedding_dim)
    pairs = layers.AFMInteraction(attention_dim, dropout, attention_l2, name="pairs")(vectors)
    return sum_of_terms(inputs, [linear_term(layout, inputs), pairs], task, "AFM")

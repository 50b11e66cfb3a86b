"""Starts one model from another's tables."""

import keras

from fwfm_keras.errors import InputError
from fwfm_keras.kernels.private import nested_layers
from fwfm_keras.layers import FieldEmbedding, Poly2Interaction


def tables(model: keras.Model) -> list[FieldEmbedding]:
    """The model's tables that have a row for each id, nested ones included."""
    layers = nested_layers(model)
    hashed = [layer.table for layer in layers if isinstance(layer, Poly2Interaction)]
    return [layer for layer in layers if isinstance(layer, FieldEmbedding) and layer not in hashed]


def copy_embeddings(model: keras.Model, source: keras.Model) -> None:
    """Copies each of the source's embedding tables into the model's table of the same shape.

    Between presets of one embedding dimension, that copies the vectors and the linear weights.

    Args:
        model: the model to change.
        source: a trained model on the same layout.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "user": 50})
        >>> fk.models.copy_embeddings(fk.models.AFM(layout, 16), source=fk.models.FM(layout, 16))
    """
    # Tables that share a name pair up first, so that FeLV's second vectors stay apart.
    targets, unused = tables(model), tables(source)
    pairs = []
    for same_name in (True, False):
        for target in list(targets):
            for table in unused:
                alike = (table.layout, table.embedding_dim) == (target.layout, target.embedding_dim)
                if alike and (table.name == target.name or not same_name):
                    pairs.append((target, table))
                    targets.remove(target)
                    unused.remove(table)
                    break
    if not pairs or (targets and unused and all(t.embedding_dim == 1 for t, _ in pairs)):
        widths = [[table.embedding_dim for table in tables(each)] for each in (model, source)]
        raise InputError(
            f"{model.name} has the embedding dimensions {widths[0]} and {source.name} {widths[1]}. "
            "Build both on one layout, with one `embedding_dim`."
        )
    if changed := pairs[0][0].layout.changed_fields(pairs[0][1].layout):
        raise InputError(
            f"The ids of {changed} stand for other values in {model.name} than in {source.name}. "
            "`fk.warm_start` carries weights from one encoder to another."
        )
    for target, table in pairs:
        target.set_weights(table.get_weights())  # with any attention on its lists

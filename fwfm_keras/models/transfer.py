"""Starts one model from another's tables."""

import keras

from fwfm_keras.errors import InputError
from fwfm_keras.layers import FieldEmbedding, Poly2Interaction


def tables(model: keras.Model) -> list[FieldEmbedding]:
    """The model's tables that have a row for each id, nested ones included."""
    layers = model._flatten_layers()
    hashed = [layer.table for layer in layers if isinstance(layer, Poly2Interaction)]
    return [layer for layer in layers if isinstance(layer, FieldEmbedding) and layer not in hashed]


def copy_embeddings(model: keras.Model, source: keras.Model) -> None:
    """Gives each of the model's tables the values of the source's table of the same shape.

    Between presets of one width, that copies the field vectors and the linear weights.

    Example:
        >>> layout = FieldLayout({"site": 1000, "user": 50})
        >>> copy_embeddings(AFM(layout, 16), source=FM(layout, 16))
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
            f"{model.name} has tables of the widths {widths[0]} and {source.name} of {widths[1]}. "
            "Build both on one layout, with one `embedding_dim`."
        )
    for target, table in pairs:
        target.embeddings.assign(table.embeddings)

"""The parts from which the presets are put together."""

import contextlib
from typing import Any, Literal

import keras

from fwfm_keras import layers, tasks
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.kernels.private import nested_layers
from fwfm_keras.layers.base import LayoutLayer
from fwfm_keras.layout import FieldLayout
from fwfm_keras.models.click_model import ClickModel
from fwfm_keras.models.graph import calls_behind

Linear = Literal["LW", "FeLV", "FiLV"]


def embed(layout: FieldLayout, embedding_dim: int, **options: Any) -> tuple[Any, Tensor]:
    """New inputs for the layout, and the fields' vectors."""
    inputs = layout.inputs()
    table = layers.FieldEmbedding(layout, embedding_dim, name="embedding", **options)
    return inputs, table(inputs)


def linear_term(
    layout: FieldLayout, inputs: Any, vectors: Tensor = None, kind: Linear = "LW"
) -> Tensor:
    match kind:
        case "LW":
            return layers.LinearLW(layout, name="linear")(inputs)
        case "FeLV":
            return layers.LinearFeLV(layout, name="linear")([inputs, vectors])
        case "FiLV":
            return layers.LinearFiLV(name="linear")(vectors)
    raise InputError(f"`linear` must be 'LW', 'FeLV' or 'FiLV', not {kind!r}.")


def sum_of_terms(
    inputs: Any, terms: list[Tensor], task: str = "binary", name: str = "model"
) -> keras.Model:
    """Builds the model whose logit is a bias plus the given terms.

    If the terms' layout has bias fields, and no term reads them, it adds a `FieldBias` too.

    Args:
        inputs: the model's inputs: `layout.inputs()`, or a list or dict that also has others.
        terms: tensors of shape `(batch, 1)`. Explanations use their layers' names.
        task: "binary" or "regression".
        name: the model's name.

    Returns:
        An uncompiled `ClickModel`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "user": 50})
        >>> inputs = layout.inputs()
        >>> vectors = fk.layers.FieldEmbedding(layout, 8)(inputs)
        >>> fk.models.sum_of_terms(inputs, [fk.layers.FwFMInteraction()(vectors)]).output_shape
        (None, 1)
    """
    # Probabilities need more digits than mixed precision has.
    activation = tasks.get(task).activation(name="prediction", dtype="float32")
    bias = layers.Bias(name="bias", dtype="float32")(inputs)
    terms = [bias, *terms, *_field_bias(inputs, terms)]
    logit = keras.layers.Add(name="logit", dtype="float32")(terms)
    return ClickModel(inputs, activation(logit), name=name)


def _field_bias(inputs: Any, terms: list[Tensor]) -> list[Tensor]:
    """The term of the bias fields, if the terms' layout has some and the terms lack it."""
    # Each layer that has bias fields, with what the graph gives to it or to the layer around it.
    readers = [
        (layer, layer.layout_inputs(arguments[0]) if layer is operation else arguments[0])
        for _, operation, arguments in calls_behind(terms)
        if isinstance(operation, keras.Layer)
        for layer in nested_layers(operation)
        if isinstance(layer, LayoutLayer) and layer.layout.bias
    ]
    if not readers or any(isinstance(layer, layers.FieldBias) for layer, _ in readers):
        return []
    for layer, ids in [*readers, (readers[0][0], inputs)]:
        with contextlib.suppress(InputError):
            return [layers.FieldBias(layer.layout, name="field_bias")(ids)]
    raise InputError(
        "Cannot tell which inputs hold the bias fields. Add `fk.layers.FieldBias(layout)(ids)` to "
        "the terms yourself."
    )

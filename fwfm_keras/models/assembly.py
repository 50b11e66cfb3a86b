"""The parts from which the presets are put together."""

from typing import Any, Literal

import keras

from fwfm_keras import layers
from fwfm_keras.errors import InputError
from fwfm_keras.fusion import Tensor
from fwfm_keras.layout import FieldLayout
from fwfm_keras.models.click_model import ClickModel

Task = Literal["binary", "regression"]
Linear = Literal["LW", "FeLV", "FiLV"]


def embed(layout: FieldLayout, embedding_dim: int) -> tuple[Any, Tensor]:
    """New inputs for the layout, and the fields' vectors."""
    inputs = layout.inputs()
    return inputs, layers.FieldEmbedding(layout, embedding_dim, name="embedding")(inputs)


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


def sum_of_terms(inputs: Any, terms: list[Tensor], task: Task, name: str) -> keras.Model:
    """The model whose logit is a bias plus the terms, each of shape `(batch, 1)`."""
    if task not in ("binary", "regression"):
        raise InputError(f"`task` must be 'binary' or 'regression', not {task!r}.")
    # Probabilities need more digits than mixed precision has.
    bias = layers.Bias(name="bias", dtype="float32")(inputs)
    logit = keras.layers.Add(name="logit", dtype="float32")([bias, *terms])
    if task == "binary":
        prediction = keras.layers.Activation("sigmoid", name="prediction", dtype="float32")
    else:
        prediction = layers.Scale(name="prediction", dtype="float32")
    return ClickModel(inputs, prediction(logit), name=name)

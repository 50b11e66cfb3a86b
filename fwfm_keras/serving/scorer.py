"""A model joined to its encoder: from raw columns to a score for each label."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.fields.slots import blank_slots
from fwfm_keras.models import heads
from fwfm_keras.serving.dense import DenseInputs

# The name of an only score that no configuration names.
UNNAMED = "prediction"

Tensors = Mapping[str, tf.Tensor]


class Scorer:
    """Scores rows as an export does.

    Attributes:
        labels: the names of the scores, with the primary label first.
        dense: the model's inputs beside the encoder's.
        columns: the raw columns that a score needs.
    """

    def __init__(
        self, model: keras.Model, encoder: FieldEncoder, labels: Sequence[str] = (UNNAMED,)
    ) -> None:
        self.model, self.encoder, self.labels = model, encoder.for_serving(), list(labels)
        self.dense = DenseInputs(model, encoder)
        self.columns = encoder.serving_columns | self.dense.columns

    def __call__(self, inputs: Any) -> dict[str, tf.Tensor]:
        """Returns each label's `(batch, 1)` scores, given the model's inputs."""
        scores = self.by_label(self.model(inputs, training=False))
        return {
            label: tf.reshape(tf.cast(own, tf.float32), [-1, 1]) for label, own in scores.items()
        }

    def inputs(self, raw: Tensors) -> Any:
        """Returns the model's inputs for the served score, given a tensor for each column."""
        return self.dense.join(self.without_bias(self.encoder.rules(raw)), raw)

    def without_bias(self, encoded: Any) -> Any:
        """Makes the bias fields blank, even one whose column another field needs."""
        layout = self.encoder.layout
        if not layout.bias:
            return encoded
        is_bias = np.isin(np.arange(layout.num_slots), layout.slots(*layout.bias))
        pairs = zip(blank_slots(self.encoder.fitted), tf.nest.flatten(encoded), strict=False)
        return tf.nest.pack_sequence_as(encoded, [tf.where(is_bias, *pair) for pair in pairs])

    def by_label(self, outputs: Any) -> dict[str, Any]:
        """Arranges what the model returned by label."""
        named = named_outputs(self.model, outputs)
        if len(named) == 1:
            return {self.labels[0]: named.popitem()[1]}
        return {label: named[label] for label in self.labels}

    def heads(self) -> dict[str, keras.Model]:
        """Returns the model of each label. A subclass with several outputs has none."""
        found = heads(self.model)
        return self.by_label(found) if len(found) == len(self.labels) else {}


def only_or_all(by_label: dict[str, Any]) -> Any:
    """Returns an only label's value itself, and the dict if there are several labels."""
    return by_label if len(by_label) > 1 else next(iter(by_label.values()))


def named_outputs(model: keras.Model, outputs: Any) -> dict[str, Any]:
    """Names what a model returned: a dict by its keys, and a list by the layers that end it."""
    if isinstance(outputs, Mapping):
        names, outputs = list(outputs), list(outputs.values())
    elif isinstance(outputs, list | tuple) and len(outputs) > 1:
        numbered = [f"output_{number}" for number in range(1, len(outputs) + 1)]
        names = getattr(model, "output_names", numbered)
    else:
        return {UNNAMED: outputs[0] if isinstance(outputs, list | tuple) else outputs}
    if len({name for name in names if name and isinstance(name, str)}) != len(outputs):
        raise InputError(
            f"Each of a model's outputs needs a name of its own, but they are {names}. "
            "Make them a dict: `keras.Model(inputs, {'click': ..., 'conversion': ...})`."
        )
    return dict(zip(names, outputs, strict=False))

"""The loss for a log that has lost some of its non-clicks."""

from typing import Any

import keras
from keras import ops

from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor

__all__ = ["DownsampledCrossentropy"]


def in_sample(probability: Tensor, keep_negatives: float) -> Tensor:
    """What the chance of a click becomes among rows that kept only that fraction of non-clicks."""
    return probability / (probability + (1 - probability) * keep_negatives)


@keras.saving.register_keras_serializable("fwfm_keras")
class DownsampledCrossentropy(keras.losses.Loss):
    """Computes the binary cross-entropy for training rows whose non-clicks were down-sampled.

    The loss multiplies the model's odds by `1 / keep_negatives`, to match the sample. The model
    itself learns the true click-through rate, so its scores need no correction later.

    Args:
        keep_negatives: the fraction of the non-clicks that the training rows kept.

    Example:
        >>> model = fk.models.FwFM(fk.FieldLayout({"site": 1000, "user": 50}))
        >>> model.compile(fk.optimizers.SparseAdagrad(), fk.losses.DownsampledCrossentropy(0.1))
    """

    def __init__(self, keep_negatives: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 < keep_negatives <= 1:
            raise InputError(f"`keep_negatives` must be in (0, 1], not {keep_negatives!r}.")
        self.keep_negatives = keep_negatives

    def call(self, labels: Tensor, scores: Tensor) -> Tensor:
        labels = ops.reshape(labels, ops.shape(scores))
        return keras.losses.binary_crossentropy(labels, in_sample(scores, self.keep_negatives))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "keep_negatives": self.keep_negatives}

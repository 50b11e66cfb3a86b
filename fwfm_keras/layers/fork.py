"""Hands the fields' vectors to several heads."""

from typing import Any

import keras

from fwfm_keras.kernels import Tensor
from fwfm_keras.kernels.sums import swap
from fwfm_keras.layers.base import register


@register
class Fork(keras.layers.Layer):
    """Returns its input, which is a list that repeats one `(batch, fields, dim)` tensor.

    The copies' gradients are then added with the field axis first, as the kernels give and take
    them. Adding them batch first would cost a real transpose for each copy, and one for the sum.
    """

    def call(self, copies: list[Tensor]) -> list[Tensor]:
        by_field = swap(copies[0])
        return [swap(by_field) for _ in copies]

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

"""The bias, and the three linear terms of Pan et al., "Field-weighted Factorization Machines"."""

from typing import Any

import keras
from keras import ops

from fwfm_keras import kernels
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import (
    FACTORIZED_RATE,
    LINEAR_RATE,
    LayoutLayer,
    Shape,
    Term,
    field_shape,
    register,
)
from fwfm_keras.layers.embedding import FieldEmbedding
from fwfm_keras.layers.stacking import OnFields


@register
class Bias(Term):
    """Gives one trained number for every row.

    Shapes:
        A model's inputs -> `(batch, 1)`.

    Example:
        >>> fk.layers.Bias()(keras.Input((3,))).shape
        (None, 1)
    """

    default_learning_rate = LINEAR_RATE

    def build(self, input_shape: Any) -> None:
        self.bias = self.add_weight((1,), "zeros", name="bias")

    def call(self, inputs: Any) -> Tensor:
        rows = keras.tree.flatten(inputs)[0]
        return ops.broadcast_to(self.bias, (ops.shape(rows)[0], 1))


@register
class LinearLW(LayoutLayer, Term):
    """Computes the linear term `Σ xᵢ wᵢ`, with one weight for each id.

    A field that shares another's embeddings still has linear weights of its own.

    Args:
        layout: the fields, or a plain dict or list of their sizes.

    Shapes:
        `layout.inputs()` -> `(batch, 1)`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "user": 50})
        >>> fk.layers.LinearLW(layout)(layout.inputs()).shape
        (None, 1)
    """

    default_learning_rate = LINEAR_RATE

    def build(self, input_shape: Any) -> None:
        layout = self.layout.unshared()
        self.table = FieldEmbedding(layout, 1, stddev=0, dtype=self.dtype_policy, name="table")
        self.table.build(input_shape)

    def field_terms(self, inputs: Any) -> Tensor:
        """Each field's contribution to the output, as `(batch, fields)`."""
        return ops.squeeze(self.table(inputs), axis=2)

    @kernels.fast_in_training
    def call(self, inputs: Any) -> Tensor:
        return kernels.sum_fields(self.table(inputs))


@register
class LinearFeLV(LayoutLayer, Term):
    """Computes the linear term `Σ xᵢ ⟨vᵢ, wᵢ⟩`, with a second vector `w` for each id.

    A list field multiplies its two pooled vectors, so that the term needs no second lookup of `v`.

    Args:
        layout: the fields.

    Shapes:
        `[layout.inputs(), (batch, fields, dim)]` -> `(batch, 1)`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "user": 50})
        >>> fk.layers.LinearFeLV(layout)([layout.inputs(), keras.Input((2, 16))]).shape
        (None, 1)
    """

    default_learning_rate = FACTORIZED_RATE

    def build(self, input_shape: Any) -> None:
        _, dim = field_shape(self, input_shape[1])
        layout = self.layout.unshared()
        self.table = FieldEmbedding(layout, dim, dtype=self.dtype_policy, name="table")
        self.table.build(input_shape[0])

    def layout_inputs(self, inputs: Any) -> Any:
        return inputs[0]

    def _second_vectors(self, inputs: Any) -> Tensor:
        if self.layout.has_values:  # The first vectors carry the values already.
            inputs = {"ids": inputs["ids"], "values": ops.abs(ops.sign(inputs["values"]))}
        return self.table(inputs)

    def field_terms(self, inputs: Any) -> Tensor:
        """Each field's contribution to the output, as `(batch, fields)`."""
        return ops.sum(ops.multiply(self._second_vectors(inputs[0]), inputs[1]), axis=2)

    @kernels.fast_in_training
    def call(self, inputs: Any) -> Tensor:
        vectors = ops.cast(inputs[1], self.compute_dtype)
        return kernels.inner_product(self._second_vectors(inputs[0]), vectors)


@register
class LinearFiLV(OnFields, Term):
    """Computes the linear term `Σ xᵢ ⟨vᵢ, w_F(i)⟩`, with one vector `w` for each field.

    Shapes:
        `(batch, fields, dim)` -> `(batch, 1)`.

    Example:
        >>> fk.layers.LinearFiLV()(keras.Input((2, 16))).shape
        (None, 1)
    """

    default_learning_rate = FACTORIZED_RATE

    def build(self, input_shape: Shape) -> None:
        self.field_vectors = self.add_weight(
            field_shape(self, input_shape), "glorot_uniform", name="field_vectors"
        )

    def field_terms(self, inputs: Tensor) -> Tensor:
        """Each field's contribution to the output, as `(batch, fields)`."""
        return ops.sum(inputs * self.field_vectors, axis=2)

    def call(self, inputs: Tensor) -> Tensor:
        weights = ops.reshape(self.field_vectors, (-1, 1))
        return ops.matmul(ops.reshape(inputs, (-1, weights.shape[0])), weights)

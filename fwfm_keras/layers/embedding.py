"""One table and one gather for all fields."""

from typing import Any

import keras
import numpy as np
from keras import ops

from fwfm_keras import kernels
from fwfm_keras.hardware import gpu
from fwfm_keras.hardware.memory import check_table_fits
from fwfm_keras.kernels import Tensor
from fwfm_keras.kernels.sums import swap
from fwfm_keras.layers.base import FACTORIZED_RATE, LayoutLayer, Shape, positive, register
from fwfm_keras.layers.list_attention import ListAttention
from fwfm_keras.layout import RESERVED_IDS, Fields


@register
class FieldEmbedding(LayoutLayer):
    """Looks up one vector for each field: the sum of its ids' embeddings, each times its value.

    All fields share one embedding table. A bias field's vector is zero. In a list that the layout
    pools by attention, a small network first weighs the items. It starts with equal weights.

    With a `FieldLayout`, a field's rows 0 and 1 are for out-of-vocabulary and missing values, and
    an id outside the field's range reads row 0. They start at zero and the other rows close to it,
    so a row that was never trained is neutral. With plain sizes, 0 and 1 are ordinary ids, and an
    id outside the range gives a zero vector.

    Args:
        layout: the fields, or a plain dict or list of their sizes.
        embedding_dim: the embedding dimension.
        stddev: the standard deviation of the initial values.

    Shapes:
        `layout.inputs()` -> `(batch, fields, embedding_dim)`. Without values, the input can also be
        a dict or list of each field's ids, as `(batch,)` or `(batch, 1)`.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "user": 50})
        >>> fk.layers.FieldEmbedding(layout, 16)(layout.inputs()).shape
        (None, 2, 16)
        >>> embed = fk.layers.FieldEmbedding({"site": 1000, "user": 50}, 16)
        >>> tuple(embed({"site": np.array([0, 7, 999]), "user": np.array([3, 1, 1])}).shape)
        (3, 2, 16)
    """

    default_learning_rate = FACTORIZED_RATE

    def __init__(
        self, layout: Fields, embedding_dim: int, stddev: float = 0.01, **kwargs: Any
    ) -> None:
        super().__init__(layout, **kwargs)
        self.embedding_dim = positive("embedding_dim", embedding_dim)
        self.stddev = stddev

    def build(self, input_shape: Any = None) -> None:
        shape = (self.layout.num_rows, self.embedding_dim)
        check_table_fits(*shape)
        # Without autocast=False, mixed precision would cast the whole table at every call.
        with gpu.explaining_memory():
            self.embeddings = self.add_weight(
                shape, self._starting_values, name="embeddings", autocast=False
            )
        if self.layout.attended:
            self.attentions = [
                ListAttention(dtype=self.dtype_policy, name=f"attention_{place}")
                for place in range(len(self.layout.attended))
            ]
            for attention in self.attentions:
                attention.build((None, None, self.embedding_dim))

    def _starting_values(self, shape: Shape, dtype: str) -> Tensor:
        if not self.stddev:
            return ops.zeros(shape, dtype)
        layout, bound = self.layout, np.full((shape[0], 1), self.stddev * 3**0.5, dtype)
        # Each field keeps at least one random row: with none, products would have no gradient.
        for row in range(RESERVED_IDS * layout.has_reserved_ids):
            bound[layout.offsets[np.array(layout.sizes) > row + 1] + row] = 0
        for name in layout.bias:
            bound[layout.rows(name)] = 0
        return keras.initializers.RandomUniform(-1, 1)(shape, dtype) * bound

    @kernels.fast_in_training
    def call(self, inputs: Any) -> Tensor:
        layout, fields = self.layout, self.layout.slot_fields
        if not (dense := [name for name in layout.dense if name not in layout.bias]):
            return self._sums(inputs, fields)
        # After its first slot, a dense vector's ids are fixed, so a matrix product does the sum.
        fixed = {name: layout.slots(name)[1:] for name in dense}
        slots = np.setdiff1d(np.arange(layout.num_slots), np.concatenate(list(fixed.values())))
        _, values = self.ids_and_values(inputs)
        products = {
            layout.names.index(name): self._projected(name, values, own)
            for name, own in fixed.items()
            if len(own)
        }
        return self._sums(inputs, fields[slots], slots, products)

    def slot_vectors(self, inputs: Any) -> Tensor:
        """Each slot's embedding times its value, as `(batch, slots, embedding_dim)`."""
        return self._sums(inputs, np.arange(self.layout.num_slots))

    def _projected(self, name: str, values: Tensor, slots: np.ndarray) -> Tensor:
        """The sum over the last slots of a dense field, as `(batch, embedding_dim)`."""
        end = self.layout.rows(name).stop
        matrix = self.gather(ops.arange(end - len(slots), end, dtype="int32"))
        return ops.matmul(ops.cast(values[:, slots[0] : slots[-1] + 1], matrix.dtype), matrix)

    def _sums(
        self,
        inputs: Any,
        groups: np.ndarray,
        slots: np.ndarray | None = None,
        extras: dict[int, Tensor] | None = None,
    ) -> Tensor:
        """Sums the chosen slots, or all, by their `groups`. Some groups have `extras` to add."""
        rows, values = self.rows_and_values(inputs, slots)
        is_attended = bool(self.layout.attended) and values is not None
        if values is None:
            sums = kernels.lookup(self.gather, rows, self.embedding_dim)
        elif not is_attended and kernels.can_gather_sums(self.embeddings, values):
            sums = kernels.gather_sums(self.embeddings, rows, values, groups)
        else:
            vectors = kernels.lookup(self.gather, rows, self.embedding_dim)
            if is_attended:
                values = self._attend(vectors, values, slots, extras or {})
            sums = kernels.weighted_sums(vectors, values, groups)
        return kernels.add_to_fields(ops.cast(sums, self.compute_dtype), extras or {})

    def _attend(
        self, vectors: Tensor, values: Tensor, slots: np.ndarray | None, extras: dict[int, Tensor]
    ) -> Tensor:
        """The values, with attention weights in place of those of the attended lists."""
        layout, vectors, values = self.layout, swap(vectors), swap(ops.cast(values, vectors.dtype))
        fields = layout.slot_fields if slots is None else layout.slot_fields[slots]
        for names, attention in zip(layout.attended.items(), self.attentions, strict=True):
            places = [layout.names.index(name) for name in names]
            own, other = (slice(*np.searchsorted(fields, [p, p + 1]).tolist()) for p in places)
            # One split has a far cheaper gradient than two slices have.
            cuts = sorted({0, own.start, own.stop, other.start, other.stop} - {len(fields)})
            blocks = dict(zip(cuts, ops.split(vectors, cuts[1:]), strict=True))
            target = ops.sum(blocks[other.start] * values[other, :, None], axis=0)
            weights = attention(blocks[own.start], values[own], target + extras.get(places[1], 0))
            values = ops.concatenate([values[: own.start], weights, values[own.stop :]])
        return swap(values)

    def gather(self, rows: Tensor) -> Tensor:
        """The table's rows. On TensorFlow their gradient is sparse."""
        return ops.cast(kernels.gather(self.embeddings, rows), self.compute_dtype)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return (None, self.layout.num_fields, self.embedding_dim)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "embedding_dim": self.embedding_dim, "stddev": self.stddev}

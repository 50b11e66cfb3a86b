"""The term of the bias fields, such as an ad's position."""

import contextlib
import contextvars
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from keras import ops

from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import LINEAR_RATE, LayoutLayer, Term, register
from fwfm_keras.layout import RESERVED_IDS, FieldLayout

# Beyond this many rows, older ones fade out: float32 could no longer add a small batch to them.
_MAX_ROWS = 2.0**26

_row_weights: contextvars.ContextVar[Mapping["FieldBias", Tensor]] = contextvars.ContextVar("rows")


@contextlib.contextmanager
def counting_by(weights: Mapping["FieldBias", Tensor]) -> Iterator[None]:
    """A block in which these layers count rows by these weights, unless an outer block has some."""
    token = _row_weights.set({**weights, **_row_weights.get({})})
    try:
        yield
    finally:
        _row_weights.reset(token)


@register
class FieldBias(LayoutLayer, Term):
    """Computes the bias fields' term, `Σ (xᵢ wᵢ - m)`, with one weight for each of their ids.

    `m` is the field's mean of `xᵢ wᵢ` over the training rows, which the layer counts as it trains.
    A missing, out-of-vocabulary or untrained id adds 0. So a row without its position gets the
    logit that it would have on average, over the positions of the training rows. In a `ClickModel`,
    a row counts by its sample weight, and not at all if this head's label is NaN.

    The sparse optimisers' `l2` does not apply to these weights. If it did, the other fields would
    take over a part of the position's effect.

    Args:
        layout: the fields. Those in `layout.bias` are read.

    Attributes:
        table_layout: the bias fields alone. Each weight of the layer has its rows.

    Shapes:
        `layout.inputs()` -> `(batch, 1)`.

    Example:
        >>> layout = fk.FieldLayout({"ad": 200, "position": 12}, bias=["position"])
        >>> fk.layers.FieldBias(layout)(layout.inputs()).shape
        (None, 1)
    """

    default_learning_rate = LINEAR_RATE

    def __init__(self, layout: FieldLayout, **kwargs: Any) -> None:
        # Counts need more digits than mixed precision has.
        super().__init__(layout, **{"dtype": "float32", **kwargs})
        if not (names := self.layout.bias):
            raise InputError("FieldBias needs a layout with at least one field in `bias`.")
        sizes, lengths = (
            {name: numbers[layout.names.index(name)] for name in names}
            for numbers in (layout.sizes, layout.lengths)
        )
        self.table_layout = FieldLayout(sizes, lengths)

    def build(self, input_shape: Any = None) -> None:
        shape = (self.table_layout.num_rows, 1)
        self.effects = self.add_weight(shape, "zeros", name="effects")
        # How often training has seen each id, and the sum of its values.
        self.counts, self.totals = (
            self.add_weight(shape, "zeros", trainable=False, aggregation="mean", name=name)
            for name in ("counts", "totals")
        )

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        if training and self.trainable:
            self._count(inputs, _row_weights.get({}).get(self))
        return ops.sum(self._slot_terms(inputs), axis=1, keepdims=True)

    def field_terms(self, inputs: Any) -> Tensor:
        """Each bias field's contribution to the output, as `(batch, bias fields)`."""
        own = self.table_layout
        is_own = own.slot_fields[:, None] == np.arange(own.num_fields)
        return ops.matmul(self._slot_terms(inputs), ops.cast(is_own, self.compute_dtype))

    def centre(self, batches: Iterable[tuple[Any, Any]]) -> None:
        """Centres the term on these rows, in place of those that it counted in training.

        Only the `fit` of a `ClickModel` tells the layer the sample weights. Call this after any
        other training on weighted rows. It moves the logit by a constant.

        Args:
            batches: pairs of a batch's inputs and its rows' weights, which may be None.
        """
        sums = np.zeros((2, *self.counts.shape))
        for inputs, weights in batches:
            sums += [ops.convert_to_numpy(part) for part in self._tally(inputs, weights)]
        # An id that these rows lack keeps its effect, with next to no part in the mean.
        sums[0] += np.where(ops.convert_to_numpy(self.counts) > 0, 1e-12, 0)
        self.counts.assign(sums[0])
        self.totals.assign(sums[1])

    def _count(self, inputs: Any, weights: Tensor | None) -> None:
        counts, totals = self._tally(inputs, weights)
        heaviest = 1.0 if weights is None else ops.max(ops.cast(weights, counts.dtype), initial=0)
        limit = _MAX_ROWS * heaviest
        kept = ops.where(limit > 0, limit / ops.maximum(ops.max(self.counts), limit), 1.0)
        self.counts.assign(kept * self.counts + counts)
        self.totals.assign(kept * self.totals + totals)

    def _read(self, inputs: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Each bias slot's row and value, and 1 or 0 for whether it holds an ordinary id."""
        own, slots = self.table_layout, self.layout.slots(*self.layout.bias)
        ids, values = self.ids_and_values(inputs)
        ids = ops.cast(ops.take(ids, slots, axis=1), "int32")
        sizes, offsets = (
            np.array(each, "int32")[own.slot_fields] for each in (own.sizes, own.offsets)
        )
        is_given = (ids >= RESERVED_IDS * self.layout.has_reserved_ids) & ops.less(ids, sizes)
        given = ops.cast(is_given, self.compute_dtype)
        values = given if values is None else ops.take(values, slots, axis=1)
        rows = ops.add(ops.where(is_given, ids, 0), offsets)
        return rows, ops.cast(values, self.compute_dtype), given

    def _tally(self, inputs: Any, weights: Any = None) -> list[Tensor]:
        """Each id's count in a batch, and the sum of its values."""
        rows, values, given = self._read(inputs)
        if weights is not None:
            given *= ops.reshape(ops.cast(weights, self.compute_dtype), (-1, 1))
        rows, height = ops.reshape(rows, (-1,)), self.table_layout.num_rows
        return [
            ops.segment_sum(ops.reshape(each, (-1, 1)), rows, height)
            for each in (given, given * values)
        ]

    def _slot_terms(self, inputs: Any) -> Tensor:
        own, (rows, values, given) = self.table_layout, self._read(inputs)
        effects, counts, totals = (
            ops.reshape(weight, (-1,)) for weight in (self.effects, self.counts, self.totals)
        )
        means = [
            ops.sum(totals[ids] * effects[ids]) / ops.maximum(ops.sum(counts[ids]), 1e-12)
            for ids in map(own.rows, own.names)
        ]
        terms = values * ops.take(effects, rows) - ops.take(ops.stack(means), own.slot_fields)
        return ops.where(given * ops.take(counts, rows) > 0, terms, 0)

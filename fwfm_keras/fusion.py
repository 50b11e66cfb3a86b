"""Compiles the hot parts of a TensorFlow step with XLA, where Keras has not compiled the whole.

Keras leaves XLA off on a CPU, where TensorFlow's own gathers, scatters and reductions are several
times slower than XLA's. Outside Keras's `fit`, `evaluate` and `predict` everything here runs as
plain ops, so no SavedModel holds XLA, which TF Serving refuses by default.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import keras
from keras import ops

Tensor = Any

if ON_TENSORFLOW := keras.backend.backend() == "tensorflow":
    import tensorflow as tf
    from tensorflow.python.eager import record
    from tensorflow.python.ops.resource_variable_ops import variable_accessed


def in_xla() -> bool:
    """Whether TensorFlow is tracing code that XLA will compile."""
    return ON_TENSORFLOW and tf.__internal__.get_enclosing_xla_context() is not None


def can_fuse() -> bool:
    """Whether TensorFlow is tracing one of Keras's steps, for one device and without XLA."""
    if not ON_TENSORFLOW or tf.executing_eagerly() or in_xla() or tf.distribute.has_strategy():
        return False
    graph = tf.compat.v1.get_default_graph()
    while hasattr(graph, "outer_graph"):
        if graph.name.startswith("one_step_on_data"):
            return True
        graph = graph.outer_graph
    return False


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as one XLA program, where that is possible."""
    return tf.function(function, jit_compile=True, autograph=False) if can_fuse() else function


def once(tensor: Tensor, key: Hashable, compute: Callable[[], Any]) -> Any:
    """`compute()`, shared by all who ask with this tensor and key while a step is traced."""
    if not can_fuse():
        return compute()
    known = tensor.__dict__.setdefault("_fwfm_results", {})
    key = (key, tf.compat.v1.get_default_graph())
    if key not in known:
        known[key] = compute()
    return known[key]


def gather(table: keras.Variable, rows: Tensor) -> Tensor:
    """The table's rows. On TensorFlow their gradient is sparse."""
    if not ON_TENSORFLOW:
        return ops.take(table, rows, axis=0)
    variable = table.value
    if not can_fuse():
        return tf.gather(variable, rows)

    def gradient(upstream: Tensor) -> list[Tensor]:
        # Tables that are read at the same rows name one tensor, so `once` can share their work.
        indices = once(rows, "flat", lambda: tf.reshape(rows, [-1]))
        values = tf.reshape(upstream, [-1, table.shape[1]])
        return [tf.IndexedSlices(values, indices, tf.constant(list(table.shape)))]

    # Neither tf.custom_gradient nor a compiled function's own gradient will do: the first copies
    # the table, and the second copies the rows' gradients.
    with record.stop_recording():
        vectors = compiled(lambda rows: tf.gather(variable, rows))(rows)
    variable_accessed(variable)
    record.record_operation("Gather", [vectors], [variable.handle], gradient)
    return vectors


def fused(
    function: Callable[..., Tensor],
    batch: Sequence[Tensor],
    weights: Sequence[Tensor] = (),
    tile: int | None = None,
) -> Tensor:
    """`function(*batch, *weights)`, as one XLA program forward and one backward.

    The backward program computes again what it needs, which is cheaper than keeping it in memory.
    With `tile`, both work on that many rows at a time, so that large temporaries stay in cache.
    """
    tensors = [ops.convert_to_tensor(tensor) for tensor in (*batch, *weights)]
    if not can_fuse():
        return function(*tensors)
    split = len(batch)

    def gradients(upstream: Tensor, *arguments: Tensor) -> list[Tensor]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(arguments)
            output = function(*arguments)
        return [tf.convert_to_tensor(g) for g in tape.gradient(output, arguments, upstream)]

    @tf.custom_gradient
    def run(*arguments: Tensor) -> tuple[Tensor, Callable[[Tensor], list[Tensor]]]:
        forward, backward = compiled(lambda *a: [function(*a)]), compiled(gradients)
        if tile is not None:
            forward = _tiled(forward, tile, rows_in=split, rows_out=1)
            backward = _tiled(backward, tile, rows_in=split + 1, rows_out=split)
        return forward(*arguments)[0], lambda upstream: backward(upstream, *arguments)

    return run(*tensors)


def _tiled(
    function: Callable[..., list[Tensor]], tile: int, rows_in: int, rows_out: int
) -> Callable[..., list[Tensor]]:
    """Maps over tiles of the first `rows_in` arguments. Outputs after `rows_out` are summed."""

    def run(*arguments: Tensor) -> list[Tensor]:
        batch, weights = arguments[:rows_in], arguments[rows_in:]
        size = ops.shape(batch[0])[0]

        def cut(rows: Tensor) -> Tensor:
            padding = [(0, -size % tile)] + [(0, 0)] * (rows.shape.rank - 1)
            return tf.reshape(tf.pad(rows, padding), (-1, tile, *rows.shape[1:]))

        tiles = [cut(rows) for rows in batch]
        specs = [tf.TensorSpec(rows.shape[1:], rows.dtype) for rows in tiles]
        dtypes = function.get_concrete_function(*specs, *weights).output_dtypes  # type: ignore
        outputs = tf.map_fn(
            lambda rows: function(*rows, *weights), tiles, fn_output_signature=dtypes
        )
        joined = [tf.reshape(rows, (-1, *rows.shape[2:]))[:size] for rows in outputs[:rows_out]]
        return joined + [tf.reduce_sum(parts, axis=0) for parts in outputs[rows_out:]]

    return run


def swap(tensor: Tensor) -> Tensor:
    """Swaps the batch and field axes. Two swaps in a row cost nothing: the compilers drop both."""
    return ops.transpose(tensor, (1, 0, *range(2, len(tensor.shape))))


def short_sum(vectors: Tensor, others: Tensor | None = None, axis: int = 0) -> Tensor:
    """`sum(vectors * others, axis)` over a short axis, such as the fields, in its fastest form."""
    if not in_xla():
        return ops.sum(vectors if others is None else vectors * others, axis=axis)
    # XLA on a CPU writes a product out before it reduces it, but fuses an unrolled sum.
    terms = tf.unstack(vectors, axis=axis)
    if others is not None:
        terms = [a * b for a, b in zip(terms, tf.unstack(others, axis=axis), strict=True)]
    return tf.add_n(terms)


def tile_for(floats_per_row: int) -> int:
    """How many rows keep a temporary of this size within a core's cache."""
    return min(512, max(1, 300_000 // floats_per_row))

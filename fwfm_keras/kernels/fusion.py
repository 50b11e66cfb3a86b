"""Compiles the hot parts of a TensorFlow step with XLA, where Keras has not compiled the whole.

Keras leaves XLA off on a CPU, where TensorFlow's own gathers, scatters and reductions are several
times slower than XLA's. Outside Keras's `fit`, `evaluate` and `predict` everything here runs as
plain ops, so no SavedModel holds XLA, which TF Serving refuses by default.

Prediction and tiles run one program on several threads at once. TensorFlow 2.21 can then crash if
the program's only reduction is a large one, which it hands to YNNPACK together with its constant
and without a lock. So such sums are unrolled, or left to TensorFlow. A test looks for them.
"""

from collections.abc import Callable, Hashable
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
    """Whether TensorFlow is tracing one of Keras's steps, for one CPU and without XLA."""
    if not ON_TENSORFLOW or tf.executing_eagerly() or in_xla() or tf.distribute.has_strategy():
        return False
    if tf.config.get_visible_devices("GPU"):  # Keras compiles the whole step, unless told not to.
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


def fused(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`function(*tensors)`, as one XLA program forward and one backward.

    The backward program computes again what it needs, which is cheaper than keeping it in memory.
    Only the arguments get gradients, so `function` must read no other tensor or weight.
    """
    if not can_fuse():
        return function(*tensors)

    @tf.custom_gradient
    def run(*arguments: Tensor) -> tuple[Tensor, Callable[[Tensor], list[Tensor]]]:
        def backward(upstream: Tensor) -> list[Tensor]:
            # A program for each argument, so that TensorFlow drops those that nothing uses.
            return [
                compiled(lambda *given, n=n: gradients_of(function)(*given)[n])(
                    upstream, *arguments
                )
                for n in range(len(arguments))
            ]

        return compiled(function)(*arguments), backward

    return run(*tensors)


def gradients_of(function: Callable[..., Tensor]) -> Callable[..., list[Tensor]]:
    """A function from the result's gradient, and the arguments, to the arguments' gradients."""

    def gradients(upstream: Tensor, *arguments: Tensor) -> list[Tensor]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(arguments)
            output = function(*arguments)
        return [tf.convert_to_tensor(g) for g in tape.gradient(output, arguments, upstream)]

    return gradients


def swap(tensor: Tensor) -> Tensor:
    """Swaps the batch and field axes. Two swaps in a row cost nothing: the compilers drop both."""
    return ops.transpose(tensor, (1, 0, *range(2, len(tensor.shape))))


def sum_rows(terms: Tensor) -> Tensor:
    """The sum over the first axis. TensorFlow's own gradient for it is slow."""
    if not can_fuse():
        return ops.sum(terms, axis=0)

    @tf.custom_gradient
    def run(terms: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        repeat = compiled(lambda row: tf.broadcast_to(row, (terms.shape[0], *ops.shape(row))))
        return tf.reduce_sum(terms, axis=0), repeat

    return run(terms)


def long_rows(by_field: Tensor) -> Tensor:
    """`(fields, batch, dim)` as `(fields, batch * dim)`. One long axis vectorises at any width."""
    return ops.reshape(by_field, (by_field.shape[0], -1))


def short_sum(vectors: Tensor, others: Tensor | None = None, axis: int = 0) -> Tensor:
    """`sum(vectors * others, axis)` over a short axis, such as the fields, in its fastest form."""
    if not in_xla() or vectors.shape[axis] is None:
        return ops.sum(vectors if others is None else vectors * others, axis=axis)
    # XLA on a CPU writes a product out before it reduces it, but fuses an unrolled sum.
    terms = tf.unstack(vectors, axis=axis)
    if others is not None:
        terms = [a * b for a, b in zip(terms, tf.unstack(others, axis=axis), strict=True)]
    return tf.add_n(terms)

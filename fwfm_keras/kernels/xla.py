"""The switch for the fast paths, and the tools that compile parts of a step with XLA.

Keras leaves XLA off on a CPU, where TensorFlow's own gathers, scatters and reductions are several
times slower than XLA's. So inside a `fast()` block, the primitives compile those parts. Training
and `ClickModel` open such a block. An export never does, because TF Serving refuses XLA by default.

Prediction and tiles run one program on several threads at once. TensorFlow 2.21 can then crash if
the program's only reduction is a large one, which it hands to YNNPACK together with its constant
and without a lock. So such sums are unrolled, or left to TensorFlow. A test looks for them.
"""

import contextlib
import contextvars
import functools
import inspect
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import keras
from keras import ops

from fwfm_keras.kernels.private import ON_TENSORFLOW, in_xla

if ON_TENSORFLOW:
    import tensorflow as tf

Tensor = Any
Function = Callable[..., Any]

_is_asked = contextvars.ContextVar("fast", default=False)


@contextlib.contextmanager
def fast() -> Iterator[None]:
    """A block whose graph will not be exported, so that it may hold XLA programs."""
    token = _is_asked.set(True)
    try:
        yield
    finally:
        _is_asked.reset(token)


def is_fast() -> bool:
    """Whether TensorFlow is tracing a `fast()` block for one CPU, and not compiling all of it."""
    if not (_is_asked.get() and ON_TENSORFLOW) or tf.executing_eagerly() or in_xla():
        return False
    return not (tf.distribute.has_strategy() or tf.config.get_visible_devices("GPU"))


def fast_in_training(call: Function) -> Function:
    """Decorates a layer's `call`, so that it runs in a `fast()` block when `training` is true."""
    signature = inspect.signature(call)
    takes_training = "training" in signature.parameters

    @functools.wraps(call)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        training = signature.bind(*args, **kwargs).arguments.get("training")
        if not takes_training:
            kwargs.pop("training", None)
        with fast() if training is True else contextlib.nullcontext():
            return call(*args, **kwargs)

    if not takes_training:  # Keras passes `training` only to a `call` that declares it.
        added = inspect.Parameter("training", inspect.Parameter.KEYWORD_ONLY, default=None)
        signature = signature.replace(parameters=[*signature.parameters.values(), added])
    wrapper.__signature__ = signature  # type: ignore[attr-defined]
    return wrapper


def compiled(function: Function) -> Function:
    """The function as one XLA program on the fast path, and otherwise as it is."""
    return tf.function(function, jit_compile=True, autograph=False) if is_fast() else function


def with_gradient(function: Function) -> Function:
    """Decorates a function that returns its result and a function for the arguments' gradients.

    The gradient runs after the `fast()` block has ended, so it gets a copy of that state.
    """

    def run(*arguments: Tensor) -> tuple[Tensor, Function]:
        (result, gradient), context = function(*arguments), contextvars.copy_context()
        return result, lambda upstream: context.run(gradient, upstream)

    if keras.backend.backend() == "torch":  # Its custom gradients have no second derivative.
        return lambda *arguments: function(*arguments)[0]
    return ops.custom_gradient(run)


def fused(function: Function, *tensors: Tensor) -> Tensor:
    """`function(*tensors)`, as one XLA program forward and one backward for each argument.

    A backward program computes again what it needs, which is cheaper than keeping it in memory.
    Only the arguments get gradients, so `function` must read no other tensor or weight.
    """
    if not is_fast():
        return function(*tensors)

    @with_gradient
    def run(*arguments: Tensor) -> Any:
        def gradient(n: int, upstream: Tensor) -> Tensor:
            return compiled(lambda *given: gradients_of(function)(*given)[n])(upstream, *arguments)

        # The programs are apart, so that TensorFlow drops those that nothing uses.
        places = range(len(arguments))
        return compiled(function)(*arguments), lambda up: [gradient(n, up) for n in places]

    return run(*tensors)


def gradients_of(function: Function) -> Callable[..., list[Tensor]]:
    """A function from the result's gradient, and the arguments, to the arguments' gradients."""

    def gradients(upstream: Tensor, *arguments: Tensor) -> list[Tensor]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(arguments)
            output = function(*arguments)
        return [tf.convert_to_tensor(g) for g in tape.gradient(output, arguments, upstream)]

    return gradients


def once(tensor: Tensor, key: Hashable, compute: Callable[[], Any]) -> Any:
    """`compute()`, shared by all who ask with this tensor and key while a fast step is traced."""
    if not is_fast():
        return compute()
    known = tensor.__dict__.setdefault("fwfm_results", {})
    key = (key, tf.compat.v1.get_default_graph())
    if key not in known:
        known[key] = compute()
    return known[key]

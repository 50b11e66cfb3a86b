"""The presets' class: a functional model that spends less time in Python."""

import functools
import inspect
import operator
from typing import Any

import keras

from fwfm_keras import kernels
from fwfm_keras.hardware import gpu
from fwfm_keras.layers.base import register
from fwfm_keras.marks import check_marks
from fwfm_keras.models.reference import Reference, remember
from fwfm_keras.models.row_weights import weighing_rows

if kernels.ON_TENSORFLOW:
    import tensorflow as tf

    from fwfm_keras.models import feeding, prediction


@register
class ClickModel(keras.Model):
    """A functional `keras.Model` whose `fit`, `evaluate` and `predict` are faster on a CPU.

    Keras returns to Python after each batch, which takes as long as a light model's whole step.
    Where no callback would notice, this class hands TensorFlow many batches at a time. In
    prediction, a row's score must not depend on the other rows of its batch.

    Args:
        inputs: the model's inputs, as for `keras.Model`.
        outputs: its outputs.

    Attributes:
        reference: each field's distribution in the arrays that `fit` was given, or None.
            Explanations compare a row with it, and it is saved with the model.

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "user": 50})
        >>> inputs = layout.inputs()
        >>> fk.models.ClickModel(inputs, fk.layers.LinearLW(layout)(inputs)).count_params()
        1050
    """

    steps_per_execution: int
    reference: Reference | None = None
    _has_many_steps = False

    @gpu.explaining_memory()
    @functools.wraps(keras.Model.fit)
    def fit(self, *args: Any, **kwargs: Any) -> Any:
        options = _arguments(super().fit, args, kwargs)
        check_marks(*_training_and_validation(options))
        remember(self, options["x"])
        if not kernels.ON_TENSORFLOW:
            return super().fit(*args, **kwargs)
        steps = self.steps_per_execution
        gpu.warn_if_idle()
        if options["verbose"]:
            print(f"Training on {gpu.describe_devices(self)}.")
        callbacks = keras.tree.flatten(options["callbacks"] or [])
        # Keras takes `y` only with arrays. It would round a given number of steps up.
        many = options["y"] is not None and not options["steps_per_epoch"]
        many = many and self._has_default_steps() and feeding.unwatched(callbacks)
        if self._is_on_one_device():
            feeding.replace_arrays(options)
        if many != self._has_many_steps:  # Keras traces the number of steps into its function.
            self._has_many_steps = many
            self.make_train_function(force=True)
        if many:
            self.steps_per_execution = feeding.STEPS
            options["callbacks"] = [*callbacks, feeding.ManySteps()]
        try:
            return super().fit(**options)
        finally:
            self.steps_per_execution = steps

    @gpu.explaining_memory()
    @functools.wraps(keras.Model.predict)
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        # A model that is compiled whole is not safe on several threads: see `kernels.xla`.
        is_plain = not (steps or callbacks or self.jit_compile)
        if is_plain and self._has_default_steps() and feeding.are_rows(x):
            return prediction.predict(self, x, batch_size, verbose)
        return super().predict(x, batch_size, verbose, steps, callbacks)

    @gpu.explaining_memory()
    @functools.wraps(keras.Model.evaluate)
    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        options = _arguments(super().evaluate, args, kwargs)
        if self._is_on_one_device():
            feeding.replace_arrays(options)
        return super().evaluate(**options.pop("kwargs"), **options)

    def train_step(self, *args: Any) -> Any:
        _, _, weights = keras.utils.unpack_x_y_sample_weight(args[-1])  # JAX has state first.
        with weighing_rows(self, weights):
            return super().train_step(*args)

    def test_step(self, *args: Any) -> Any:
        with kernels.fast():
            return super().test_step(*args)

    def predict_step(self, *args: Any) -> Any:
        with kernels.fast():
            return super().predict_step(*args)

    def get_config(self) -> dict[str, Any]:
        remembered = {"reference": self.reference.get_config()} if self.reference else {}
        return {**super().get_config(), **remembered}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        reference = config.pop("reference", None)
        model = super().from_config(config, custom_objects)
        model.reference = reference and Reference.from_config(reference)
        return model

    def _is_on_one_device(self) -> bool:
        """Whether the back end is TensorFlow, with no distribution strategy."""
        if not kernels.ON_TENSORFLOW or tf.distribute.has_strategy():
            return False
        return self.distribute_strategy is tf.distribute.get_strategy()

    def _has_default_steps(self) -> bool:
        """Whether steps are TensorFlow graphs on one CPU, as Keras makes them by default."""
        return (
            self._is_on_one_device()
            and self.steps_per_execution == 1
            and not (self.run_eagerly or tf.config.functions_run_eagerly() or gpu.in_use())
        )


def _training_and_validation(options: dict[str, Any]) -> tuple[Any, Any]:
    """Inputs of each kind among the arguments of `fit`, or None if reading could use them up."""
    x, held = options["x"], options["validation_data"]
    if held is None and options["validation_split"] and isinstance(x, dict):
        cut = int(len(keras.tree.flatten(x)[0]) * (1 - options["validation_split"]))
        x, held = (
            keras.tree.map_structure(operator.itemgetter(rows), x)
            for rows in (slice(cut), slice(cut, None))
        )
        return x, held
    if _may_have_marks(x) and x.cardinality() > 0:
        x = next(x.as_numpy_iterator())[0]
    if _may_have_marks(held) and not options["validation_steps"]:
        held = next(held.as_numpy_iterator(), None)
    return x, held[0] if isinstance(held, tuple | list) and held else None


def _may_have_marks(data: Any) -> bool:
    """Whether it is a `tf.data` dataset of inputs that have values, and their labels."""
    spec: Any = getattr(data, "element_spec", None)
    is_dataset = hasattr(data, "as_numpy_iterator")  # A distributed one has none.
    return (
        is_dataset and isinstance(spec, tuple) and isinstance(spec[0], dict) and "values" in spec[0]
    )


def _arguments(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """All of a call's arguments by name, with the defaults."""
    call = inspect.signature(method).bind(*args, **kwargs)
    call.apply_defaults()
    return call.arguments

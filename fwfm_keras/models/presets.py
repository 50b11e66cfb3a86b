"""The registry of presets, and the training defaults that a model carries."""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec, Protocol, cast, overload

import keras

from fwfm_keras.kernels.private import nested_layers
from fwfm_keras.layers.base import CAUTIOUS_RATE
from fwfm_keras.layout import FieldLayout, Fields
from fwfm_keras.models.several_labels import multi_task

Arguments = ParamSpec("Arguments")
Labels = Sequence[str] | None

PRESETS: dict[str, Callable[..., keras.Model]] = {}
_OWN_DEFAULTS: dict[str, dict[str, float]] = {}


class TrainingDefaults(NamedTuple):
    """What `fwfm train` adapts to the size of a log. See `layers.base.Term` for their meaning."""

    learning_rate: float
    has_unweighted_pairs: bool


class Preset(Protocol[Arguments]):
    """A function that builds a model, and also takes `labels`."""

    @overload
    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> keras.Model: ...
    @overload
    def __call__(self, *args: Any, labels: Labels, **kwargs: Any) -> keras.Model: ...


def preset(**defaults: float) -> Callable[[Callable[Arguments, keras.Model]], Preset[Arguments]]:
    """Registers a preset, with those `TrainingDefaults` that differ from its layers' own."""

    def register(function: Callable[Arguments, keras.Model]) -> Preset[Arguments]:
        build = _taking_labels(function)
        PRESETS[function.__name__], _OWN_DEFAULTS[function.__name__] = build, defaults
        return cast(Preset[Arguments], build)

    return register


def _taking_labels(function: Callable[..., keras.Model]) -> Callable[..., keras.Model]:
    """Adds `labels` to the function, its signature and its docstring. It takes plain sizes too."""

    @functools.wraps(function)
    def build(layout: Fields, *args: Any, labels: Labels = None, **kwargs: Any) -> keras.Model:
        model = function(FieldLayout.of(layout), *args, **kwargs)
        return model if labels is None else multi_task(model, labels)

    signature = inspect.signature(function)
    added = inspect.signature(build, follow_wrapped=False).parameters["labels"]
    vars(build)["__signature__"] = signature.replace(
        parameters=[*signature.parameters.values(), added]
    )
    line = r"\g<0>\n\1labels: the names of several labels to predict. See `multi_task`."
    build.__doc__ = re.sub(r"( +)task: .*", line, function.__doc__ or "")
    return build


def training_defaults(model: keras.Model) -> TrainingDefaults:
    """A preset's own defaults, or else those that follow from the model's layers."""
    rates = [
        getattr(layer, "default_learning_rate", CAUTIOUS_RATE)
        for layer in model.layers
        if layer.weights or hasattr(layer, "default_learning_rate")
    ]
    unweighted = (getattr(layer, "has_unweighted_pairs", False) for layer in nested_layers(model))
    found = TrainingDefaults(min(rates, default=CAUTIOUS_RATE), any(unweighted))
    return found._replace(**_OWN_DEFAULTS.get(model.name, {}))  # type: ignore[arg-type]

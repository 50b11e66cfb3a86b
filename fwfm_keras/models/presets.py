"""The registry of presets, and the training defaults that a model carries."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import keras

from fwfm_keras.kernels.private import nested_layers
from fwfm_keras.layers.base import CAUTIOUS_RATE

Preset = TypeVar("Preset", bound=Callable[..., keras.Model])

PRESETS: dict[str, Callable[..., keras.Model]] = {}
_OWN_DEFAULTS: dict[str, dict[str, float]] = {}


class TrainingDefaults(NamedTuple):
    """What `fwfm train` adapts to the size of a log. See `layers.base.Term` for their meaning."""

    learning_rate: float
    has_unweighted_pairs: bool


def preset(**defaults: float) -> Callable[[Preset], Preset]:
    """Registers a preset, with those `TrainingDefaults` that differ from its layers' own."""

    def register(function: Preset) -> Preset:
        PRESETS[function.__name__], _OWN_DEFAULTS[function.__name__] = function, defaults
        return function

    return register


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

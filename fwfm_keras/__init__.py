"""Field-weighted factorization machines and their family, for Keras 3."""

import importlib
from typing import Any

from fwfm_keras import layers, losses, models, optimizers, pruning
from fwfm_keras.errors import FwfmError, GpuMemoryError, InputError, TrainingError
from fwfm_keras.fusion import ON_TENSORFLOW
from fwfm_keras.layout import FieldLayout

if ON_TENSORFLOW:
    from fwfm_keras import gpu, stall

    gpu.load_cusolver()
    stall.prevent()

__all__ = [
    "FieldLayout",
    "FwfmError",
    "GpuMemoryError",
    "InputError",
    "TrainingError",
    "layers",
    "losses",
    "models",
    "optimizers",
    "pruning",
]

# These need TensorFlow or Arrow, so they load on first use: the rest runs on JAX alone.
_LAZY_MODULES = ("analysis", "config", "data", "fields", "serving", "training")
_LAZY_NAMES = {
    "Bucketized": "fields",
    "Categorical": "fields",
    "FieldEncoder": "fields",
    "Hashed": "fields",
    "MultiCategorical": "fields",
    "Numeric": "fields",
    "Timestamp": "fields",
    "compare": "comparison",
    "export": "serving",
    "warm_start": "training",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

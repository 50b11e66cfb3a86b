"""The TFX pipeline: from a click log to a version in a TF Serving model folder."""

import importlib
from typing import Any

# Loaded on first use, because TFX takes seconds to import and `fwfm-tfx --help` needs none of it.
_HOMES = {
    "Refused": "gates",
    "compile_kubeflow": "kubeflow",
    "create_pipeline": "pipeline",
    "run": "runner",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

"""Exporting from JAX or PyTorch. Only a process on TensorFlow's back end can write a SavedModel."""

import functools
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras

from fwfm_keras.errors import FwfmError

_MODEL, _CALL, _RESULT = "model.keras", "call.pickle", "result.pickle"
_BY_HAND = (
    "Call `model.save` and `encoder.save` here. Then load both in a program that has "
    "KERAS_BACKEND=tensorflow, and call `fk.export` there."
)


def on_tensorflow(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a module's function of a model and other positional arguments work on any back end."""

    @functools.wraps(function)
    def anywhere(model: keras.Model, *args: Any) -> Any:
        if keras.backend.backend() == "tensorflow":
            return function(model, *args)
        return _call_in_new_process(anywhere, model, *args)

    return anywhere


def _call_in_new_process(function: Callable[..., Any], model: keras.Model, *args: Any) -> Any:
    """Returns `function(model, *args)` from a new process, which gets a copy of the model."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try:
            (folder / _CALL).write_bytes(pickle.dumps((function, args, _layer_classes(model))))
            model.save(folder / _MODEL)
        except (AttributeError, NotImplementedError, TypeError, pickle.PicklingError) as error:
            raise _refusal(str(error)) from error
        environment = os.environ | {
            "KERAS_BACKEND": "tensorflow",
            "CUDA_VISIBLE_DEVICES": "",  # This process may hold all of the GPU's memory.
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        command = [sys.executable, "-c", f"import {__name__} as job; job.main()", scratch]
        run = subprocess.run(command, env=environment, capture_output=True, text=True)
        if run.returncode:
            raise _refusal(run.stderr[-2000:].strip() or f"it ended with code {run.returncode}")
        result = pickle.loads((folder / _RESULT).read_bytes())
    if isinstance(result, Exception):
        raise result
    return result


def main() -> None:
    """Does the work of the new process."""
    folder = Path(sys.argv[1])
    try:
        function, args, classes = pickle.loads((folder / _CALL).read_bytes())
        model = keras.saving.load_model(folder / _MODEL, classes, compile=False)
    except Exception as error:  # Keras has many kinds of error for a model that it cannot rebuild.
        sys.exit(f"{type(error).__name__}: {str(error)[-500:]}")
    try:
        result = function(model, *args)
    except FwfmError as error:
        result = error
    (folder / _RESULT).write_bytes(pickle.dumps(result))


def _layer_classes(model: keras.Model) -> dict[str, type]:
    """Unpickling these imports the modules that define a user's own layers."""
    classes = {}
    for layer in (model, *model.layers):
        own = type(layer)
        if own.__module__ == "__main__":
            raise _refusal(f"it cannot import {own.__name__}. Move that class to a module")
        if not own.__module__.startswith("keras."):
            classes[own.__name__] = own
        if layer is not model and isinstance(layer, keras.Model):
            classes |= _layer_classes(layer)
    return classes


def _refusal(reason: str) -> FwfmError:
    return FwfmError(
        f"A model on the {keras.backend.backend()} back end is exported by a second process, on "
        f"TensorFlow's, and that failed: {reason}\nThere is another way. {_BY_HAND}"
    )

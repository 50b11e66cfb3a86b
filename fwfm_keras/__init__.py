"""Field-weighted factorization machines and their family, for Keras 3.

The public names are listed in `__init__.pyi`, and each loads on first use. So the models run
without TensorFlow on Keras's other back ends.
"""

import importlib
import os
import sys

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Keras opens a saved model only after its layers have been imported, so a program gets them now.
# Our own commands import them later, so that `--help` does not wait for TensorFlow.
_program = map(os.path.basename, sys.orig_argv[-len(sys.argv) :][:1])
if {"fwfm", "fwfm-tfx", "fwfm_keras", "tfx_pipeline"}.isdisjoint(_program):
    importlib.import_module("fwfm_keras.startup")

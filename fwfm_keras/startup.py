"""Importing this registers our classes with Keras, and lets TensorFlow find a GPU."""

from fwfm_keras import losses, models, optimizers, preprocessing, pruning  # noqa: F401
from fwfm_keras.hardware import gpu

gpu.load_cusolver()

"""DeepLight pruning of a DeepFwFM. It needs Keras alone, on TensorFlow or JAX."""

from fwfm_keras.pruning.gradual import GradualPruning
from fwfm_keras.pruning.shrinking import shrink

__all__ = ["GradualPruning", "shrink"]

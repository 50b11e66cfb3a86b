"""Structured magnitude pruning of a DeepFwFM, after DeepLight. It needs only Keras."""

from fwfm_keras.pruning.gradual import GradualPruning
from fwfm_keras.pruning.shrinking import shrink

__all__ = ["GradualPruning", "shrink"]

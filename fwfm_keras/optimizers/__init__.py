"""Optimisers that update only the table rows that a batch uses."""

from fwfm_keras.optimizers.adagrad import SparseAdagrad
from fwfm_keras.optimizers.adam import SparseAdam
from fwfm_keras.optimizers.base import RowSparseOptimizer

__all__ = ["RowSparseOptimizer", "SparseAdagrad", "SparseAdam"]

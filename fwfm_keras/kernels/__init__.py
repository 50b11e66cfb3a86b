"""The fast paths."""

from fwfm_keras.kernels.fusion import ON_TENSORFLOW, Tensor

__all__ = ["ON_TENSORFLOW", "Tensor"]

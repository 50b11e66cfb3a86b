"""How good a model is, which field pairs it relies on, and why it gave a row its score."""

from fwfm_keras.analysis.scoring import metrics

__all__ = ["metrics"]

"""How good a model is, which field pairs it relies on, and why it gave a row its score."""

from fwfm_keras.analysis.explanations import attention, explain
from fwfm_keras.analysis.scoring import metrics
from fwfm_keras.analysis.terms import TermModel, term_model

__all__ = ["TermModel", "attention", "explain", "metrics", "term_model"]

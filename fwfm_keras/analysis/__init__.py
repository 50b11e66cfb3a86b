"""How good a model is, which field pairs it relies on, and why it gave a row its score."""

import importlib
from typing import Any

from fwfm_keras.analysis.explanations import attention, explain
from fwfm_keras.analysis.information import MutualInformation, mutual_information
from fwfm_keras.analysis.pairs import correlations, pair_strength, pair_weights, ranked_pairs
from fwfm_keras.analysis.scoring import metrics
from fwfm_keras.analysis.terms import TermModel, term_model

__all__ = [
    "MutualInformation",
    "TermModel",
    "attention",
    "correlations",
    "explain",
    "metrics",
    "mutual_information",
    "pair_strength",
    "pair_weights",
    "ranked_pairs",
    "term_model",
]

# These load on first use, so that the rest imports quickly and without TensorFlow.
_LAZY_NAMES = {"heat_maps": "plots", "write_report": "report"}


def __getattr__(name: str) -> Any:
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""The presets. Each is a function from a layout to an uncompiled functional model."""

from fwfm_keras.models.shallow import AFM, FFM, FM, HOFM, LR, FmFM, FwFM, Poly2

# isort: split
# `PRESETS` lists the presets in the order of these imports.
from fwfm_keras.models.assembly import sum_of_terms
from fwfm_keras.models.click_model import ClickModel
from fwfm_keras.models.deep import NFM, DeepCrossing, DeepFM, DeepFwFM, WideDeep, xDeepFM
from fwfm_keras.models.presets import PRESETS
from fwfm_keras.models.several_labels import MultiTaskModel, heads, multi_task
from fwfm_keras.models.transfer import copy_embeddings

__all__ = [
    "AFM",
    "FFM",
    "FM",
    "HOFM",
    "LR",
    "NFM",
    "PRESETS",
    "ClickModel",
    "DeepCrossing",
    "DeepFM",
    "DeepFwFM",
    "FmFM",
    "FwFM",
    "MultiTaskModel",
    "Poly2",
    "WideDeep",
    "copy_embeddings",
    "heads",
    "multi_task",
    "sum_of_terms",
    "xDeepFM",
]

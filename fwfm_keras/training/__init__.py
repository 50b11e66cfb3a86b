"""The training procedure, which `fwfm train` and the TFX Trainer both use."""

from fwfm_keras.training.recipe import fit, train
from fwfm_keras.training.refitting import refit
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.scoring import evaluate
from fwfm_keras.training.trained import Trained
from fwfm_keras.training.warm import warm_start

__all__ = ["Rows", "Trained", "evaluate", "fit", "refit", "train", "warm_start"]

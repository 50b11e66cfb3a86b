"""Layers for factorization machines. They need Keras alone, on TensorFlow, JAX or PyTorch."""

from fwfm_keras.kernels import field_pairs
from fwfm_keras.layers.afm import AFMInteraction
from fwfm_keras.layers.anova import AnovaInteraction
from fwfm_keras.layers.attention import AttentionPooling
from fwfm_keras.layers.bi_interaction import BiInteraction
from fwfm_keras.layers.cin import CompressedInteraction
from fwfm_keras.layers.embedding import FieldEmbedding
from fwfm_keras.layers.entries import EntryInteraction
from fwfm_keras.layers.ffm import FFMInteraction
from fwfm_keras.layers.field_bias import FieldBias
from fwfm_keras.layers.fm import FMInteraction
from fwfm_keras.layers.fmfm import FmFMInteraction
from fwfm_keras.layers.fwfm import FwFMInteraction
from fwfm_keras.layers.linear import Bias, LinearFeLV, LinearFiLV, LinearLW
from fwfm_keras.layers.mlp import MLP
from fwfm_keras.layers.pairwise import PairwiseProducts
from fwfm_keras.layers.poly2 import Poly2Interaction
from fwfm_keras.layers.quadratic import QuadraticInteraction
from fwfm_keras.layers.residual import ResidualUnit
from fwfm_keras.layers.scale import Scale

__all__ = [
    "MLP",
    "AFMInteraction",
    "AnovaInteraction",
    "AttentionPooling",
    "BiInteraction",
    "Bias",
    "CompressedInteraction",
    "EntryInteraction",
    "FFMInteraction",
    "FMInteraction",
    "FieldBias",
    "FieldEmbedding",
    "FmFMInteraction",
    "FwFMInteraction",
    "LinearFeLV",
    "LinearFiLV",
    "LinearLW",
    "PairwiseProducts",
    "Poly2Interaction",
    "QuadraticInteraction",
    "ResidualUnit",
    "Scale",
    "field_pairs",
]

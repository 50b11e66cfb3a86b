"""One YAML file describes a run."""

from fwfm_keras.autoconfig.draft import Draft
from fwfm_keras.autoconfig.infer import infer
from fwfm_keras.config.data import DataConfig
from fwfm_keras.config.labels import LabelConfig
from fwfm_keras.config.load import FORMAT_VERSION, Config, load, parse
from fwfm_keras.config.model import ModelConfig
from fwfm_keras.config.pipeline import PipelineConfig
from fwfm_keras.config.prune import PruneConfig
from fwfm_keras.config.serving import ServingConfig
from fwfm_keras.config.train import TrainConfig

__all__ = [
    "FORMAT_VERSION",
    "Config",
    "DataConfig",
    "Draft",
    "LabelConfig",
    "ModelConfig",
    "PipelineConfig",
    "PruneConfig",
    "ServingConfig",
    "TrainConfig",
    "infer",
    "load",
    "parse",
]

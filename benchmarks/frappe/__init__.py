"""Accuracy on Frappe. The folder that you pass holds {train,validation,test}.csv.gz."""

from pathlib import Path
from typing import Any

import yaml

import fwfm_keras as fk
from fwfm_keras.config import Config
from fwfm_keras.training import Rows


def load(name: str, folder: Path, **sections: Any) -> Config:
    """One of the configurations here, on the files in `folder`, with some settings replaced."""
    settings = yaml.safe_load(Path(__file__).with_name(f"{name}.yaml").read_text())
    for section, changes in sections.items():
        settings[section] |= changes
    return fk.config.parse(settings, folder)


def encode(config: Config) -> list[Rows]:
    """The training, validation and test rows."""
    log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
    encoder.adapt(log.batches("train"))
    return [Rows(config, encoder, log.batches(split)) for split in ("train", "validation", "test")]

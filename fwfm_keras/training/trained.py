"""What training gives, and the folder from which a later run starts."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import keras

from fwfm_keras.fields import FieldEncoder
from fwfm_keras.store.documents import reading, write_document

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Trained:
    """A model at its best epoch, with its optimiser.

    `metrics` are of the validation rows. `device` says where it trained, and is not saved.
    """

    model: keras.Model
    encoder: FieldEncoder
    history: list[dict[str, float]]
    metrics: dict[str, float]
    device: str = field(default="", kw_only=True)

    def save(self, folder: str | os.PathLike[str]) -> None:
        path = Path(folder)
        path.mkdir(parents=True, exist_ok=True)
        self.model.save(path / "model.keras")
        self.encoder.save(path / "encoder.json")
        # Last, so that a folder that has this file is whole.
        record = {"history": self.history, "metrics": self.metrics}
        write_document(path / "training.json", FORMAT_VERSION, record)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        path = Path(folder)
        with reading(path / "training.json", "a training record", FORMAT_VERSION) as record:
            history, metrics = record["history"], record["metrics"]
        model = keras.saving.load_model(path / "model.keras")
        return cls(model, FieldEncoder.load(path / "encoder.json"), history, metrics)

"""The result of training, and the folder from which a later run starts."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import keras

from fwfm_keras.fields import FieldEncoder
from fwfm_keras.json_text import plain, with_nan
from fwfm_keras.store import files
from fwfm_keras.store.documents import reading, write_document
from fwfm_keras.store.files import Location
from fwfm_keras.store.model_store import TRAINING_RECORD
from fwfm_keras.training.schedule import Settings

FORMAT_VERSION = 1
_BEFORE_REFIT = "before_refit"


class Course(NamedTuple):
    """How a model reached its best epoch.

    Attributes:
        rows: the number of training rows.
        batch_size: the number of rows in a step.
        path: the settings of each epoch on the way.
        has_converged: whether training ended by itself, and not at the limit of `train.epochs`.
        level_recency: the recency of the rows whose mean label the mean score is set to.
    """

    rows: int
    batch_size: int
    path: list[Settings]
    has_converged: bool
    level_recency: float


@dataclass(frozen=True)
class Trained:
    """Holds a model at its best epoch, with its optimiser state and its encoder.

    Args:
        model: the compiled model.
        encoder: the encoder that it was trained with.
        history: the training loss and the metrics at each validation.
        metrics: the metrics of the validation rows.
        device: where the model was trained. This is not saved.
        course: what `refit` repeats. This is not saved either.
        before_refit: if the model has learned from the validation rows too, the model that had not.
            The metrics are that model's.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(min_count=1)})
        >>> encoder.adapt({"site": ["a", "b"]})
        >>> model = fk.models.LR(encoder.layout)
        >>> fk.training.Trained(model, encoder, [], {"auc": 0.5}).save("state")
        >>> fk.training.Trained.load("state").metrics
        {'auc': 0.5}
    """

    model: keras.Model
    encoder: FieldEncoder
    history: list[dict[str, float]]
    metrics: dict[str, float]
    device: str = field(default="", kw_only=True)
    course: Course | None = field(default=None, kw_only=True)
    before_refit: "Trained | None" = field(default=None, kw_only=True)

    def save(self, folder: Location) -> None:
        """Writes the training state to a folder, which may be a URL."""
        with files.local_target(folder, last=TRAINING_RECORD) as path:
            path.mkdir(parents=True, exist_ok=True)
            self.model.save(path / "model.keras")
            self.encoder.save(path / "encoder.json")
            if self.before_refit:
                self.before_refit.save(path / _BEFORE_REFIT)
            files.flush(*path.iterdir())
            # This file comes last, so a folder that has it is complete.
            record = plain({"history": self.history, "metrics": self.metrics})
            write_document(path / TRAINING_RECORD, FORMAT_VERSION, record)
            files.flush(path / TRAINING_RECORD, path, path.parent)

    @classmethod
    def load(cls, folder: Location) -> Self:
        """Reads a folder that `save` wrote."""
        with files.local_source(folder) as path:
            with reading(path / TRAINING_RECORD, "a training record", FORMAT_VERSION) as record:
                history, metrics = (
                    list(map(with_nan, record["history"])),
                    with_nan(record["metrics"]),
                )
            model = keras.saving.load_model(path / "model.keras")
            encoder, earlier = FieldEncoder.load(path / "encoder.json"), path / _BEFORE_REFIT
            before_refit = cls.load(earlier) if earlier.exists() else None
            return cls(model, encoder, history, metrics, before_refit=before_refit)

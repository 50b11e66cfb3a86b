"""What the Trainer's Model artifact holds."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from tfx.types import Artifact
from tfx.utils import path_utils

from fwfm_keras import FieldEncoder, serving
from tfx_pipeline import storage
from tfx_pipeline.lineage import Lineage


@dataclass(frozen=True)
class ModelFolder:
    """The `training_state` and `statistics` are for the next run, and are not pushed."""

    uri: str

    @classmethod
    def given(cls, inputs: Mapping[str, list[Artifact]], key: str) -> Self | None:
        return cls(inputs[key][0].uri) if inputs.get(key) else None

    @property
    def saved_model(self) -> str:
        return path_utils.serving_model_dir(self.uri)

    @property
    def training_state(self) -> str:
        return os.path.join(self.uri, "Training")

    @property
    def statistics(self) -> str:
        return os.path.join(self.uri, "Statistics")

    @property
    def report(self) -> str:
        return os.path.join(self.uri, "report.html")

    def lineage(self) -> Lineage:
        return Lineage.read(Lineage.path(self.saved_model))

    def encoder(self) -> FieldEncoder:
        path = os.path.join(self.saved_model, serving.served.EXTRAS, serving.served.ENCODER)
        with storage.local_source(path) as local:
            return FieldEncoder.load(local)

"""What the Trainer's Model artifact holds."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from tfx.types import Artifact
from tfx.utils import path_utils

from fwfm_keras import FieldEncoder
from fwfm_keras.store import files
from tfx_pipeline.state.lineage import PipelineLineage
from tfx_pipeline.state.version import Version


@dataclass(frozen=True)
class ModelArtifact:
    """The parts of the artifact. `training_state` and `statistics` stay here, for the next run."""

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

    @property
    def version(self) -> Version:
        return Version(self.saved_model)

    def lineage(self) -> PipelineLineage:
        return PipelineLineage.read(os.path.join(self.saved_model, PipelineLineage.FILE))

    def encoder(self) -> FieldEncoder:
        return self.version.encoder()

    def training_encoder(self) -> FieldEncoder:
        """Returns the training state's encoder, which also has the counts of target statistics."""
        path = os.path.join(self.training_state, "encoder.json")
        return FieldEncoder.load(path) if files.exists(path) else self.encoder()

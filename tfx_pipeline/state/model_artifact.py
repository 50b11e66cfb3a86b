"""What the Trainer's Model artifact holds."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from tfx.types import Artifact
from tfx.utils import path_utils

from fwfm_keras import FieldEncoder, serving
from fwfm_keras.config import Config
from fwfm_keras.runs import steps
from fwfm_keras.store import files
from fwfm_keras.store.lineage import Record
from fwfm_keras.training import Trained
from tfx_pipeline.state.lineage import PipelineLineage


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

    def write(self, trained: Trained, config: Config, rows: steps.Batches, lineage: Record) -> None:
        """Writes the export, the training state, and the report on the evaluation rows."""
        results = steps.results(trained, config)
        serving.write_saved_model(
            trained.model, trained.encoder, self.saved_model, lineage=lineage, **results
        )
        trained.save(self.training_state)
        steps.write_report(self.report, trained, config, rows)

    def lineage(self) -> PipelineLineage:
        return PipelineLineage.read(os.path.join(self.saved_model, PipelineLineage.FILE))

    def encoder(self) -> FieldEncoder:
        path = os.path.join(self.saved_model, serving.served.EXTRAS, serving.served.ENCODER)
        with files.local_source(path) as local:
            return FieldEncoder.load(local)

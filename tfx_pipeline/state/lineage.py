"""What the pipeline made a model from. The record is stored inside the SavedModel."""

import pydantic

from fwfm_keras.store.lineage import PIPELINE_FILE, Record
from tfx_pipeline.state.source import File, Source


class PipelineLineage(Record):
    """Records a model's data and ancestry, in the detail that later runs need.

    Attributes:
        id: the same in every copy of this model, and in no other model.
        columns: "token" or "number" for each input.
        base: the artifact that training started from.
        inherited_files: the latest files that the models before it trained on.
        unseen: for each field, the out-of-vocabulary fraction of the evaluation rows.
    """

    FILE = PIPELINE_FILE

    id: str
    source: Source
    columns: dict[str, str]
    base: str | None = None
    inherited_files: list[File] = pydantic.Field(default_factory=list)
    unseen: dict[str, float] = pydantic.Field(default_factory=dict)

    @property
    def trained_files(self) -> list[File]:
        return list(dict.fromkeys([*self.inherited_files, *self.source.trained_files]))

"""What the pipeline made a model from. The record is stored inside the SavedModel."""

import pydantic

from fwfm_keras.store.lineage import PIPELINE_FILE, Record
from tfx_pipeline.state.source import Source


class PipelineLineage(Record):
    """Records a model's data and ancestry, in the detail that later runs need.

    Attributes:
        id: the same in every copy of this model, and in no other model.
        base: the artifact that training started from.
        unseen: for each field, the out-of-vocabulary fraction of the evaluation rows.
    """

    FILE = PIPELINE_FILE

    id: str
    source: Source
    base: str | None = None
    unseen: dict[str, float] = pydantic.Field(default_factory=dict)

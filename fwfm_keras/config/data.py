"""The `data` section: which files to read, and what their columns mean."""

from typing import Annotated, Self

import pydantic

from fwfm_keras.config.section import Location, Section
from fwfm_keras.data import ReadOptions


class DataConfig(ReadOptions, Section):
    """Describes a click log. This section also takes the options of `ReadOptions`.

    Attributes:
        train: a file, folder or glob, as a path or a URL, or a list of those.
        validation: a file, folder or glob for the validation rows.
        test: the same, for rows that are only scored and never affect training.
        validation_share: the fraction of `train` that is held out if `validation` is not set.
        label: the column to predict.
        positive_label: the label that means a click, if it is not 1, true or yes.
        keep_negatives: the fraction of non-clicks to train on (negative downsampling). The served
            scores are corrected for it.
        weight: a column of sample weights.
        time: the column that says when each row happened. The latest rows are held out.
        group: a column such as the request or the session. A group's rows are held out together,
            and group AUC is measured within each group.

    Example:
        >>> fk.config.DataConfig(train="logs/", label="click").validation_share
        0.1
    """

    train: Location | Annotated[tuple[Location, ...], pydantic.Field(min_length=1)]
    validation: Location | None = None
    test: Location | None = None
    validation_share: Annotated[float, pydantic.Field(ge=1e-6, le=0.5)] = 0.1
    label: str
    positive_label: Annotated[str, pydantic.Field(coerce_numbers_to_str=True)] | None = None
    keep_negatives: Annotated[float, pydantic.Field(gt=0, le=1)] = 1.0
    weight: str | None = None
    time: str | None = None
    group: str | None = None

    @property
    def train_locations(self) -> tuple[str, ...]:
        """`train` as a tuple."""
        return (self.train,) if isinstance(self.train, str) else self.train

    @property
    def source(self) -> str:
        """`train` as text for a message."""
        return ", ".join(self.train_locations)

    @pydantic.model_validator(mode="after")
    def _check_roles(self) -> Self:
        roles = list(filter(None, (self.label, self.weight, self.time, self.group)))
        if len(set(roles)) < len(roles):
            raise ValueError("`label`, `weight`, `time` and `group` must be different columns")
        return self

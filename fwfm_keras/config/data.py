"""The `data` section: which files to read, and what their columns mean."""

from typing import Annotated, Self

import pydantic

from fwfm_keras.config.section import Section
from fwfm_keras.data import ReadOptions

# Text, not `Path`, which would fold the two slashes of `gs://`.
Location = Annotated[
    str,
    pydantic.BeforeValidator(lambda value: getattr(value, "__fspath__", lambda: value)()),
    pydantic.Field(min_length=1),
]


class DataConfig(ReadOptions, Section):
    """A click log. The options of `ReadOptions` belong here too.

    Attributes:
        train: a file, folder or glob, local or at a URI that TensorFlow can open.
        validation: as `train`. By default, `validation_share` of the training rows is held out.
        test: as `train`. It is only ever scored.
        label: the column to predict.
        positive_label: the label that means a click, where it is not 1, true or yes.
        keep_negatives: train on this share of the non-clicks. Served scores are corrected.
        weight: a column that says how much each row counts.
        group: a column, such as the user, within which group AUC is measured.
    """

    train: Location
    validation: Location | None = None
    test: Location | None = None
    validation_share: Annotated[float, pydantic.Field(ge=1e-6, le=0.5)] = 0.1
    label: str
    positive_label: Annotated[str, pydantic.Field(coerce_numbers_to_str=True)] | None = None
    keep_negatives: Annotated[float, pydantic.Field(gt=0, le=1)] = 1.0
    weight: str | None = None
    group: str | None = None

    @pydantic.model_validator(mode="after")
    def _check_roles(self) -> Self:
        roles = [name for name in (self.label, self.weight, self.group) if name is not None]
        if len(set(roles)) < len(roles):
            raise ValueError("`label`, `weight` and `group` must be different columns")
        return self

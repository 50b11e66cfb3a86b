"""The `data` section: which files to read, and what their columns mean."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import pydantic

from fwfm_keras.config.labels import LabelConfig, PositiveLabel, conditions, with_both_keys
from fwfm_keras.config.section import Location, Section
from fwfm_keras.data import ReadOptions


class DataConfig(ReadOptions, Section):
    """Describes a click log. This section also takes the options of `ReadOptions`.

    Attributes:
        train: a file, folder or glob, as a path or a URL, or a list of those.
        validation: a file, folder or glob for the validation rows.
        test: the same, for rows that are only scored and never affect training.
        validation_share: the fraction of `train` that is held out if `validation` is not set.
        label: the column to predict. With `labels`, it is the first of them.
        labels: several columns to predict, each with its `LabelConfig`, in place of `label`. The
            first is the primary label. With `label`, this holds that one name.
        positive_label: the label that means a click, if it is not 1, true or yes.
        keep_negatives: the fraction of non-clicks to train on (negative downsampling). The served
            scores are corrected for it.
        weight: a column of sample weights.
        trials: the column of impressions in an aggregated log, whose labels are counts.
        rates: whether the labels are rates from 0 to 1, out of as many trials as `weight` says.
            The commands see this by themselves, if the log's first rows show it.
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
    labels: dict[str, LabelConfig] = pydantic.Field(default_factory=dict)
    positive_label: PositiveLabel = None
    keep_negatives: Annotated[float, pydantic.Field(gt=0, le=1)] = 1.0
    weight: str | None = None
    trials: str | None = None
    rates: bool = False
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

    @property
    def weighted_by(self) -> str | None:
        """The column of weights in the batches of a `ClickLog`, if there is one."""
        return self.trials or self.weight

    @property
    def counts_rows(self) -> bool:
        """Whether the weights are frequencies, so that a weight of 5 is five observations."""
        return bool(self.trials) or self.rates

    def positive_label_of(self, name: str) -> str | None:
        """Returns the value that is positive for one label, or None for the usual ones."""
        own = self.labels[name].positive_label
        return self.positive_label if own is None else own

    @pydantic.model_validator(mode="before")
    @classmethod
    def _fill_labels(cls, settings: Any) -> Any:
        return with_both_keys(settings) if isinstance(settings, Mapping) else settings

    @pydantic.model_serializer(mode="wrap")
    def _without_implied_labels(self, dump: pydantic.SerializerFunctionWrapHandler) -> Any:
        settings = dump(self)
        if self.labels == {self.label: LabelConfig()}:
            settings.pop("labels", None)
        return settings

    @pydantic.model_validator(mode="after")
    def _check_roles(self) -> Self:
        roles = list(filter(None, (*self.labels, self.weight, self.trials, self.time, self.group)))
        if twice := [name for name in roles if roles.count(name) > 1]:
            raise ValueError(
                "`label`, `weight`, `trials`, `time` and `group` must be different columns, "
                f"and {twice[0]!r} is two of them"
            )
        return self

    @pydantic.model_validator(mode="after")
    def _check_labels(self) -> Self:
        names = list(self.labels)
        needs = {name: conditions(self.labels, name) for name in names}
        for at, name in enumerate(names):
            if later := [given for given in needs[name] if given not in names[:at]]:
                raise ValueError(f"{name!r} is given {later[0]!r}, so put {later[0]!r} before it")
            if at and self.keep_negatives < 1 and self.label not in needs[name]:
                raise ValueError(
                    f"`keep_negatives` drops rows by their {self.label!r}, which would distort the "
                    f"scores of {name!r}. Remove it, or give {name!r} `given: {self.label}`"
                )
        return self

    @pydantic.model_validator(mode="after")
    def _check_totals(self) -> Self:
        if self.rates and (self.trials or not self.weight):
            raise ValueError("`rates` needs the trials' column as `weight`, and no `trials`")
        if self.trials and self.weight:
            raise ValueError(
                "give `trials` or `weight`, not both. To weight an aggregated log, multiply each "
                "row's trials and clicks by its weight; they need not be whole numbers"
            )
        if self.counts_rows and any(map(self.positive_label_of, self.labels)):
            raise ValueError("an aggregated log's labels are numbers, so remove `positive_label`")
        return self

"""The `pipeline` section: what `fwfm-tfx` needs beyond training. It imports no TFX."""

import re
from typing import Annotated, Literal, Self

import pydantic
from pydantic import NonNegativeFloat, PositiveInt

from fwfm_keras.config.section import Section

Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]


class DataGates(Section):
    """Limits how far the newest rows may be from the served model's data. None turns a check off.

    Attributes:
        max_blank_jump: the rise in a column's fraction of missing values.
        max_unseen_jump: the rise in a field's out-of-vocabulary fraction under the served model.
        max_drift: the largest change in a token's frequency, or in a number's distribution.
        max_bias_unseen_jump: `max_unseen_jump` for a bias field, whose values should hardly change.
        max_bias_drift: `max_drift` for a bias field.
        max_label_ratio: the factor by which the click-through rate may fall or rise.
        max_later_label_ratio: the same for each label after the first, on the rows that count for
            it, such as the fraction of clicks that convert.
        max_loss_jump: the fraction by which the served model's normalised loss on a new file may
            exceed that on its own validation rows.
        min_rows_ratio: the newest day's fewest rows, as a fraction of a usual day's.
        max_age_hours: how long the newest day may stay the newest, with `pipeline.days`.
        ignore: fields that are expected to change, such as a date.
    """

    max_blank_jump: Fraction | None = 0.2
    max_unseen_jump: Fraction | None = 0.5
    max_drift: Fraction | None = 0.4
    max_bias_unseen_jump: Fraction | None = 0.05
    max_bias_drift: Fraction | None = 0.2
    max_label_ratio: Annotated[float, pydantic.Field(gt=1)] | None = 2.0
    max_later_label_ratio: Annotated[float, pydantic.Field(gt=1)] | None = 1.4
    max_loss_jump: NonNegativeFloat | None = 0.1
    min_rows_ratio: Fraction | None = 0.2
    max_age_hours: NonNegativeFloat | None = 36
    ignore: tuple[str, ...] = ()


class Limits(Section):
    """Sets what a model must reach on a set of rows. None turns a check off.

    Attributes:
        min_auc: the lowest AUC that passes.
        max_loss: the highest log loss that passes, or the highest RMSE for a regression.
        max_regression: the fraction by which the loss may exceed the served model's.
        max_calibration_error: the fraction by which predicted clicks may differ from real ones.
    """

    min_auc: Fraction | None = None
    max_loss: NonNegativeFloat | None = None
    max_regression: NonNegativeFloat | None = 0.005
    max_calibration_error: NonNegativeFloat | None = 0.2


class SliceGates(Limits):
    """Limits that hold for each value of `field` with at least `min_rows` evaluation rows."""

    field: str
    min_rows: PositiveInt = 500


class ModelGates(Limits):
    """Limits on all the evaluation rows, and on slices of them.

    Attributes:
        beat_base_rate: refuse a model that is no better than predicting the mean label.
        labels: the limits of labels after the first. One that is not named here has the first
            label's `max_regression` and `max_calibration_error`, and no fixed limits.
    """

    beat_base_rate: bool = True
    slices: tuple[SliceGates, ...] = ()
    labels: dict[str, Limits] = pydantic.Field(default_factory=dict)


class Gates(Section):
    """The checks that stop a push. A difference counts only beyond `sigmas` standard errors."""

    data: DataGates = DataGates()
    model: ModelGates = ModelGates()
    sigmas: NonNegativeFloat = 3.0


class Days(Section):
    """Reads `data.train` as a series of days.

    Attributes:
        window: how many of the newest days to train on.
        pattern: a regular expression that finds the day in a file's path. The numbers in the
            match order the days.
        warm_start: start from the served model's weights and optimiser state.
    """

    window: PositiveInt = 7
    pattern: re.Pattern[str] = re.compile(r"(?<!\d)20\d\d[-/_]?\d\d[-/_]?\d\d(?!\d)")
    warm_start: bool = True


class Tune(Section):
    """The search of `fwfm tune`, before each training. It leaves the fields as they are.

    Attributes:
        space: the choices for each setting, such as `model.embedding_dim`. Without it, the search
            tries its usual presets and settings.
        trials: the largest number of trainings.
        minutes: a time budget for them.
    """

    space: dict[
        Annotated[str, pydantic.Field(pattern=r"^(model|train)\.\w+$")],
        Annotated[list[pydantic.JsonValue], pydantic.Field(min_length=1)],
    ] = pydantic.Field(default_factory=dict)
    trials: PositiveInt = 8
    minutes: pydantic.PositiveFloat | None = None


class Score(Section):
    """Files to score with each model that passes. `keys` are columns to keep beside the scores."""

    files: str
    keys: tuple[str, ...] = ()


class Infra(Section):
    """Starts a real TF Serving on each candidate before it is pushed."""

    engine: Literal["docker", "kubernetes"]
    serving_version: str = "2.20.0"


class PipelineConfig(Section):
    """Holds the settings of the TFX pipeline.

    Attributes:
        days: reads `data.train` as a series of days.
        gates: the checks on the data and on the model that can stop a push.
        tune: adds a hyperparameter search.
        score: adds batch scoring after each push.
        infra: adds a test on a real TF Serving.
        root: a folder or URL for the artifacts. The default is the model folder plus `.tfx`.
        metadata: the local SQLite file of ML Metadata. The default is inside `root`.
        keep_runs: how many of the newest runs keep their artifacts.
        beam_args: options for Beam, such as `--runner=FlinkRunner`.
        readers: how many Beam workers share each input file.

    Example:
        >>> fk.config.PipelineConfig(days={"window": 3}).days.warm_start
        True
    """

    days: Days | None = None
    gates: Gates = Gates()
    tune: Tune | None = None
    score: Score | None = None
    infra: Infra | None = None
    root: str | None = None
    metadata: str | None = None
    keep_runs: PositiveInt = 5
    beam_args: tuple[str, ...] = ()
    readers: PositiveInt = 1

    @pydantic.model_validator(mode="after")
    def _check_metadata(self) -> Self:
        if self.metadata and "://" in self.metadata:
            raise ValueError("`metadata` is an SQLite file, so it must be on a local disk")
        return self

"""What the search tries, in the order of the likely gain for the time that it takes.

A move proposes changes to the best configuration so far, or none if it does not apply. A group
holds moves that exclude each other, such as raising and lowering one setting.
"""

import contextlib
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fwfm_keras import serving
from fwfm_keras.config import Config
from fwfm_keras.errors import InputError
from fwfm_keras.fields import Timestamp
from fwfm_keras.models import PRESETS
from fwfm_keras.search.changes import Changes, apply
from fwfm_keras.search.encoded import Encoded
from fwfm_keras.search.trials import Measured

Move = Callable[[Measured], Changes]
Group = list[Move]

USUAL_PRESETS = ("FwFM", "FmFM", "LR", "FM", "FFM", "DeepFwFM")

# A preset's defaults for these suit it better than the values that were set for another one.
_OPTIMISER_DEFAULTS = {"train.optimizer": None, "train.learning_rate": None, "train.l2": None}
_SCHEDULE_DEFAULTS = {"train.batch_size": None, "train.patience": None, "train.averaging": None}
_MIN_COUNTS = (5, 20)


def default_moves(
    config: Config, presets: Sequence[str] | None = None, rows: Encoded | None = None
) -> list[Group]:
    """Returns the usual moves. They change fields only if the `rows` are given."""
    if presets is None:
        presets = USUAL_PRESETS if config.model.preset in PRESETS and not config.prune else ()
    others = [[_preset(name)] for name in presets]
    optional = _optional_fields(config) if rows else []
    omissions = [[_without_field(rank, optional)] for rank in range(len(optional))]
    # Down-sampled rows do not show how often a token occurred.
    has_counts = rows and config.data.keep_negatives == 1
    thresholds = [[_min_count(count, rows)] for count in _MIN_COUNTS if rows and has_counts]
    return [
        [_set(_OPTIMISER_DEFAULTS | _SCHEDULE_DEFAULTS)],
        [_more_epochs],
        _both_ways("train.l2", 3),
        _both_ways("train.learning_rate", 2.5),
        *others[:3],
        _both_ways("model.embedding_dim", 2),
        *thresholds[:1],
        *omissions[:3],
        *others[3:],
        [_adam],
        [_model_settings(hidden_units=[64, 64])],
        [_model_settings(dropout=0.2)],
        [_model_settings(batch_norm=True)],
        [_model_settings(form="vector")],
        [_model_settings(linear="FiLV"), _model_settings(linear="LW")],
        _both_ways("train.batch_size", 4),
        [_set({"train.averaging": 0.9})],
        *thresholds[1:],
        *omissions[3:],
        _both_ways("train.l2", 1.7),
    ]


def moves_within(space: Mapping[str, Sequence[Any]]) -> list[Group]:
    """Returns a move for each choice of each setting. The settings take turns."""
    choices = [(n, key, value) for key, values in space.items() for n, value in enumerate(values)]
    return [[_set({key: value})] for _, key, value in sorted(choices, key=lambda each: each[0])]


def start_within(space: Mapping[str, Sequence[Any]], config: Config) -> Config:
    """Returns the first valid combination of the choices. The configuration's own come first."""
    choices = (
        sorted(values, key=lambda value: value != setting(config, key))
        for key, values in space.items()
    )
    for values in itertools.product(*choices):
        with contextlib.suppress(InputError):  # A preset may lack another key's setting.
            return apply(config, dict(zip(space, values, strict=True)))
    raise InputError("pipeline.tune.space: no combination of the choices is valid.")


def setting(config: Config, key: str) -> Any:
    """Returns a setting's value, which may be the preset's default, or None if it has none."""
    section, name = key.split(".")
    settings = config.model_dump(mode="json", include={section})[section]
    return ((_preset_defaults(config) if section == "model" else {}) | settings).get(name)


def _preset_defaults(config: Config) -> dict[str, Any]:
    parameters = inspect.signature(config.model.function()).parameters
    return {name: own.default for name, own in parameters.items() if own.default is not own.empty}


def _set(changes: Changes) -> Move:
    return lambda best: changes


def _both_ways(key: str, factor: float) -> Group:
    def scale(by: float) -> Move:
        def move(best: Measured) -> Changes:
            value = setting(best.config, key) or best.used.get(key.removeprefix("train."))
            if not value:
                return {}
            is_whole = isinstance(value, int)
            return {key: max(1, round(value * by)) if is_whole else float(f"{value * by:.2g}")}

        return move

    return [scale(factor), scale(1 / factor)]


def _more_epochs(best: Measured) -> Changes:
    epochs = best.config.train.epochs
    return {"train.epochs": 4 * epochs} if len(best.history) == epochs else {}


def _adam(best: Measured) -> Changes:
    is_adam = best.config.train.optimizer == "adam"
    return {} if is_adam else _OPTIMISER_DEFAULTS | {"train.optimizer": "adam"}


def _preset(name: str) -> Move:
    def move(best: Measured) -> Changes:
        model = best.config.model
        settings = dict.fromkeys(f"model.{key}" for key in model.model_extra or ())
        changes = settings | _OPTIMISER_DEFAULTS | {"model.preset": name}
        return {} if name == model.preset else changes

    return move


def _model_settings(**settings: Any) -> Move:
    def move(best: Measured) -> Changes:
        accepted = _preset_defaults(best.config)
        changes = {f"model.{name}": value for name, value in settings.items() if name in accepted}
        return {key: value for key, value in changes.items() if value != setting(best.config, key)}

    return move


def _min_count(count: int, rows: Encoded) -> Move:
    def move(best: Measured) -> Changes:
        fields: Mapping[str, Any] = best.config.fields
        return {
            f"fields.{name}": {"min_count": count}
            for name, counts in rows.token_counts.items()
            if name in fields and ((fields[name].min_count <= counts) & (counts < count)).any()
        }

    return move


def _without_field(rank: int, optional: Sequence[str]) -> Move:
    def move(best: Measured) -> Changes:
        weakest = [name for name in best.weakest_fields if name in optional]
        return {f"fields.{name}": None for name in weakest[rank : rank + 1]}

    return move


def _optional_fields(config: Config) -> list[str]:
    """Returns the fields that nothing else in the configuration depends on."""
    gates, catalog = config.pipeline.gates, serving.read_catalog(config)
    needed = {config.data.group, *gates.data.ignore, *(own.field for own in gates.model.slices)}
    needed |= {config.data.time} if config.clock != Timestamp() else set()
    needed |= set(catalog.item_fields if catalog else ())
    for name, field in config.fields.items():
        # A bias field is there for the ranking, which the validation loss does not show.
        needed |= {name} if field.is_bias else set()
        # A list takes part in the vocabulary that it shares.
        needed |= {name, field.shares} if field.shares else set()
        others = set(field.reads(name)) - {name}
        # It may be the only reader of a needed column. A column's own field says how it is read.
        needed |= {name} if others & needed - config.fields.keys() else set()
        needed |= {column for column in others if config.columns[column] != "token"}
    return [name for name in config.fields if name not in needed]

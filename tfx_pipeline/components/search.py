"""The Tuner's search over the configuration's `pipeline.tune.space`."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import keras_tuner

import fwfm_keras as fk
from fwfm_keras.config import Config


class Search(keras_tuner.RandomSearch):
    """A random search in which `measure` trains on a configuration and returns its loss."""

    def __init__(self, config: Config, measure: Callable[[Config], float], folder: str) -> None:
        assert config.pipeline.tune
        self.config, self.measure = config, measure
        space = keras_tuner.HyperParameters()
        for key, choices in config.pipeline.tune.space.items():
            # As JSON, because keras-tuner takes no lists, such as `hidden_units`.
            space.Choice(key, [json.dumps(choice) for choice in choices])
        super().__init__(
            objective=keras_tuner.Objective("loss", "min"),
            max_trials=config.pipeline.tune.trials,
            seed=config.train.seed + 1,  # it takes 0 for no seed
            hyperparameters=space,
            directory=folder,
            project_name="search",
            overwrite=True,
        )

    def run_trial(self, trial: Any) -> float:
        try:
            return self.measure(apply(self.config, chosen(trial.hyperparameters.get_config())))
        except fk.TrainingError:
            return math.inf


def chosen(hyperparameters: Mapping[str, Any] | None) -> dict[str, Any]:
    """Returns the settings in keras-tuner's description of a trial."""
    values = hyperparameters["values"] if hyperparameters else {}
    return {key: json.loads(value) for key, value in values.items()}


def apply(config: Config, changes: Mapping[str, Any]) -> Config:
    """Returns a checked copy of the configuration, with changes such as `{"train.l2": 0.01}`."""
    settings = config.model_dump(mode="json")
    for key, value in changes.items():
        section, name = key.split(".")
        settings[section][name] = value
    try:
        return fk.config.parse(settings)
    except fk.InputError as error:
        raise fk.InputError(f"pipeline.tune.space: {error}") from None

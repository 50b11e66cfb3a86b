"""The search of `fwfm tune`, in the form of a keras-tuner object, which TFX's Tuner runs."""

import itertools
import json
import logging
from collections.abc import Mapping
from typing import Any

import keras_tuner
from keras_tuner.engine.base_tuner import BaseTuner

import fwfm_keras as fk
from fwfm_keras.config import Config
from fwfm_keras.search import changes, moves
from fwfm_keras.search.budget import Budget
from fwfm_keras.search.climbing import Search
from fwfm_keras.search.encoded import Encoded


class _Oracle(keras_tuner.Oracle):
    """Keeps the records of trials, and proposes nothing itself."""

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        return {"status": "RUNNING"}


class Tuner(BaseTuner):
    """Runs the search that `pipeline.tune` describes, and records its trials for keras-tuner."""

    def __init__(self, config: Config, rows: Encoded, folder: str) -> None:
        assert config.pipeline.tune
        self.config, self.options = config, config.pipeline.tune
        space = self.options.space
        start = moves.start_within(space, config)
        groups = moves.moves_within(space) if space else moves.default_moves(config)
        self.climb = Search(start, rows, groups, Budget(self.options.minutes))
        oracle = _Oracle(keras_tuner.Objective("loss", "min"), max_trials=self.options.trials)
        oracle.tune_new_entries, oracle.verbose = False, 0
        super().__init__(oracle, directory=folder, project_name="search", overwrite=True)

    def search(self) -> None:
        for trial in itertools.islice(self.climb, self.options.trials):
            change = "; ".join(changes.describe(trial.changes)) or "as given"
            logging.info("Trial %s: %s", change, trial.error or trial.outcome)
            if trial.metrics:
                self._record(trial.config, trial.metrics[self.config.task.loss_metric])

    def get_best_hyperparameters(self, num_trials: int = 1) -> list[keras_tuner.HyperParameters]:
        """Returns what the search kept. A trial with a lower loss may owe it to chance."""
        best = keras_tuner.HyperParameters()
        best.values = self._values(self.climb.best.config)
        return [best]

    def _record(self, config: Config, loss: float) -> None:
        record = self.oracle.create_trial(self.tuner_id)
        for key, value in self._values(config).items():
            record.hyperparameters.Fixed(key, value)
        self.oracle.update_trial(record.trial_id, {"loss": loss})
        record.status = "COMPLETED"
        self.oracle.end_trial(record)

    def _values(self, config: Config) -> dict[str, str]:
        """Returns the tuned settings as JSON, because keras-tuner takes no lists."""
        named = {key: moves.setting(config, key) for key in self.options.space or ["model.preset"]}
        settings = changes.between(self.config, config) | named
        return {key: json.dumps(value) for key, value in settings.items()}


def chosen(hyperparameters: Mapping[str, Any] | None) -> dict[str, Any]:
    """Returns the settings in keras-tuner's description of a trial."""
    values = hyperparameters["values"] if hyperparameters else {}
    return {key: json.loads(value) for key, value in values.items()}


def apply(config: Config, settings: Mapping[str, Any]) -> Config:
    """Returns a checked copy of the configuration, with changes such as `{"train.l2": 0.01}`."""
    try:
        return changes.apply(config, settings)
    except fk.InputError as error:
        raise fk.InputError(f"pipeline.tune.space: {error}") from None

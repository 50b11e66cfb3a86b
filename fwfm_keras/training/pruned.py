"""The recipe with a `prune:` section: train, cut, and train what is left."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras

from fwfm_keras.config import Config
from fwfm_keras.pruning import GradualPruning, shrink
from fwfm_keras.pruning.parts import Parts, survivors
from fwfm_keras.pruning.shrinking import build_like
from fwfm_keras.training.trained import Trained
from fwfm_keras.training.warm import NotAlike


class Stages:
    """Each stage is a run of the plain recipe, with folders of its own.

    The last trains the shrunk model, so whichever epoch it restores is fully pruned.

    Args:
        fit: the recipe, given all but its configuration and its keywords.
        config: a configuration with a `prune` section.
        options: the recipe's `checkpoints`, `logs`, `callbacks` and `progress`.
    """

    def __init__(self, fit: Callable[..., Trained], config: Config, **options: Any) -> None:
        assert config.prune
        self.fit, self.config, self.prune, self.options = fit, config, config.prune, options

    def run(self, model: keras.Model, base: Trained | None) -> Trained:
        """A small model, from an untrained dense one and an earlier result of either size."""
        with model.distribute_strategy.scope():
            small = self._like(base, model) if base and _is_shrunk(base.model) else None
        if small:
            return self._stage("shrunk", small, base)
        return self.prune_from(self._stage("dense", model, base))

    def prune_from(self, dense: Trained) -> Trained:
        """The stages that follow the dense one. Their history goes on from its."""
        cut = self._cut(dense)
        with cut.model.distribute_strategy.scope():
            start, small = shrink(cut.model), shrink(cut.model)
        tuned = self._stage("shrunk", small, Trained(start, cut.encoder, [], {}))
        epochs = [*dense.history, *cut.history, *tuned.history]
        history = [figures | {"epoch": number} for number, figures in enumerate(epochs, 1)]
        metrics = {f"dense_{name}": dense.metrics[name] for name in _HEADLINES & set(dense.metrics)}
        return dataclasses.replace(tuned, history=history, metrics=tuned.metrics | metrics)

    def _cut(self, dense: Trained) -> Trained:
        """A copy of the dense model with its last weights, however earlier epochs validated."""
        prune, last = self.prune, []
        pruning = GradualPruning(prune.mlp, prune.pairs, prune.embeddings, start=0, end=1)
        keep = keras.callbacks.LambdaCallback(
            on_train_end=lambda _: last.extend(pruning.model.get_weights())
        )
        epochs = prune.epochs or math.ceil(len(dense.history) / 2)
        settings = {"epochs": epochs, "patience": epochs, "averaging": 0.0}
        cut = self._stage("pruning", None, dense, pruning, keep, **settings)
        cut.model.set_weights(last)
        return cut

    def _like(self, base: Trained, dense: keras.Model) -> keras.Model:
        """An untrained model of the sizes that pruning would leave, with the base's pairs."""
        parts, pairs = Parts(dense), Parts(base.model).pairs.pairs
        dims, count, *units = (
            survivors(group.size, getattr(self.prune, group.kind)) for group in parts.groups()
        )
        if count != len(pairs) or parts.embedding.layout.names != base.encoder.layout.names:
            raise NotAlike("it was pruned to other field pairs")
        return build_like(parts, dims, pairs, units)

    def _stage(
        self,
        name: str,
        model: keras.Model | None,
        base: Trained | None,
        *callbacks: keras.callbacks.Callback,
        **settings: Any,
    ) -> Trained:
        options = dict(self.options)
        for key in ("checkpoints", "logs"):
            options[key] = options.get(key) and Path(options[key], name)
        options["callbacks"] = [*callbacks, *options.get("callbacks", ())]
        train = self.config.train.model_copy(update=settings)
        config = self.config.model_copy(update={"train": train, "prune": None})
        return self.fit(config, model=model, base=base, **options)

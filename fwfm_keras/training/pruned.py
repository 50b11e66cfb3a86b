"""The recipe with a `prune:` section: train, cut, and train what is left."""

import dataclasses
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras

from fwfm_keras.config import Config
from fwfm_keras.pruning import GradualPruning, shrink
from fwfm_keras.pruning.layers import SparseFwFMInteraction
from fwfm_keras.pruning.parts import Parts, survivors
from fwfm_keras.pruning.shrinking import build_like
from fwfm_keras.training.trained import Trained
from fwfm_keras.training.warm import NotAlike


class Stages:
    """Each stage is a run of the plain recipe, with its own checkpoints and logs.

    The last one trains the shrunk model, so whichever epoch it restores is fully pruned.

    Args:
        fit: the recipe with its rows filled in.
        config: a configuration that has a `prune` section.
        options: the recipe's `checkpoints`, `logs`, `callbacks` and `progress`.
    """

    def __init__(self, fit: Callable[..., Trained], config: Config, **options: Any) -> None:
        assert config.prune
        self.fit, self.config, self.prune, self.options = fit, config, config.prune, options

    def run(self, model: keras.Model, base: Trained | None) -> Trained:
        """Trains and prunes the dense model, unless the base is shrunk already: that goes on."""
        parts = Parts(model)  # First, so that a model of another kind costs no training.
        if base and any(isinstance(layer, SparseFwFMInteraction) for layer in base.model.layers):
            with model.distribute_strategy.scope():
                blank = self._shrunk_like(base, parts)
            return self._stage("shrunk", blank, base)
        return self.after(self._stage("dense", model, base))

    def after(self, dense: Trained) -> Trained:
        """The stages that follow the dense one, with the history of all three."""
        cut = self._cut(dense)
        with cut.model.distribute_strategy.scope():
            blank, start = shrink(cut.model), shrink(cut.model)
        small = self._stage("shrunk", blank, dataclasses.replace(cut, model=start))
        epochs = [*dense.history, *cut.history, *small.history]
        history = [figures | {"epoch": number} for number, figures in enumerate(epochs, 1)]
        before = {
            f"dense_{name}": dense.metrics[name]
            for name in ("auc", "log_loss", "rmse")
            if name in dense.metrics
        }
        return dataclasses.replace(small, history=history, metrics=small.metrics | before)

    def _cut(self, dense: Trained) -> Trained:
        """A pruned copy. It has the last step's weights, as the best epoch is the least pruned."""
        prune = self.prune
        pruning = GradualPruning(prune.mlp, prune.pairs, prune.embeddings, start=0, end=1)
        last: list[Any] = []
        keep = keras.callbacks.LambdaCallback(
            on_train_end=lambda _: last.extend(pruning.model.get_weights())
        )
        epochs = prune.epochs or math.ceil(len(dense.history) / 2)
        settings = {"epochs": epochs, "patience": epochs, "averaging": 0.0}
        with dense.model.distribute_strategy.scope():
            copy = keras.models.clone_model(dense.model)
        cut = self._stage("pruning", copy, dense, pruning, keep, **settings)
        cut.model.set_weights(last)
        return cut

    def _shrunk_like(self, base: Trained, parts: Parts) -> keras.Model:
        """An untrained model of the sizes that pruning would leave, with the base's pairs."""
        old = Parts(base.model).pairs
        dims, pairs, *units = (
            survivors(group.size, getattr(self.prune, group.kind)) for group in parts.groups()
        )
        if (pairs, parts.pairs.fields) != (len(old.pairs), old.fields):
            raise NotAlike("it was pruned to other field pairs")
        return build_like(parts, dims, old.pairs, units)

    def _stage(
        self,
        name: str,
        model: keras.Model,
        base: Trained | None,
        *callbacks: keras.callbacks.Callback,
        **settings: Any,
    ) -> Trained:
        options = dict(self.options)
        options["callbacks"] = [*callbacks, *options.get("callbacks", ())]
        if logs := options.get("logs"):
            options["logs"] = Path(logs, name)
        if checkpoints := options.get("checkpoints"):
            # The stage's own configuration has no `prune` section to tell its runs apart by.
            shares = () if name == "dense" else self.prune.model_dump().values()
            options["checkpoints"] = Path(checkpoints, "-".join(map(str, (name, *shares))))
        if options.get("progress"):
            print(f"stage: {name}", file=sys.stderr)
        train = self.config.train.model_copy(update=settings)
        config = self.config.model_copy(update={"train": train, "prune": None})
        return self.fit(config, model=model, base=base, **options)

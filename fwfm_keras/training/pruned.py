"""The training procedure with a `prune:` section: train, prune, then train what remains."""

import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fwfm_keras.config import Config
from fwfm_keras.pruning import GradualPruning, shrink
from fwfm_keras.pruning.parts import Parts
from fwfm_keras.training import devices
from fwfm_keras.training.distillation import scored_by
from fwfm_keras.training.fitting import with_train
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.schedule import RATE_CUT
from fwfm_keras.training.trained import Trained


@dataclass(frozen=True)
class Pruned(Trained):
    """A shrunk model, with the history of all stages and the dense model that it came from."""

    dense: Trained

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Saves the dense model, because a later run continues from it and prunes it again."""
        self.dense.save(folder)


class Stages:
    """Runs the training procedure once for each stage, each with its own checkpoints and logs.

    The last stage trains the shrunk model, so any epoch that it restores is fully pruned.

    Args:
        fit: The training procedure.
        config: A configuration that has a `prune` section.
        train: The training rows.
        options: The `validation`, `checkpoints`, `logs`, `callbacks` and `progress` for `fit`.
    """

    def __init__(
        self, fit: Callable[..., Trained], config: Config, train: Rows, **options: Any
    ) -> None:
        assert config.prune
        self.fit, self.config, self.prune = fit, config, config.prune
        self.train, self.options = train, options

    def run(self, model: keras.Model, base: Trained | None) -> Pruned:
        Parts(model).check(self.prune.embeddings)  # before any time is spent on training
        base = base.dense if isinstance(base, Pruned) else base
        return self.after(self._stage("dense", model, base, self.train))

    def after(self, dense: Trained) -> Pruned:
        """Runs the stages that follow the dense one.

        They use distillation from the dense model, because more epochs on the labels would overfit.
        They have no L2 penalty, because the dense model's scores already reflect it.
        """
        rows, prune = scored_by(dense.model, self.train), self.prune
        settings = {"l2": 0.0, "learning_rate": RATE_CUT * dense.history[0]["learning_rate"]}

        def distil(name: str, start: keras.Model, *callbacks: Any, **more: Any) -> Trained:
            with devices.scope(self.config.train.distribute):
                model = keras.models.clone_model(start)
            source = keras.models.clone_model(start)  # A base with no optimiser to carry over.
            source.set_weights(start.get_weights())
            base = Trained(source, dense.encoder, [], {})
            return self._stage(name, model, base, rows, *callbacks, **settings, **more)

        # Training restores its best epoch, which is the least pruned. We need the last epoch.
        pruning = GradualPruning(prune.mlp, prune.pairs, prune.embeddings, start=0, end=1)
        last: list[np.ndarray] = []
        keep = keras.callbacks.LambdaCallback(
            on_train_end=lambda _: last.extend(pruning.model.get_weights())
        )
        epochs = prune.epochs or math.ceil(len(dense.history) / 4)
        fixed = {"epochs": epochs, "patience": epochs, "averaging": 0.0}
        cut = distil("pruning", dense.model, pruning, keep, **fixed)
        cut.model.set_weights(last)
        small = distil("shrunk", shrink(cut.model))

        history = enumerate([*dense.history, *cut.history, *small.history], 1)
        compared = [name for name in self.config.task.metric_names[:2] if name in dense.metrics]
        return Pruned(
            small.model,
            small.encoder,
            [metrics | {"epoch": epoch} for epoch, metrics in history],
            small.metrics | {f"dense_{name}": dense.metrics[name] for name in compared},
            dense,
            device=small.device,
        )

    def _stage(
        self,
        name: str,
        model: keras.Model,
        base: Trained | None,
        rows: Rows,
        *callbacks: keras.callbacks.Callback,
        **settings: Any,
    ) -> Trained:
        options = dict(self.options)
        options["callbacks"] = [*callbacks, *options.get("callbacks", ())]
        if logs := options.get("logs"):
            options["logs"] = Path(logs, name)
        if checkpoints := options.get("checkpoints"):
            # The stage's own configuration has no `prune` section to tell its runs apart by.
            targets = () if name == "dense" else self.prune.model_dump().values()
            options["checkpoints"] = Path(checkpoints, "-".join(map(str, (name, *targets))))
        if options.get("progress"):
            print(f"stage: {name}", file=sys.stderr)
        config = with_train(self.config, **settings).model_copy(update={"prune": None})
        return self.fit(config, rows, model=model, base=base, **options)

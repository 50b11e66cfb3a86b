"""The callback that prunes while a model trains."""

import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from fwfm_keras.errors import InputError
from fwfm_keras.pruning.parts import Parts, survivors

# The paper prunes every 10 steps. A short run prunes more often, so that each change is small.
_MOST_STEPS_BETWEEN, _FEWEST_CUTS = 10, 50
# The paper's curve never reaches its target. Ours ends where this fraction of the way remains.
_REMAINDER = 0.02


class GradualPruning(keras.callbacks.Callback):
    """A callback that gradually sets the weakest parts of a DeepFwFM to zero during training.

    Call `shrink` afterwards to remove those parts. The sparsity rises as `1 - Dᵗ`, quickly at first
    and then slowly, with `t` scaled to the number of epochs given to `fit`. Parts that are already
    zero stay zero, so a run can resume or can continue from a pruned model.

    Args:
        mlp: The fraction of each hidden layer's units to remove.
        pairs: The fraction of the field pairs to remove.
        embeddings: The fraction of the embedding dimensions to remove.
        start: The fraction of the training steps after which pruning begins.
        end: The fraction of the training steps after which pruning is complete.
        then: Callbacks that choose an epoch, such as `EarlyStopping` and `ModelCheckpoint`. They
            see only the epochs that end fully pruned, so they never choose a larger model.

    Example:
        >>> stop = keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
        >>> callbacks = [GradualPruning(mlp=0.9, embeddings=0.25, then=[stop])]

    Reference: Deng et al., "DeepLight: Deep Lightweight Feature Interactions for Accelerating CTR
    Predictions in Ad Serving", 2021.
    """

    def __init__(
        self,
        mlp: float = 0.9,
        pairs: float = 0.8,
        embeddings: float = 0.0,
        *,
        start: float = 0.2,
        end: float = 0.7,
        then: Sequence[keras.callbacks.Callback] = (),
    ) -> None:
        super().__init__()
        self.targets = {"mlp": mlp, "pairs": pairs, "embeddings": embeddings}
        for name, fraction in self.targets.items():
            if not 0 <= fraction < 1:
                raise InputError(f"`{name}` must be at least 0 and less than 1, not {fraction!r}.")
        if not 0 <= start < end <= 1:
            raise InputError(f"Expected 0 <= `start` < `end` <= 1, not {start!r} and {end!r}.")
        self.start, self.end, self.then = start, end, then

    def on_train_begin(self, logs: Any = None) -> None:
        if not self.params["steps"]:
            raise InputError("Pruning needs the number of steps. Pass `steps_per_epoch` to `fit`.")
        Parts(self.model).check(self.targets["embeddings"])
        self._total = self.params["epochs"] * self.params["steps"]
        ramp = self._total * (self.end - self.start)
        self._between = min(_MOST_STEPS_BETWEEN, ramp / _FEWEST_CUTS)
        self._masks: list[np.ndarray] = []
        self._step = self._last_cut = 0
        self._judges = keras.callbacks.CallbackList(
            list(self.then), model=self.model, **self.params
        )
        self._judges.on_train_begin(logs)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._first_step = epoch * self.params["steps"]
        # The masks are read this late because another callback may restore the weights first.
        self._masks = self._masks or [group.alive() for group in Parts(self.model).groups()]
        self._judges.on_epoch_begin(epoch, logs)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._step = self._first_step + batch + 1
        # Also prune after an epoch's last step, so that the validated and saved model is pruned.
        if self._step - self._last_cut >= self._between or batch + 1 >= self.params["steps"]:
            self._cut()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._progress() == 1:
            self._judges.on_epoch_end(epoch, logs)

    def on_train_end(self, logs: Any = None) -> None:
        self._judges.on_train_end(logs)
        if self._masks and self._progress() < 1:
            warnings.warn(
                "Training stopped before the pruning was complete. Give `EarlyStopping` to "
                "GradualPruning as `then=[...]`, not to `fit`.",
                stacklevel=2,
            )

    def _progress(self) -> float:
        """Returns how far the sparsities have moved towards their targets, from 0 to 1."""
        time = np.clip((self._step / self._total - self.start) / (self.end - self.start), 0, 1)
        return (1 - _REMAINDER**time) / (1 - _REMAINDER)

    def _cut(self) -> None:
        self._last_cut = self._step
        # On JAX, reading `self.model` is what brings the weights up to date.
        parts = Parts(self.model)
        for group, mask in zip(parts.groups(), self._masks, strict=True):
            count = survivors(group.size, self.targets[group.kind] * self._progress())
            if count < mask.sum():
                if group.kind == "embeddings" and mask.all():
                    parts.align()
                ranking = np.argsort(np.where(mask, -group.magnitudes(), np.inf), kind="stable")
                mask[ranking[count:]] = False
            if not mask.all():  # Repeat this each time, because the optimiser updates zeros too.
                group.keep(mask)

"""Measures what more features would add to the trial's predictions."""

import numpy as np

from fwfm_keras.autoconfig.trial import PENALTY, Trial


class Stack:
    """A logistic regression on the trial's predictions and on the features added so far."""

    def __init__(self, trial: Trial) -> None:
        self._trial, rows = trial, trial.folds.is_judged
        self._labels = trial.labels[rows].astype(np.float32)
        self._features, self._weights = trial.predictions[None, rows], np.ones(1, np.float32)
        self.add(np.ones_like(self._features))

    def add(self, features: np.ndarray) -> None:
        """Fits again, with more features. Each is a row of the array."""
        self._weights = np.pad(self._weights, (0, len(features)))
        self._features = features = np.vstack([self._features, features])
        penalty = PENALTY * np.eye(len(features))
        for _ in range(4):  # Newton's method
            logits = self._weights @ features
            self.residuals, self._curvatures = self._trial.slopes(logits, self._labels)
            self._weighted = features * self._curvatures
            self._inverse = np.linalg.inv(self._weighted @ features.T + penalty)
            self._weights += self._inverse @ (features @ self.residuals)
        self.loss = float(np.sum(np.logaddexp(0, logits) - self._labels * logits))

    def gain(self, features: np.ndarray) -> float:
        """Estimates by how many nats `add` would lower the loss, as a score test does."""
        slopes, shared = features @ self.residuals, features @ self._weighted.T
        own = features * self._curvatures @ features.T - shared @ self._inverse @ shared.T
        return float(slopes @ np.linalg.solve(own + PENALTY * np.eye(len(own)), slopes) / 2)

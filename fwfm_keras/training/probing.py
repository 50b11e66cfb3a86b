"""Finds a learning rate at which a large log's first steps do not overshoot.

The search cannot mend that later: the first steps leave noise in the vectors of the many rare ids,
which few later steps touch.
"""

import keras

from fwfm_keras.config import Config
from fwfm_keras.training import feed
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.snapshots import restore, snapshot

STEPS, CUT, MOST_CUTS = 128, 0.4, 2
# Steps overshoot if their mean loss is this many times that of a constant prediction.
OVERSHOOT = 1.02


def lower_rate_until_stable(
    config: Config, model: keras.Model, rows: Rows, batch_size: int, constant_loss: float
) -> None:
    """Takes some steps and undoes them, and lowers the optimiser's rate while they overshoot."""
    optimizer = model.optimizer
    dataset = feed.dataset(rows.recent(0), batch_size, [config.train.seed], config.train.oov_rate)
    for _ in range(MOST_CUTS):
        start = snapshot(model)
        history = model.fit(dataset, steps_per_epoch=STEPS, shuffle=False, verbose=0).history
        restore(model, start)
        if history["loss"][0] < OVERSHOOT * constant_loss:
            return
        optimizer.learning_rate = CUT * optimizer.learning_rate

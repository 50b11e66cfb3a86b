"""Widens the gates that consult an earlier model, by its age and by the noise in its record.

A model knows fewer of each later day's values. With fixed limits, a few refused nights would make
every healthy night after them fail too.
"""

import math

from fwfm_keras.config.pipeline import Gates

_UNSEEN_A_DAY, _LOSS_A_DAY = 0.1, 0.03


def allowing_for(gates: Gates, age: int, validation_rows: int | None) -> Gates:
    """Returns the gates for a model whose newest rows are `age` days before tonight's."""
    missed = max(age - 1, 0)
    # This is about the standard error of a normalised loss, as a fraction of it.
    noise = 1.5 / math.sqrt(validation_rows) if validation_rows else 0.0
    rises = {
        "max_unseen_jump": _UNSEEN_A_DAY * missed,
        "max_loss_jump": _LOSS_A_DAY * missed + noise,
    }
    limits = {key: getattr(gates.data, key) for key in rises}
    wider = {key: limit + rises[key] for key, limit in limits.items() if limit is not None}
    return gates.model_copy(update={"data": gates.data.model_copy(update=wider)})

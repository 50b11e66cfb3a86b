"""What training minimises: the sum of the labels' losses, over the rows that count for each."""

from collections.abc import Sequence
from typing import Any

import keras

from fwfm_keras.config import Config
from fwfm_keras.errors import InputError
from fwfm_keras.layers import Scale
from fwfm_keras.models import heads, structure
from fwfm_keras.tasks import Objective
from fwfm_keras.training.moments import Moments
from fwfm_keras.training.rows import Rows
from fwfm_keras.training.warm import matched_heads

_EVEN_ODDS = Moments(rows=2, weight=2.0, total=1.0, squares=1.0)


def label_heads(model: keras.Model, labels: Sequence[str]) -> dict[str, keras.Model]:
    """Each label's head. It refuses a model whose outputs are not these labels' scores."""
    found = heads(model)
    is_named = isinstance(model, keras.Function) and isinstance(model.output, dict)
    if len(labels) == len(found) == 1 and not is_named:
        return {labels[0]: model}
    if len(labels) > 1 and is_named and list(found) == list(labels):
        return found
    wanted = f"a dict of {', '.join(labels)}, in that order" if len(labels) > 1 else "one score"
    raise InputError(
        f"For the labels under `data`, the model's output must be {wanted}. "
        f"{model.name} has the outputs {', '.join(found)}."
    )


def unit_of(head: keras.Model) -> float:
    """The factor between a head's logit and its score, which only a regression has."""
    return getattr(structure.read(head).activation, "factor", 1.0)


def start_at_constants(
    config: Config, model: keras.Model, rows: Rows, base: keras.Model | None
) -> dict[str, Objective]:
    """Sets each head's unit, and its bias to the best constant. Returns each label's objective."""
    earlier = matched_heads(model, base, config.data.label) if base else {}
    objectives = {}
    for label, head in label_heads(model, rows.labels).items():
        moments, parts = rows.moments[label], structure.read(head)
        if not moments.varies and head in earlier and label != config.data.label:
            # One night may have no conversion. The earlier head then replaces this start.
            moments = _EVEN_ODDS
        if not moments.varies:
            found = f"{moments.mean:g} in every" if moments.weight else "known in no"
            counting = "" if label == config.data.label else " that counts for it"
            raise InputError(
                f"{config.data.source}: the column {label!r} is {found} training row{counting}, "
                "so there is nothing to learn."
            )
        scale = parts.activation if isinstance(parts.activation, Scale) else None
        # The earlier weights mean what they did only in the earlier unit.
        unit = unit_of(earlier[head]) if head in earlier else None
        objectives[label] = objective = config.task.objective(
            moments.mean, moments.variance, rows.kept(label), unit if scale else 1.0
        )
        if scale:
            scale.factor = objective.unit
        if parts.bias:
            parts.bias.bias.assign([objective.bias])
    return objectives


def compile_options(objectives: dict[str, Objective]) -> dict[str, Any]:
    """The `loss` and the `loss_weights` for `model.compile`."""
    losses = {label: own.loss for label, own in objectives.items()}
    weights = {label: own.unit**-2 for label, own in objectives.items()}
    if len(objectives) > 1:
        return {"loss": losses, "loss_weights": weights}
    [label] = objectives
    return {"loss": losses[label], "loss_weights": weights[label]}


def constant_loss(objectives: dict[str, Objective], rows: Rows) -> float:
    """The training loss of the best constant predictions."""
    return sum(rows.fraction(label) * own.constant_loss for label, own in objectives.items())

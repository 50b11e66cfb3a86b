"""Carries a trained model over to a new vocabulary."""

from typing import NamedTuple

import keras
import numpy as np
from keras.ops import convert_to_numpy

from fwfm_keras.errors import InputError
from fwfm_keras.fields import UNSEEN, FieldEncoder
from fwfm_keras.fields.vocabulary import WithVocabulary
from fwfm_keras.kernels.private import nested_layers
from fwfm_keras.layers import FieldBias, Poly2Interaction
from fwfm_keras.layers.weighted import WEIGHTED
from fwfm_keras.layout import RESERVED_IDS, FieldLayout
from fwfm_keras.models import heads
from fwfm_keras.models.transfer import tables
from fwfm_keras.optimizers import RowSparseOptimizer
from fwfm_keras.optimizers.base import is_table

Pair = tuple[keras.Variable, keras.Variable]

_OTHER_LAYERS = "it has other layers or other layer sizes"


class Origins(NamedTuple):
    """Where each id of a field, or each row of a table, comes from.

    Attributes:
        sources: the old id or row that it starts from.
        known: whether that is its own token's.
        absent: whether the old encoder had only kept that source from an earlier encoder.
    """

    sources: np.ndarray
    known: np.ndarray
    absent: np.ndarray


def warm_start(
    model: keras.Model,
    encoder: FieldEncoder,
    old_model: keras.Model,
    old_encoder: FieldEncoder,
    *,
    label: str | None = None,
) -> None:
    """Gives a new model an old one's weights, matching the embeddings by token.

    A new token starts from its field's out-of-vocabulary embedding. If both models are compiled
    with the same sparse optimiser, its state is carried over too, so compile first.

    Heads are matched by their labels, and a new label's head is left as it is. A model of one label
    has no name for it, and is matched with the other model's first head.

    Args:
        model: the old model's architecture on `encoder.layout`. Its labels may differ.
        encoder: the old encoder's fields, adapted with `base=old_encoder`.
        old_model: the trained model.
        old_encoder: the encoder that it was trained with.
        label: if just one of the models has several heads, the one to match in place of the first.

    Example:
        >>> old, new = (fk.FieldEncoder({"site": fk.Categorical(min_count=1)}) for _ in range(2))
        >>> old.adapt({"site": ["a", "b"]})
        >>> new.adapt({"site": ["b", "c", "d"]}, base=old)
        >>> fk.warm_start(fk.models.LR(new.layout), new, fk.models.LR(old.layout), old)
    """
    if not is_transferable(model):
        raise NotAlike("Poly2 hashes pairs of ids, which move with the vocabulary")
    _check_same_fields(encoder, old_encoder)
    layouts, old_layouts = _token_weights(model, encoder), _token_weights(old_model, old_encoder)
    pairs = _weight_pairs(model, old_model, label)
    for new, old in pairs:
        skipped = int(id(new) in layouts)
        if new.shape[skipped:] != old.shape[skipped:] or bool(skipped) != (id(old) in old_layouts):
            raise NotAlike(_OTHER_LAYERS)

    by_field = _field_origins(encoder, old_encoder)
    origins = {
        id(new): _row_origins(by_field, layouts[id(new)], old_layouts[id(old)])
        for new, old in pairs
        if id(new) in layouts
    }
    for new, old in pairs:
        new.assign(convert_to_numpy(old)[origins[id(new)].sources if id(new) in origins else ...])
    _carry_optimizer(model, old_model, pairs, origins)


def matched_heads(
    model: keras.Model, old_model: keras.Model, label: str | None = None
) -> dict[keras.Model, keras.Model]:
    """For each of the model's heads that continues a head of the old model, that old head."""
    new, old = heads(model), heads(old_model)
    if len(new) > 1 and len(old) > 1:
        return {new[name]: old[name] for name in new if name in old}
    name, old_name = (label if label and label in own else next(iter(own)) for own in (new, old))
    return {new[name]: old[old_name]}


def _weight_pairs(model: keras.Model, old_model: keras.Model, label: str | None) -> list[Pair]:
    """Each weight of the model that has a counterpart in the old model, with that counterpart."""
    if not (matched := matched_heads(model, old_model, label)):
        raise NotAlike(f"its labels were {', '.join(heads(old_model))}")
    pairs: dict[int, Pair] = {}
    for head, old_head in matched.items():
        # With a second label these terms get weights, whose start leaves the scores as they were.
        added = set() if _term_weights(old_head) else _term_weights(head)
        weights = [weight for weight in head.weights if id(weight) not in added]
        if len(weights) != len(old_head.weights):
            raise NotAlike(_OTHER_LAYERS)
        pairs |= {id(new): (new, old) for new, old in zip(weights, old_head.weights, strict=True)}
    return list(pairs.values())


def _term_weights(head: keras.Model) -> set[int]:
    weighted = [layer for layer in head.layers if type(layer) in WEIGHTED.values()]
    return {id(weight) for layer in weighted for weight in layer.weights}


def _token_weights(model: keras.Model, encoder: FieldEncoder) -> dict[int, FieldLayout]:
    """For each weight that has a row for each id, the layout of those rows."""
    for own in (table.layout for table in tables(model)):
        if own.unshared() != encoder.layout.unshared() or own.changed_fields(encoder.layout):
            raise InputError(f"The model {model.name} is not on its encoder's layout.")
    found = {id(table.embeddings): table.layout for table in tables(model)}
    for layer in nested_layers(model):
        if isinstance(layer, FieldBias):
            found |= {id(weight): layer.table_layout for weight in layer.weights}
    return found


def _field_origins(encoder: FieldEncoder, old_encoder: FieldEncoder) -> dict[str, Origins]:
    found = {}
    for field, old_field in zip(encoder.fitted, old_encoder.fitted, strict=True):
        for part, old_part in zip(field.parts(), old_field.parts(), strict=True):
            if part.name in encoder.layout.shared:
                continue
            old_ids = {text: n for n, text in enumerate(old_field.labels(old_part), RESERVED_IDS)}
            own = np.array(
                [*range(RESERVED_IDS), *(old_ids.get(x, -1) for x in field.labels(part))]
            )
            # In place of an id that it had not trained, the old model may have read another.
            read = np.arange(count := RESERVED_IDS + len(old_field.labels(old_part)))
            for untrained, stand_in in old_field.stand_ins(old_part).items():
                read[untrained] = stand_in
            sources = read[np.where(own < 0, UNSEEN, own)]
            absences = len(old_field.absences) if isinstance(old_field, WithVocabulary) else 0
            found[part.name] = Origins(sources, sources == own, sources >= count - absences)
    return found | {name: found[owner] for name, owner in encoder.layout.shared.items()}


def _row_origins(fields: dict[str, Origins], layout: FieldLayout, old: FieldLayout) -> Origins:
    parts = [
        fields[name]._replace(sources=fields[name].sources + old.rows(name).start)
        for name in layout.names
        if name not in layout.shared
    ]
    return Origins(*map(np.concatenate, zip(*parts, strict=True)))


def _carry_optimizer(
    model: keras.Model, old_model: keras.Model, pairs: list[Pair], origins: dict[int, Origins]
) -> None:
    optimizer, old_optimizer = (getattr(each, "optimizer", None) for each in (model, old_model))
    if not isinstance(optimizer, RowSparseOptimizer):
        return
    if not (isinstance(old_optimizer, type(optimizer)) and old_optimizer.built):
        return
    optimizer.build(model.trainable_variables)
    # Keras has no setter for the step count, which is the first of these.
    optimizer.variables[0].assign(old_optimizer.variables[0])
    now = int(convert_to_numpy(optimizer.iterations))
    # A new label's table owes no L2 for the past.
    for table in filter(is_table, model.trainable_weights):
        optimizer.slots(table)[-1].assign(np.full((table.shape[0], 1), now))
    for new, old in pairs:
        if not (new.trainable and old.trainable):
            continue
        slots = [convert_to_numpy(slot) for slot in old_optimizer.slots(old)]
        if id(new) in origins:
            sources, known, absent = origins[id(new)]
            slots = [np.where(known[:, None], x[sources], 0) if x.ndim == 2 else x for x in slots]
            if is_table(new):
                # Nor does a new token, or one for the time of its absence: the optimiser would
                # collect that debt at the token's return, and wipe its embedding out.
                slots[-1][~known | absent] = now
        for slot, values in zip(optimizer.slots(new), slots, strict=True):
            slot.assign(values)


def is_transferable(model: keras.Model) -> bool:
    return not any(isinstance(layer, Poly2Interaction) for layer in model.layers)


def _check_same_fields(encoder: FieldEncoder, old_encoder: FieldEncoder) -> None:
    layout, old_layout = encoder.layout, old_encoder.layout
    if layout.names != old_layout.names:
        raise NotAlike(f"its fields were {', '.join(old_layout.names)}, in that order")
    for new, old in zip(encoder.fitted, old_encoder.fitted, strict=True):
        if new.field.kind != old.field.kind:
            raise NotAlike(f"its field {old.name!r} was {old.field.kind}")
        if new.is_inherited and new != old:
            raise NotAlike(f"{old.name!r} had other edges or scaling; adapt with `base=`")
    for role in ("bias", "shared", "attended"):
        if getattr(layout, role) != getattr(old_layout, role):
            raise NotAlike(
                f"its {role} fields were {', '.join(getattr(old_layout, role)) or 'none'}"
            )


class NotAlike(InputError):
    """The earlier model's weights would mean something else in this one."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Cannot start from the earlier model: {reason}.")

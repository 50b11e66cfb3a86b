"""Carries a trained model over to a new vocabulary."""

import keras
import numpy as np
from keras.ops import convert_to_numpy

from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.fields.vocabulary import WithVocabulary
from fwfm_keras.layers import Poly2Interaction
from fwfm_keras.models.transfer import tables
from fwfm_keras.optimizers import RowSparseOptimizer


def warm_start(
    model: keras.Model, encoder: FieldEncoder, old_model: keras.Model, old_encoder: FieldEncoder
) -> None:
    """Gives a new model an old one's weights, matching the embeddings by token.

    A new token starts from its field's out-of-vocabulary embedding. If both models are compiled
    with the same sparse optimiser, its state is carried over too, so compile first.

    Args:
        model: the old model's architecture on `encoder.layout`.
        encoder: the old encoder's fields, adapted with `base=old_encoder`.
        old_model: the trained model.
        old_encoder: the encoder that it was trained with.

    Example:
        >>> old, new = (fk.FieldEncoder({"site": fk.Categorical(min_count=1)}) for _ in range(2))
        >>> old.adapt({"site": ["a", "b"]})
        >>> new.adapt({"site": ["b", "c", "d"]}, base=old)
        >>> fk.warm_start(fk.models.LR(new.layout), new, fk.models.LR(old.layout), old)
    """
    _check_alike(model, encoder, old_model, old_encoder)
    sources, known = _old_rows(encoder, old_encoder)
    by_token = {id(table.embeddings) for table in tables(model)}
    for new, old in zip(model.weights, old_model.weights, strict=True):
        new.assign(convert_to_numpy(old)[sources if id(new) in by_token else ...])

    optimizer, old_optimizer = (getattr(each, "optimizer", None) for each in (model, old_model))
    if not isinstance(optimizer, RowSparseOptimizer):
        return
    if not (isinstance(old_optimizer, type(optimizer)) and old_optimizer.built):
        return
    absent = _absent_rows(old_encoder)
    optimizer.build(model.trainable_variables)
    # Keras has no setter for the step count, which is the first of these.
    optimizer.variables[0].assign(old_optimizer.variables[0])
    for new, old in zip(model.trainable_weights, old_model.trainable_weights, strict=True):
        slots = [convert_to_numpy(slot) for slot in old_optimizer.slots(old)]
        if id(new) in by_token:
            # A new token owes no L2 for the past. Nor does one for the time of its absence: the
            # optimiser would collect that debt at the token's return, and wipe its embedding out.
            now = int(convert_to_numpy(optimizer.iterations))
            slots[-1] = np.where(absent[:, None], now, slots[-1])
            fresh = [0] * (len(slots) - 1) + [now]
            pairs = zip(slots, fresh, strict=True)
            slots = [np.where(known[:, None], slot[sources], value) for slot, value in pairs]
        for slot, values in zip(optimizer.slots(new), slots, strict=True):
            slot.assign(values)


def _old_rows(encoder: FieldEncoder, old_encoder: FieldEncoder) -> tuple[np.ndarray, np.ndarray]:
    """For each new row, the old row that it starts from, and whether that is its own token's."""
    old_rows = {key: row for row, key in enumerate(old_encoder.row_keys())}
    sources = np.array([old_rows.get(key, -1) for key in encoder.row_keys()])
    unseen = np.repeat(old_encoder.layout.offsets, encoder.layout.sizes)
    rows = np.where(sources < 0, unseen, sources)
    # In place of an id that it had not trained, the old model may have read another.
    read = np.arange(old_encoder.layout.num_rows)
    parts = [(field, part) for field in old_encoder.fitted for part in field.parts()]
    for (field, part), start in zip(parts, old_encoder.layout.offsets, strict=True):
        for untrained, stand_in in field.stand_ins(part).items():
            read[start + untrained] = start + stand_in
    return read[rows], read[rows] == sources


def _absent_rows(encoder: FieldEncoder) -> np.ndarray:
    """Marks the rows of the tokens that an encoder has only kept from an earlier one."""
    layout = encoder.layout
    ends = dict(zip(layout.names, layout.offsets + layout.sizes, strict=True))
    absent = np.zeros(layout.num_rows, bool)
    for field in encoder.fitted:
        if isinstance(field, WithVocabulary):
            absent[ends[field.name] - len(field.absences) : ends[field.name]] = True
    return absent


def _check_alike(
    model: keras.Model, encoder: FieldEncoder, old_model: keras.Model, old_encoder: FieldEncoder
) -> None:
    def outline(model: keras.Model, encoder: FieldEncoder) -> list[tuple[int, ...]]:
        if any(table.layout != encoder.layout for table in tables(model)):
            raise InputError(f"The model {model.name} is not on its encoder's layout.")
        by_token = {id(table.embeddings) for table in tables(model)}
        return [tuple(weight.shape)[id(weight) in by_token :] for weight in model.weights]

    if any(isinstance(layer, Poly2Interaction) for layer in model.layers):
        raise NotAlike("Poly2 hashes pairs of ids, which move with the vocabulary")
    if encoder.layout.names != old_encoder.layout.names:
        raise NotAlike(f"its fields were {', '.join(old_encoder.layout.names)}, in that order")
    for new, old in zip(encoder.fitted, old_encoder.fitted, strict=True):
        if new.field.kind != old.field.kind:
            raise NotAlike(f"its field {old.name!r} was {old.field.kind}")
        if new.is_inherited and new != old:
            raise NotAlike(f"{old.name!r} had other edges or scaling; adapt with `base=`")
    if outline(model, encoder) != outline(old_model, old_encoder):
        raise NotAlike("it has other layers or other layer sizes")


class NotAlike(InputError):
    """The earlier model's weights would mean something else in this one."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Cannot start from the earlier model: {reason}.")

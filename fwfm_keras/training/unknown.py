"""Prepares a model for the new ids and the blanks that its training rows do not have."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras.ops import convert_to_numpy

from fwfm_keras.fields import FIRST_ID, MISSING, UNSEEN, FieldEncoder, Fitted
from fwfm_keras.fields.kinds.target_stats import FittedTargetStats
from fwfm_keras.layout import FieldLayout
from fwfm_keras.marks import NEW_MARK
from fwfm_keras.models.transfer import tables
from fwfm_keras.training.debuts import has_vocabulary

_SAMPLE_ROWS = 2048
# How many slots are drawn for each one that is forgotten.
_CANDIDATES = 4
# About a tenth of the rows have a new id, so those are forgotten at this many times the rate.
_NEW_ROWS_FACTOR = 10


class Forgetting:
    """Makes some of each vocabulary's ids look new, which trains the out-of-vocabulary vector.

    A new id is in no combination either, so the crosses and target statistics of its column become
    "never seen".

    Args:
        encoder: the encoder of the inputs.
        rate: about the fraction of ids to forget.
        new_fractions: the result of `debuts.new_fractions`. In those fields, ids are forgotten in
            proportion to the rows in which they were new.
    """

    def __init__(
        self,
        encoder: FieldEncoder,
        rate: float,
        new_fractions: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.rate, self.slots, self.new_fractions = rate, encoder.slots, new_fractions or {}
        # A bias field is left alone, because other fields would then have to explain its effect.
        usual = [own for own in encoder.fitted if own.name not in encoder.layout.bias]
        joint = [own for own in usual if own.field.is_joint and own.names_values]
        # For each vocabulary's field, the joint fields that read its columns.
        self.fields = {
            own.name: [each for each in joint if set(own.sources) <= set(each.sources)]
            for own in filter(has_vocabulary, usual)
            if rate
        }

    def __call__(self, inputs: Any, random: np.random.Generator) -> Any:
        """Changes a batch's inputs in place, and returns them."""
        ids = inputs["ids"] if isinstance(inputs, dict) else inputs
        for name, joint in self.fields.items():
            own, fractions = self.slots[name], self.new_fractions.get(name)
            count = random.binomial(len(ids) * len(own), self.rate)
            factor = _CANDIDATES if fractions is None else _NEW_ROWS_FACTOR
            rows = random.integers(len(ids), size=factor * count)
            slots = random.choice(own, len(rows))
            drawn = ids[rows, slots]
            chances = _chances(drawn) if fractions is None else fractions.take(drawn)
            is_chosen = random.random(len(rows)) < chances
            rows = rows[is_chosen]
            ids[rows, slots[is_chosen]] = UNSEEN
            for each in joint:
                self._unsee(each, inputs, rows)
        return inputs

    def _unsee(self, field: Fitted, inputs: Any, rows: np.ndarray) -> None:
        """Gives these rows what a joint field gives a combination that it has never seen."""
        ids, slots = inputs["ids"] if isinstance(inputs, dict) else inputs, self.slots[field.name]
        if isinstance(field, FittedTargetStats):
            ids[rows, slots[0]] = field.new_key_id
            inputs["values"][rows[:, None], slots] = NEW_MARK, 0
        else:
            ids[rows, slots[0]] = UNSEEN


def _chances(ids: np.ndarray) -> np.ndarray:
    """Returns each candidate's chance of being forgotten. Reserved ids have none.

    Without times, a new id is taken to be between the average id and the average row's, which is a
    popular one. So an id's weight is the square root of its count.
    """
    _, places, counts = np.unique(ids, return_inverse=True, return_counts=True)
    weights = counts[places] ** -0.5
    return (ids >= FIRST_ID) * weights * len(ids) / (_CANDIDATES * weights.sum() or 1)


def fill_untrained_blanks(model: keras.Model, layout: FieldLayout, sample: Any) -> None:
    """Gives a blank that no training row had a neutral vector, which zero is not.

    That is the out-of-vocabulary vector if it is trained, and else the mean of the field's vectors
    in a sample of inputs.
    """
    sample = keras.tree.map_structure(lambda array: array[:_SAMPLE_ROWS], sample)
    for table in tables(model):
        own = table.layout
        if (own.names, own.sizes) != (layout.names, layout.sizes):
            continue
        weights = convert_to_numpy(table.embeddings)
        unseen, blank = own.offsets + UNSEEN, own.offsets + MISSING
        # A shared row is its owner's to fill. For the other two kinds, zero is neutral.
        is_left = np.isin(own.names, [*own.shared, *own.bias, *own.dense])
        is_untrained = ~weights[blank].any(axis=1) & ~is_left
        has_unseen = weights[unseen].any(axis=1)
        means = convert_to_numpy(table(sample)).mean(axis=0)
        neutral = np.where(has_unseen[:, None], weights[unseen], means)
        weights[blank[is_untrained]] = neutral[is_untrained]
        table.embeddings.assign(weights)

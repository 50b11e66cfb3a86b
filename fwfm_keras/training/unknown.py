"""Prepares a model for the new ids and the blanks that its training rows do not have."""

from typing import Any

import keras
import numpy as np
from keras.ops import convert_to_numpy

from fwfm_keras.fields import FIRST_ID, MISSING, UNSEEN, FieldEncoder
from fwfm_keras.fields.kinds.target_stats import FittedTargetStats
from fwfm_keras.fields.vocabulary import WithVocabulary
from fwfm_keras.layout import FieldLayout
from fwfm_keras.models.transfer import tables

_SAMPLE_ROWS = 2048
# How many slots are drawn for each one that is forgotten.
_CANDIDATES = 4


class Forgetting:
    """Makes some of each vocabulary's ids look new, which trains the out-of-vocabulary vector.

    A new id has no target statistics either, so those that read its column become "never seen".
    """

    def __init__(self, encoder: FieldEncoder, rate: float) -> None:
        self.rate, self.slots = rate, encoder.slots
        statistics = [own for own in encoder.fitted if isinstance(own, FittedTargetStats)]
        # For each vocabulary's field, the statistics that read its column.
        self.fields = {
            own.name: [each for each in statistics if own.name in each.field.reads(each.name)]
            for own in encoder.fitted
            if isinstance(own, WithVocabulary) and rate
        }

    def __call__(self, inputs: Any, random: np.random.Generator) -> Any:
        """Changes a batch's inputs in place, and returns them."""
        ids = inputs["ids"] if isinstance(inputs, dict) else inputs
        for name, statistics in self.fields.items():
            own = self.slots[name]
            count = random.binomial(len(ids) * len(own), self.rate)
            rows = random.integers(len(ids), size=_CANDIDATES * count)
            slots = random.choice(own, len(rows))
            is_chosen = random.random(len(rows)) < _chances(ids[rows, slots])
            rows = rows[is_chosen]
            ids[rows, slots[is_chosen]] = UNSEEN
            for each in statistics:
                band, ratio = self.slots[each.name]
                ids[rows, band], inputs["values"][rows, ratio] = each.new_key_id, 0
        return inputs


def _chances(ids: np.ndarray) -> np.ndarray:
    """Returns each candidate's chance of being forgotten. Reserved ids have none.

    A new id is somewhere between the average id and the average row's, which is a popular one. So
    an id's weight is the square root of its count.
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
        if table.layout != layout:
            continue
        weights = convert_to_numpy(table.embeddings)
        unseen, blank = layout.offsets + UNSEEN, layout.offsets + MISSING
        is_untrained, has_unseen = ~weights[blank].any(axis=1), weights[unseen].any(axis=1)
        means = convert_to_numpy(table(sample)).mean(axis=0)
        neutral = np.where(has_unseen[:, None], weights[unseen], means)
        weights[blank[is_untrained]] = neutral[is_untrained]
        table.embeddings.assign(weights)

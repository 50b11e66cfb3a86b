"""Prepares a model for the new ids and the blanks that its training rows do not have."""

from typing import Any

import keras
import numpy as np
from keras.ops import convert_to_numpy

from fwfm_keras.fields import FIRST_ID, MISSING, UNSEEN, FieldEncoder
from fwfm_keras.fields.vocabulary import WithVocabulary
from fwfm_keras.layout import FieldLayout
from fwfm_keras.models.transfer import tables

_SAMPLE_ROWS = 2048


class Forgetting:
    """Makes some of each vocabulary's ids look new, which trains the out-of-vocabulary vector.

    A new id has no target statistics either, so those that read its column become "never seen".
    """

    def __init__(self, encoder: FieldEncoder, rate: float) -> None:
        self.rate, slots = rate, encoder.slots
        joint = [field for field in encoder.fitted if field.field.is_joint]
        # For each vocabulary: its slots, and those of each statistic that reads its column.
        self.fields = [
            (slots[own.name], [slots[s.name] for s in joint if own.name in s.field.reads(s.name)])
            for own in encoder.fitted
            if isinstance(own, WithVocabulary) and rate
        ]

    def __call__(self, inputs: Any, random: np.random.Generator) -> Any:
        """Changes a batch's inputs in place, and returns them."""
        ids = inputs["ids"] if isinstance(inputs, dict) else inputs
        for own, statistics in self.fields:
            count = random.binomial(len(ids) * len(own), self.rate)
            rows, slots = random.integers(len(ids), size=count), random.choice(own, count)
            is_known = ids[rows, slots] >= FIRST_ID
            rows = rows[is_known]
            ids[rows, slots[is_known]] = UNSEEN
            for band, ratio in statistics:
                ids[rows, band], inputs["values"][rows, ratio] = UNSEEN, 0
        return inputs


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

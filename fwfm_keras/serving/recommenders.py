"""Adapts our Keras 3 models to TF Recommenders, which uses Keras 2.

This module needs the extra `recommenders`.
"""

import os
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from fwfm_keras.analysis.choosing import head_of
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.models import heads
from fwfm_keras.serving.catalog import Catalog
from fwfm_keras.serving.towers import Towers

# This decides only what `tf.keras` means, and only until something first uses that.
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
try:
    import tensorflow_recommenders as tfrs
    import tf_keras
except ModuleNotFoundError as error:
    raise ImportError('Run `pip install ".[recommenders]"` in the project folder.') from error
except ImportError as error:
    raise ImportError(
        "TF Recommenders needs `tf.keras` to be Keras 2, but here it is Keras 3 already. Set the "
        "environment variable TF_USE_LEGACY_KERAS=1 before Python starts; in a notebook, restart "
        "and set it in the first cell. `import keras` stays Keras 3 either way."
    ) from error


class Keras3Layer(tf_keras.layers.Layer):
    """Wraps a Keras 3 model as a Keras 2 layer.

    Without this wrapper, Keras 2 finds no weights and trains nothing. The layer and the model share
    their variables, so training one trains the other.

    Args:
        model: The Keras 3 model.
        **kwargs: Arguments for the Keras 2 base layer, such as `name`.
    """

    def __init__(self, model: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Hide the model behind functions, or Keras 2 would try to save the Keras 3 objects.
        self._call, self._losses_of = model.__call__, lambda: model.losses
        self.shared_trainable = [weight.value for weight in model.trainable_weights]
        self.shared_state = [w.value for w in model.non_trainable_weights if not w.value.trainable]

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        outputs = self._call(inputs, training=training)
        for loss in self._losses_of():
            self.add_loss(loss)
        return outputs


class RankingModel(tfrs.Model):
    """A TF Recommenders model that trains one of our models.

    Its batches are `(encoded inputs, labels)` or `(encoded inputs, labels, weights)`. For a model
    of several labels, `labels` is a dict. A row does not count for a label that is NaN in it.

    Args:
        model: The Keras 3 model. After `fit`, export it as usual.
        task: The TF Recommenders task. The default is `tfrs.tasks.Ranking()`, whose loss is binary
            cross-entropy. For several labels, it is a dict with a task for each. Their losses
            are added up.
    """

    def __init__(self, model: keras.Model, task: Any = None) -> None:
        super().__init__()
        self.ranker = Keras3Layer(model)
        self._labels = list(heads(model))
        if len(self._labels) == 1:
            self.task = task or tfrs.tasks.Ranking()
        elif task is None or (isinstance(task, Mapping) and set(task) == set(self._labels)):
            self.tasks = [task[own] if task else tfrs.tasks.Ranking() for own in self._labels]
        else:
            raise InputError(f"`task` must be a dict with a task for each of {self._labels}.")

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        return self.ranker(inputs, training=training)

    def compute_loss(self, inputs: Any, training: bool = False) -> tf.Tensor:
        features, labels, weights = tf_keras.utils.unpack_x_y_sample_weight(inputs)
        scores = self(features, training=training)
        if len(self._labels) == 1:
            return self.task(tf.reshape(labels, [-1, 1]), scores, sample_weight=weights)
        if not isinstance(scores, Mapping):
            scores = dict(zip(self._labels, scores, strict=True))
        losses = []
        for name, task in zip(self._labels, self.tasks, strict=True):
            own = tf.reshape(tf.cast(labels[name], tf.float32), [-1, 1])
            weight = weights.get(name) if isinstance(weights, Mapping) else weights
            weight = 1.0 if weight is None else tf.reshape(tf.cast(weight, tf.float32), [-1, 1])
            is_blank = tf.math.is_nan(own)
            known, counted = (tf.where(is_blank, 0.0, each) for each in (own, weight))
            losses.append(task(known, scores[name], sample_weight=counted))
        return tf.add_n(losses)


class Retrieval:
    """Presents an FM, FwFM, FmFM or FFM as two towers whose dot product is exactly its logit.

    The item vectors are computed once, from the model's current weights.

    Args:
        model: The trained model.
        encoder: The model's encoder.
        catalog: A file or a DataFrame with one row for each item.
        item_key: The catalogue's column that identifies an item.
        label: The label to rank by, if the model has several.

    Attributes:
        query_model: A layer that maps a tensor for each context field to query vectors.
        candidates: A dataset of batches of `(keys, item vectors)`.
    """

    def __init__(
        self,
        model: keras.Model,
        encoder: FieldEncoder,
        catalog: Any,
        item_key: str,
        label: str | None = None,
    ) -> None:
        model, items = head_of(model, label), Catalog.read(catalog, item_key, encoder)
        towers = Towers(model, encoder, items)
        self.query_model = _QueryTower(towers, model)
        candidates = tf.data.Dataset.from_tensor_slices((items.keys, towers.items()))
        self.candidates = candidates.batch(4096)

    def index(self, k: int = 10) -> Any:
        """Returns a layer that maps context columns to the top `k` logits and item keys."""
        index = tfrs.layers.factorized_top_k.BruteForce(self.query_model, k)
        return index.index_from_dataset(self.candidates)


class _QueryTower(tf_keras.layers.Layer):
    def __init__(self, towers: Towers, model: keras.Model) -> None:
        super().__init__(trainable=False)
        self._query = tf.autograph.experimental.do_not_convert(towers.query)
        self.shared = [
            towers.sides.encoder.rules.table,
            *(weight.value for weight in model.weights),
        ]

    def call(self, columns: Mapping[str, Any]) -> tf.Tensor:
        return self._query(columns)

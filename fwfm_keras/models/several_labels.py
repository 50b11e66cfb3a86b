"""Models that predict several labels from one lookup of shared embeddings."""

import inspect
import re
import weakref
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from fwfm_keras import layers
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.kernels.private import source, symbolic_outputs
from fwfm_keras.layers.base import register
from fwfm_keras.layers.fork import Fork
from fwfm_keras.layers.weighted import WEIGHTED
from fwfm_keras.models.click_model import ClickModel
from fwfm_keras.models.reference import remembered
from fwfm_keras.models.row_weights import weighing_rows

# Each model's heads, so that a head traces its prediction only once.
_HEADS: weakref.WeakKeyDictionary[keras.Model, dict[str, keras.Model]] = weakref.WeakKeyDictionary()


@register
class MultiTaskModel(ClickModel):
    """A `ClickModel` whose output is `{label: scores}`, and which skips the labels that are NaN.

    A row whose label is NaN counts neither in that label's loss nor in its metrics. The loss is a
    mean over all the rows of a batch, so each known label of each row has the same weight. All
    metrics use the sample weights, as Keras's `weighted_metrics` do.

    Args:
        inputs: the model's inputs, as for `keras.Model`.
        outputs: a dict with a tensor of shape `(batch, 1)` for each label.

    Example:
        >>> layout = fk.FieldLayout({"site": 9, "ad": 9})
        >>> model = fk.models.FwFM(layout, labels=["click", "conversion"])
        >>> model.compile(fk.optimizers.SparseAdagrad(), "binary_crossentropy")
        >>> labels = {"click": np.array([1, 0]), "conversion": np.array([1, np.nan])}
        >>> logs = model.evaluate(np.array([[2, 3], [4, 5]]), labels, verbose=0, return_dict=True)
        >>> round(logs["click_loss"] / logs["conversion_loss"])
        2
    """

    def compile(self, *args: Any, **kwargs: Any) -> None:
        options = inspect.signature(super().compile).bind(*args, **kwargs).arguments
        # Keras gives its plain `metrics` no weights, so they would count the rows to skip.
        if metrics := options.pop("metrics", None):
            if options.get("weighted_metrics"):
                raise InputError("Give `metrics` or `weighted_metrics`: here they are the same.")
            options["weighted_metrics"] = metrics
        super().compile(**options)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras's own method does nothing for a class that has its own `compile`.
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.optimizer:
            self.optimizer.build(self.trainable_variables)

    def train_step(self, *args: Any) -> Any:
        _, labels, weights = keras.utils.unpack_x_y_sample_weight(args[-1])  # JAX has state first.
        with weighing_rows(self, _without_nan(labels, self.output, weights)[1]):
            return super().train_step(*args)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        labels, weights = _without_nan(y, y_pred, sample_weight)
        return super().compute_loss(x, labels, y_pred, weights, training)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        labels, weights = _without_nan(y, y_pred, sample_weight)
        return super().compute_metrics(x, labels, y_pred, weights)


def _without_nan(labels: Any, scores: Any, weights: Any) -> tuple[Any, Any]:
    """The labels with 0 in place of NaN, and each label's weights, which are 0 in those rows."""
    if not isinstance(labels, dict) or labels.keys() != scores.keys():
        raise InputError(f"The labels must be a dict with the keys {', '.join(scores)}.")
    known, counted = {}, {}
    for name, own_scores in scores.items():
        own = ops.reshape(ops.cast(labels[name], own_scores.dtype), (-1, 1))
        known[name] = ops.where(ops.isnan(own), 0.0, own)
        weight = weights.get(name) if isinstance(weights, dict) else weights
        weight = 1.0 if weight is None else ops.reshape(ops.cast(weight, own.dtype), (-1,))
        counted[name] = ops.where(ops.isnan(own[:, 0]), 0.0, weight)
    return known, counted


def multi_task(model: keras.Model, labels: Sequence[str]) -> keras.Model:
    """Builds a model of several labels from a model of one, as a preset's `labels` does.

    The labels share the model's embedding tables, which are looked up once. Each label gets a new
    copy of every other layer, linear weights included, named such as `conversion_pairs`. The pair
    terms of FM, HOFM and FFM have no weights to copy, so each label gets weights for them: one
    for each embedding dimension, or in FFM one for each field pair.

    Args:
        model: an untrained functional model with one output.
        labels: the labels' names. The first is the primary label.

    Returns:
        An uncompiled `MultiTaskModel`.

    Example:
        >>> model = fk.models.FwFM(fk.FieldLayout({"site": 1000, "ad": 200}))
        >>> list(fk.models.multi_task(model, ["click", "conversion"]).output)
        ['click', 'conversion']

    Reference:
        Pan et al., "Predicting Different Types of Conversions with Multi-Task Learning in Online
        Advertising", 2019.
    """
    are_names = not isinstance(labels, str) and all(isinstance(name, str) for name in labels)
    if not (are_names and labels and len(set(labels)) == len(labels)):
        raise InputError(f"`labels` must be a list of different names, not {labels!r}.")
    if not (isinstance(model, keras.Function) and isinstance(model.output, keras.KerasTensor)):
        raise InputError(
            f"To get a head for each label, {model.name} must be a functional model with one "
            "output. Or build a model whose output is a dict with a score for each label."
        )
    taken = {layer.name for layer in model.layers}
    tables = [x for x in model.layers if _is_shared(x) and len(symbolic_outputs(x)) == 1]
    copies = {table: _copies(table, len(labels)) for table in tables}
    outputs = {}
    for place, label in enumerate(labels):
        vectors = {table: own[place] for table, own in copies.items()}
        outputs[label] = _new_head(model, _free_name(label, taken), vectors)
    return MultiTaskModel(model.input, outputs, name=model.name)


def _copies(table: Any, count: int) -> list[Tensor]:
    """The vectors that a table has looked up, once for each head."""
    copies = [table.output] * count
    is_ours = isinstance(table, layers.FieldEmbedding)
    return Fork(name=f"{table.name}_fork")(copies) if is_ours else copies


def _free_name(label: str, taken: set[str]) -> str:
    """The label as a name that TensorFlow accepts and that is not taken. It is taken afterwards."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", label)
    name = name if name[:1].isalpha() else f"label{name}"
    while name in taken:
        name += "_score"
    taken.add(name)
    return name


def _new_head(model: keras.Model, name: str, vectors: dict[Any, Tensor]) -> Tensor:
    """The output of new copies of the model's layers, on its inputs and its tables' `vectors`."""
    last = source(model.output)[0]

    def copy(layer: Any) -> Any:
        if _is_shared(layer):
            return layer
        # Keras names an output's loss and metrics after its layer.
        own_name = name if layer is last else f"{name}_{layer.name}"
        kind: Any = WEIGHTED.get(type(layer), type(layer))
        return kind.from_config(layer.get_config() | {"name": own_name})

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        return vectors[layer] if layer in vectors else layer(*args, **kwargs)

    return keras.models.clone_model(model, model.input, copy, call).output


def _is_shared(layer: Any) -> bool:
    """Whether it is an embedding table. One with a single number for each id is a linear term."""
    if isinstance(layer, layers.FieldEmbedding):
        return layer.embedding_dim > 1
    return isinstance(layer, keras.layers.Embedding) and layer.output_dim > 1


def heads(model: keras.Model) -> dict[str, keras.Model]:
    """Returns a model with one output for each of the model's outputs. They share its weights.

    Explanations, pair weights and the like take such a head as they take any model.

    Args:
        model: any Keras model. The keys of a dict of outputs name the heads, and else the
            outputs' layers do. A model with one plain output is its own head, named "score".

    Example:
        >>> layout = fk.FieldLayout({"site": 1000, "ad": 200})
        >>> model = fk.models.FwFM(layout, labels=["click", "conversion"])
        >>> fk.models.heads(model)["conversion"].output_shape
        (None, 1)
    """
    if not isinstance(model, keras.Function):
        return {"score": model}
    outputs = model.output
    if not isinstance(outputs, dict):
        if len(model.outputs) == 1:
            return {"score": model}
        outputs = dict(zip(model.output_names, model.outputs, strict=True))
    if model not in _HEADS:
        kind = ClickModel if isinstance(model, ClickModel) else keras.Model
        _HEADS[model] = {
            name: kind(model.input, output, name=model.name) for name, output in outputs.items()
        }
    for head in _HEADS[model].values():
        head.reference = remembered(model)
    return dict(_HEADS[model])

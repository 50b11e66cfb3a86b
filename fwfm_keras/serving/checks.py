"""What an export must pass before anyone can serve it."""

from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from fwfm_keras.data.columns import list_names
from fwfm_keras.errors import FwfmError, InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.kernels.private import nested_layers
from fwfm_keras.layers import FieldBias
from fwfm_keras.layers.base import LayoutLayer
from fwfm_keras.layout import FieldLayout
from fwfm_keras.preprocessing import EncoderLayer
from fwfm_keras.serving.catalog import CANDIDATES, Catalog
from fwfm_keras.serving.graph import SessionModel
from fwfm_keras.serving.requests import as_request, probe_rows, to_examples
from fwfm_keras.serving.scorer import Scorer, named_outputs
from fwfm_keras.serving.signatures import OUTPUTS, RANKED, score_keys


def check_layout(model: keras.Model, encoder: FieldEncoder) -> None:
    """Refuses a model that was not built for this encoder's ids."""
    for layer in model.layers:
        if isinstance(layer, EncoderLayer):
            raise InputError(
                "This model contains its encoder. Export the inner model, which takes the "
                "encoder's ids, or use Keras's own `model.export`."
            )
        if _takes_all_slots(layer, model) and not _agree(layer.layout, encoder.layout):
            raise InputError(
                f"The model was built on {layer.layout}, but the encoder gives {encoder.layout}. "
                "Export it with the encoder that it was trained with."
            )
    readers = [layer for layer in nested_layers(model) if isinstance(layer, LayoutLayer)]
    for layer in readers:
        if changed := layer.layout.changed_fields(encoder.layout):
            raise InputError(
                f"This encoder has other tokens, edges or scales for {list_names(changed)} than "
                "the one that the model was built on. Was it adapted again? Export with the "
                "earlier encoder, or use `fk.warm_start`. If the model was trained with this one, "
                "build it again on `encoder.layout`, and copy its weights with `set_weights`."
            )
    if encoder.layout.bias and not any(isinstance(layer, FieldBias) for layer in readers):
        raise InputError(
            f"The model has no term for the bias fields {list_names(encoder.layout.bias)}, so its "
            "scores are not corrected for them. Add `fk.layers.FieldBias(layout)(inputs)` to its "
            "logit and train it again, or build it with `fk.models.sum_of_terms`, which adds that."
        )


def scorer_of(model: keras.Model, encoder: FieldEncoder, labels: Sequence[str]) -> Scorer:
    """Joins a model to its encoder, unless an output is not one score for each row.

    `labels` names an only output, and orders several if they have these names.
    """
    scorer = Scorer(model, encoder)
    inputs = scorer.inputs(_tensors(probe_rows(encoder, 2, scorer.dense.columns)))
    try:
        outputs = named_outputs(model, model(inputs, training=False))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, tf.errors.InvalidArgumentError) as error:
        raise InputError(
            f"The model {model.name!r} does not take what the encoder gives. Further inputs need a "
            "functional model, `keras.Model([encoder.layout.inputs(), dense], output)`. Keras "
            f"said: {error}"
        ) from error
    for name, output in outputs.items():
        if (shape := getattr(output, "shape", None)) not in ((2,), (2, 1)):
            found = type(output).__name__ if shape is None else f"the shape {shape}"
            where = f" in the output {name!r}" if len(outputs) > 1 else ""
            raise InputError(
                f"A model must give one score for each row. Two rows gave {found}{where}."
            )
    are_known = set(labels) == set(outputs) or len(labels) == len(outputs) == 1
    return Scorer(model, encoder, labels if are_known else list(outputs))


def check_scores(version: Path, scorer: Scorer, catalog: Catalog | None) -> None:
    """Loads the export as TF Serving does, and compares its scores with the model's."""
    rows = probe_rows(scorer.encoder, dense=scorer.dense.columns)
    count = len(next(iter(rows.values())))
    requests = {"columns": rows}
    if catalog:
        items = catalog.rows.take(np.linspace(0, len(catalog.rows) - 1, count).astype(int))
        rows |= as_request(items, catalog.columns)
        requests["rank"] = rows | {CANDIDATES: items[catalog.item_key].to_numpy()[:, None]}
    requests["serving_default"] = {"inputs": to_examples(rows)}

    encoded = scorer.without_bias(scorer.encoder.encode(rows))
    expected = np.stack(list(scorer(scorer.dense.join(encoded, rows)).values()))
    exact = all(layer.compute_dtype in ("float32", "int32") for layer in scorer.model.layers)
    largest = np.abs(expected).max(axis=1, keepdims=True, initial=1.0)
    with SessionModel(version) as served:
        for signature, request in requests.items():
            keys = score_keys(scorer.labels, RANKED if signature == "rank" else OUTPUTS)
            outputs = served.run(signature, request)
            gaps = np.abs(np.stack([outputs[key] for key in keys.values()]) - expected)
            if not (gaps <= (1e-4 if exact else 2e-2) * largest).all():
                raise FwfmError(
                    f"The export's {signature!r} scores differ from the model's by "
                    f"{gaps.max():.3g}, so nothing was published. Is a layer random, or not "
                    "finite, outside training?"
                )


def _tensors(rows: dict[str, np.ndarray]) -> dict[str, tf.Tensor]:
    return {name: tf.constant(column) for name, column in rows.items()}


def _takes_all_slots(layer: keras.layers.Layer, model: keras.Model) -> bool:
    """Whether the layer has a layout, and not one for just a part of the model's inputs."""
    if not isinstance(layer, LayoutLayer):
        return False
    inputs = getattr(model, "inputs", None) or []  # a subclass of Model has none
    ids = [own for own in inputs if keras.backend.is_int_dtype(own.dtype)] or inputs
    return not ids or ids[0].shape[1:] == (layer.layout.num_slots,)


def _agree(own: FieldLayout, encoded: FieldLayout) -> bool:
    """Whether a layer reads the ids as the encoder means them. Plain sizes may have no names."""
    facts = ("sizes", "lengths", "has_values", "bias", *(() if own.is_unnamed else ("names",)))
    return all(getattr(own, fact) == getattr(encoded, fact) for fact in facts)

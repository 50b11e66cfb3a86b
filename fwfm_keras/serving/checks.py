"""What an export must pass before anyone can serve it."""

from pathlib import Path

import keras
import numpy as np

from fwfm_keras.errors import FwfmError, InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.layers.base import LayoutLayer
from fwfm_keras.serving.catalog import CANDIDATES, Catalog
from fwfm_keras.serving.graph import SessionModel
from fwfm_keras.serving.requests import probe_rows, to_examples
from fwfm_keras.serving.signatures import score


def check_pairing(model: keras.Model, encoder: FieldEncoder) -> None:
    """Refuses a model that was built for other fields, or does not give one score per row."""
    for layer in model.layers:
        if _takes_all_slots(layer, model) and layer.layout != encoder.layout:
            raise InputError(
                f"The model was built on {layer.layout}, but the encoder gives {encoder.layout}. "
                "Export it with the encoder that it was trained with."
            )
    output = model(encoder.encode(probe_rows(encoder, count=2)), training=False)
    if (shape := getattr(output, "shape", None)) not in ((2,), (2, 1)):
        found = type(output).__name__ if shape is None else f"the shape {shape}"
        raise InputError(f"A model must give one score for each row. Two rows gave {found}.")


def check_scores(
    version: Path, model: keras.Model, encoder: FieldEncoder, catalog: Catalog | None
) -> None:
    """Loads the export as TF Serving does, and compares its scores with the model's."""
    rows = probe_rows(encoder)
    count = len(next(iter(rows.values())))
    requests = {"columns": rows}
    if catalog:
        items = catalog.rows.take(np.linspace(0, len(catalog.rows) - 1, count).astype(int))
        rows |= {name: items[name].to_numpy() for name in catalog.item_fields}
        requests["rank"] = rows | {CANDIDATES: items[catalog.item_key].to_numpy()[:, None]}
    requests["serving_default"] = {"inputs": to_examples(rows)}

    expected = score(model, encoder.encode(rows)).numpy()
    exact = all(layer.compute_dtype in ("float32", "int32") for layer in model.layers)
    allowed = (1e-4 if exact else 2e-2) * max(1.0, np.abs(expected).max())
    with SessionModel(version) as served:
        for signature, request in requests.items():
            (scores,) = served.run(signature, request).values()
            if not (gap := np.abs(scores - expected).max()) <= allowed:
                raise FwfmError(
                    f"The export's {signature!r} scores differ from the model's by {gap:.3g}, so "
                    "nothing was published. Is a layer random, or not finite, outside training?"
                )


def _takes_all_slots(layer: keras.layers.Layer, model: keras.Model) -> bool:
    """Whether the layer has a layout, and not one for just a part of the model's inputs."""
    if not isinstance(layer, LayoutLayer):
        return False
    inputs = getattr(model, "inputs", None)  # a subclass of Model has none
    return not inputs or layer.layout.num_slots == inputs[0].shape[1]

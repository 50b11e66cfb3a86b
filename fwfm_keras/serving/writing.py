"""Writing the files of one version: the SavedModel, and what describes it."""

import contextlib
import datetime
import importlib.metadata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from fwfm_keras.errors import FwfmError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.json_text import plain
from fwfm_keras.serving import checks, graph, requests, served
from fwfm_keras.serving.card import model_card
from fwfm_keras.serving.catalog import Catalog
from fwfm_keras.serving.other_backend import on_tensorflow
from fwfm_keras.serving.ranking import Ranker
from fwfm_keras.serving.signatures import make_signatures, regress_signatures
from fwfm_keras.serving.weights import constant_pair_weights, stored_weights
from fwfm_keras.store import checksums
from fwfm_keras.store.documents import write_document
from fwfm_keras.store.lineage import Record


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:  # TensorFlow has its own errors, for a full disk too.
        raise FwfmError(f"Cannot write the model: {error.message}") from error


@on_tensorflow
@_explained()
def write_version(
    model: keras.Model,
    encoder: FieldEncoder,
    folder: Path,
    catalog: Catalog | None,
    metadata: Mapping[str, Any],
    lineage: Record,
) -> None:
    encoder = encoder.for_serving()
    # On the CPU, because a GPU's matrix products keep too few digits for item vectors and checks.
    with tf.device("/CPU:0"):
        scorer = checks.scorer_of(model, encoder, metadata["labels"])
    regress = regress_signatures(scorer.labels)
    with stored_weights(model, metadata["table_dtype"]) as weights:
        with tf.device("/CPU:0"):
            ranker = Ranker(scorer, catalog) if catalog else None
        state = tf.Module()
        state.weights = weights
        state.lookups = [encoder.rules.table, *(ranker.state if ranker else ())]
        signatures = make_signatures(scorer, ranker)
        with constant_pair_weights(model):
            graph.save(state, signatures, folder, regress)
        with tf.device("/CPU:0"):
            checks.check_scores(folder, scorer, catalog)

    extras = folder / served.EXTRAS
    extras.mkdir(exist_ok=True)
    metadata = {
        **metadata,
        **_provenance(catalog),
        "signatures": [*signatures, *regress],
        "labels": scorer.labels,
        "dense_inputs": scorer.dense.sizes,
    }
    write_document(extras / served.METADATA, served.FORMAT_VERSION, plain(metadata))
    served.write_architecture(model, extras)
    encoder.save(extras / served.ENCODER)
    (extras / "model_card.md").write_text(model_card(metadata, encoder), encoding="utf-8")
    samples = requests.made_up_requests(encoder, catalog, scorer.dense.columns)
    samples |= dict.fromkeys(regress, samples["serving_default"])
    warm_up = {key: samples[key] for key in metadata["signatures"]}
    requests.write_warm_up(warm_up, extras / "tf_serving_warmup_requests")
    for key, file in (("columns", "request.json"), ("rank", "rank_request.json")):
        if key in signatures:
            (extras / file).write_text(requests.to_json(key, samples[key]) + "\n")
    lineage.write(folder / lineage.FILE)
    checksums.write(folder)


def _provenance(catalog: Catalog | None) -> dict[str, Any]:
    libraries = {"keras": keras.__version__, "tensorflow": tf.__version__}
    for installed in importlib.metadata.distributions(name="fwfm-keras"):
        libraries["fwfm-keras"] = installed.version
    return {
        "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "versions": libraries,
        "catalog": catalog
        and {
            "item_key": catalog.item_key,
            "item_fields": catalog.item_fields,
            "items": len(catalog.rows),
        },
    }

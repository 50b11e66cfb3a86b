"""Joining a model to its encoder as a SavedModel for TF Serving."""

import datetime
import importlib.metadata
import shutil
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from fwfm_keras.config import Config
from fwfm_keras.config.serving import ServingConfig, TableDtype
from fwfm_keras.data import ReadOptions
from fwfm_keras.errors import InputError
from fwfm_keras.fields import Field, FieldEncoder
from fwfm_keras.serving import checks, graph, requests, served, versions
from fwfm_keras.serving.card import model_card
from fwfm_keras.serving.catalog import Catalog
from fwfm_keras.serving.ranking import Ranker
from fwfm_keras.serving.signatures import make_signatures
from fwfm_keras.serving.versions import Location
from fwfm_keras.serving.weights import constant_pair_weights, stored_weights
from fwfm_keras.store.documents import write_document


def export(model: keras.Model, encoder: FieldEncoder, directory: Location, **options: Any) -> Path:
    """Add a version to a TF Serving model folder, and say where it is.

    It appears whole or not at all, and replaces nothing. The options are `write_saved_model`'s.

    Example:
        >>> fk.export(model, encoder, "saved_models/ads")  # doctest: +SKIP
        PosixPath('saved_models/ads/1')
    """
    folder = str(versions.local(directory))
    with versions.draft_in(folder) as draft:
        write_saved_model(model, encoder, draft, **options)
        return Path(versions.add_version(draft, folder))


def write_saved_model(
    model: keras.Model,
    encoder: FieldEncoder,
    path: Location,
    *,
    catalog: Any = None,
    item_key: str | None = None,
    table_dtype: TableDtype | None = None,
    config: Config | None = None,
    metrics: Mapping[str, float] | None = None,
    history: Sequence[Mapping[str, Any]] | None = None,
) -> Path:
    """Write one SavedModel, with the encoding inside, and check its scores against the model's.

    Args:
        model: a model on `encoder.layout` that gives one score for each row.
        encoder: the encoder that it was trained with.
        path: a local folder that is new or empty.
        catalog: a file or a DataFrame with one row for each item. It adds the `rank` signature.
        item_key: the catalogue's column that names an item.
        table_dtype: "float32", or "float16" or "int8" for smaller embedding tables.
        config: the run's configuration. Its `serving` section is the default for the three above.
        metrics: kept in the metadata and shown in the model card.
        history: kept in the metadata.
    """
    target = versions.local(path)
    if target.exists() and any(target.iterdir()):
        raise InputError(f"{target} is not empty. `export` adds a version to a model folder.")
    table_dtype = table_dtype or (config.serving if config else ServingConfig()).table_dtype
    if table_dtype not in (dtypes := typing.get_args(TableDtype)):
        raise InputError(f"`table_dtype` is one of {dtypes}, not {table_dtype!r}.")
    items = _read_catalog(encoder.fields, config, catalog, item_key)
    metadata = {
        "name": config.name if config else model.name,
        "preset": model.name,
        "parameters": model.count_params(),
        "fields": encoder.layout.names,
        "table_dtype": table_dtype,
        "metrics": {name: float(value) for name, value in (metrics or {}).items()},
        "history": list(history or []),
        "config": config.model_dump(mode="json") if config else None,
    }
    with versions.draft_in(str(target.parent)) as draft:
        _write(model, encoder, Path(draft), items, metadata)
        Path(draft).rename(target)
    return target


def refresh_catalog(
    directory: Location,
    catalog: Any,
    item_key: str | None = None,
    options: ReadOptions | None = None,
) -> Path:
    """Add a version that has the newest version's weights and a new catalogue.

    Args:
        directory: the model folder. Given one of its versions, that one's weights are used.
        catalog: a file or a DataFrame with one row for each item.
        item_key: the column that names an item. By default, the same as before.
        options: how to read a text file.
    """
    old = served.load(directory)
    item_key = item_key or (old.metadata["catalog"] or {}).get("item_key")
    if item_key is None:
        raise InputError(f"{old.path} has no catalogue yet, so name the new one's item key.")
    items = Catalog.read(catalog, item_key, old.encoder.fields, options)
    folder = str(old.path.resolve().parent)
    with versions.draft_in(folder) as draft:
        # What others added to the old version, such as a report, still holds.
        shutil.copytree(old.path / served.EXTRAS, Path(draft, served.EXTRAS))
        _write(old.model, old.encoder, Path(draft), items, old.metadata)
        return Path(versions.add_version(draft, folder))


def read_catalog(config: Config) -> Catalog | None:
    """The configuration's catalogue, if it has one. Call this before training, to fail early."""
    return _read_catalog(config.fields, config, None, None)


def _read_catalog(
    fields: Mapping[str, Field], config: Config | None, catalog: Any, item_key: str | None
) -> Catalog | None:
    options = None
    if config:
        catalog = config.serving.catalog if catalog is None else catalog
        item_key = item_key or config.serving.item_key
        options = ReadOptions(encoding=config.data.encoding)
    if (catalog is None) != (item_key is None):
        raise InputError("Give a catalogue together with its item key, the column of item names.")
    return None if item_key is None else Catalog.read(catalog, item_key, fields, options)


def _write(
    model: keras.Model,
    encoder: FieldEncoder,
    folder: Path,
    catalog: Catalog | None,
    metadata: Mapping[str, Any],
) -> None:
    # On the CPU, because a GPU's matrix products keep too few digits for item vectors and checks.
    with tf.device("/CPU:0"):
        checks.check_pairing(model, encoder)
    with stored_weights(model, metadata["table_dtype"]) as weights:
        with tf.device("/CPU:0"):
            ranker = Ranker(model, encoder, catalog) if catalog else None
        state = tf.Module()
        state.weights = weights
        state.lookups = [encoder.rules.table, *(ranker.state if ranker else ())]
        signatures = make_signatures(model, encoder, ranker)
        with constant_pair_weights(model):
            graph.save(state, signatures, folder)
        with tf.device("/CPU:0"):
            checks.check_scores(folder, model, encoder, catalog)

    extras = folder / served.EXTRAS
    extras.mkdir(exist_ok=True)
    metadata = {**metadata, **_provenance(catalog), "signatures": list(signatures)}
    write_document(extras / served.METADATA, served.FORMAT_VERSION, metadata)
    served.write_architecture(model, extras)
    encoder.save(extras / served.ENCODER)
    (extras / "model_card.md").write_text(model_card(metadata, encoder), encoding="utf-8")
    samples = requests.made_up_requests(encoder, catalog)
    requests.write_warm_up(
        {key: samples[key] for key in signatures}, extras / "tf_serving_warmup_requests"
    )
    for key, file in (("columns", "request.json"), ("rank", "rank_request.json")):
        if key in signatures:
            (extras / file).write_text(requests.to_json(key, samples[key]) + "\n")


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

"""Exporting a model for TF Serving, publishing it, and renewing its catalogue."""

import shutil
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from fwfm_keras.config import Config
from fwfm_keras.config.serving import ServingConfig, TableDtype
from fwfm_keras.data import Columns, ReadOptions
from fwfm_keras.errors import InputError
from fwfm_keras.fields import Field, FieldEncoder
from fwfm_keras.serving import checks, served
from fwfm_keras.serving.catalog import Catalog
from fwfm_keras.serving.coverage import Coverage
from fwfm_keras.serving.dense import DenseInputs, dense_columns
from fwfm_keras.serving.writing import write_version
from fwfm_keras.store import Lineage, ModelStore, files
from fwfm_keras.store.files import Location
from fwfm_keras.store.lineage import Record
from fwfm_keras.store.model_store import SAVED_MODEL, as_given, draft_in, folder_of


def export(
    model: keras.Model, encoder: FieldEncoder, directory: Location, **options: Any
) -> Path | str:
    """Adds a model to a TF Serving model folder as its next version.

    The version is checked against the model before it appears. No earlier version is replaced, and
    none is deleted unless `config` sets `serving.keep_versions`.

    Args:
        model: a model on `encoder.layout`, each of whose outputs has one score for each row. It
            may have further inputs of floats, which become inputs of the signatures.
        encoder: the encoder that it was trained with.
        directory: the model folder, as a path or a URL.
        **options: the keyword arguments of `write_saved_model`.

    Returns:
        The new version: a `Path`, or a string if `directory` is a URL.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(1), "ad": fk.Categorical(1)})
        >>> encoder.adapt({"site": ["a", "b"], "ad": ["x", "y"]})
        >>> model = fk.models.LR(encoder.layout)
        >>> print(fk.export(model, encoder, "saved_models/ads"))
        saved_models/ads/1
    """
    config = options.get("config")
    store = ModelStore(directory, config.serving.keep_versions if config else None)
    with store.draft() as draft:
        write_saved_model(model, encoder, draft, **options)
        return store.add(draft)


def publish(source: Location, directory: Location, keep_versions: int | None = None) -> str:
    """Verifies a SavedModel's checksums, and copies it into a model folder as the next version.

    Args:
        source: the path or URL of the SavedModel.
        directory: the path or URL of the model folder.
        keep_versions: how many of the newest versions remain. The default deletes nothing.

    Returns:
        The path or URL of the new version.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(1), "ad": fk.Categorical(1)})
        >>> encoder.adapt({"site": ["a", "b"], "ad": ["x", "y"]})
        >>> model = fk.models.LR(encoder.layout)
        >>> candidate = fk.serving.write_saved_model(model, encoder, "candidate")
        >>> fk.serving.publish(candidate, "production")
        'production/1'
    """
    return str(ModelStore(directory, keep_versions).publish(source))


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
    test_metrics: Mapping[str, float] | None = None,
    refit: bool = False,
    coverage: Coverage | None = None,
    history: Sequence[Mapping[str, Any]] | None = None,
    lineage: Record | None = None,
) -> Path | str:
    """Writes one SavedModel that takes raw values, and checks its scores against the model's.

    Args:
        model: a model on `encoder.layout`, each of whose outputs has one score for each row. It
            may have further inputs of floats, which become inputs of the signatures.
        encoder: the encoder that it was trained with.
        path: the path or URL of a folder that is new or empty.
        catalog: a file or a DataFrame with one row for each item. It adds the `rank` signature.
        item_key: the catalogue's column that identifies an item.
        table_dtype: "float32", or "float16" or "int8" to quantize the embedding tables.
        config: the run's configuration. Its `serving` section gives the three defaults above.
        metrics: validation metrics, which are kept in the metadata and shown in the model card.
        test_metrics: the metrics of the test rows, which are kept and shown likewise.
        refit: whether the weights also learned from the validation rows, after `metrics` were
            measured. The model card then says so.
        coverage: the validation rows' `Coverage`. `fwfm predict` and `fwfm evaluate` compare new
            rows with it.
        history: the training history, which is kept in the metadata.
        lineage: an `fk.store.Lineage` that records how the model was made.

    Returns:
        `path`: a `Path`, or a string if it is a URL.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(1), "ad": fk.Categorical(1)})
        >>> encoder.adapt({"site": ["a", "b"], "ad": ["x", "y"]})
        >>> model = fk.models.LR(encoder.layout)
        >>> print(fk.serving.write_saved_model(model, encoder, "exact/path"))
        exact/path
    """
    if files.children(path):
        raise InputError(f"{path} is not empty. `export` adds a version to a model folder.")
    table_dtype = table_dtype or (config.serving if config else ServingConfig()).table_dtype
    if table_dtype not in (dtypes := typing.get_args(TableDtype)):
        raise InputError(f"`table_dtype` is one of {dtypes}, not {table_dtype!r}.")
    checks.check_layout(model, encoder)
    items = _read_catalog(encoder, config, catalog, item_key, DenseInputs(model, encoder).columns)
    metadata = {
        "name": config.name if config else model.name,
        "preset": model.name,
        "parameters": model.count_params(),
        "fields": [name for name in encoder.layout.names if name not in encoder.layout.bias],
        "labels": list(config.data.labels) if config else [],
        "table_dtype": table_dtype,
        "metrics": {name: float(value) for name, value in (metrics or {}).items()},
        "test_metrics": {name: float(value) for name, value in (test_metrics or {}).items()},
        "refit": refit,
        "coverage": coverage and coverage.model_dump(),
        "history": list(history or []),
        "config": config.model_dump(mode="json") if config else None,
    }
    with files.local_target(path, last=SAVED_MODEL) as target, draft_in(target.parent) as draft:
        write_version(model, encoder, draft, items, metadata, lineage or Lineage(made_by="export"))
        draft.rename(target)
    return as_given(path)


def refresh_catalog(
    directory: Location,
    catalog: Any,
    item_key: str | None = None,
    options: ReadOptions | None = None,
    *,
    change_inputs: bool = False,
) -> Path | str:
    """Adds a version that has the newest version's weights and a new catalogue.

    Args:
        directory: the model folder. If it is one version, that version's weights are used.
        catalog: a file or a DataFrame with one row for each item.
        item_key: the column that identifies an item. The default is the same as before.
        options: how to read a text file.
        change_inputs: whether the catalogue may have other fields than the last one. That changes
            the inputs of `rank`, so its callers must change too.

    Returns:
        The new version: a `Path`, or a string if `directory` is a URL.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(1), "ad": fk.Categorical(1)})
        >>> encoder.adapt({"site": ["a", "b"], "ad": ["x", "y"]})
        >>> model = fk.models.LR(encoder.layout)
        >>> _ = fk.export(model, encoder, "shop")
        >>> fk.serving.refresh_catalog("shop", {"ad": ["x", "z"]}, item_key="ad").name
        '2'
    """
    old = served.load(directory)
    item_key = item_key or (old.metadata["catalog"] or {}).get("item_key")
    if item_key is None:
        raise InputError(f"{old.path} has no catalogue yet, so name the new one's item key.")
    dense = dense_columns(old.metadata["dense_inputs"])
    items = Catalog.read(catalog, item_key, old.encoder, options, dense)
    if old.metadata["catalog"] and not change_inputs:
        items.check_same_fields(old.metadata["catalog"]["item_fields"])
    data = old.lineage.data if old.lineage else []
    lineage = Lineage(made_by="catalog", data=data, base=str(old.path))
    store = ModelStore(folder_of(old.path))
    with store.draft() as draft:
        # Files that others added to the old version describe these weights too.
        shutil.copytree(old.local_path / served.EXTRAS, draft / served.EXTRAS)
        write_version(
            old.model, old.encoder, draft, items, old.metadata | {"labels": old.labels}, lineage
        )
        return store.add(draft)


def read_catalog(config: Config) -> Catalog | None:
    """Reads and checks a configuration's catalogue. Call it before training, to find errors early.

    Args:
        config: the run's configuration.

    Returns:
        The catalogue, or None if `serving.catalog` is not set.

    Example:
        >>> data = {"train": "logs/", "label": "click"}
        >>> config = fk.config.Config(name="ads", data=data, fields={"ad": fk.Categorical()})
        >>> print(fk.serving.read_catalog(config))
        None
    """
    return _read_catalog(config.fields, config, None, None)


def _read_catalog(
    fields: Mapping[str, Field] | FieldEncoder,
    config: Config | None,
    catalog: Any,
    item_key: str | None,
    dense: Columns | None = None,
) -> Catalog | None:
    options = None
    if config:
        catalog = config.serving.catalog if catalog is None else catalog
        item_key = item_key or config.serving.item_key
        options = ReadOptions(encoding=config.data.encoding)
    if (catalog is None) != (item_key is None):
        raise InputError("Give a catalogue together with its item key, the column of item names.")
    return None if item_key is None else Catalog.read(catalog, item_key, fields, options, dense)

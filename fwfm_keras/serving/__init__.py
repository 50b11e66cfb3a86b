"""Exports for TF Serving: writing, publishing, opening and calling them."""

from fwfm_keras.serving.catalog import Catalog
from fwfm_keras.serving.client import GrpcClient, RestClient, ServerError
from fwfm_keras.serving.coverage import Coverage
from fwfm_keras.serving.embedding_tables import embeddings
from fwfm_keras.serving.exporting import (
    export,
    publish,
    read_catalog,
    refresh_catalog,
    write_saved_model,
)
from fwfm_keras.serving.graph import SessionModel
from fwfm_keras.serving.served import Served, load
from fwfm_keras.serving.towers import Towers

__all__ = [
    "Catalog",
    "Coverage",
    "GrpcClient",
    "RestClient",
    "Served",
    "ServerError",
    "SessionModel",
    "Towers",
    "embeddings",
    "export",
    "load",
    "publish",
    "read_catalog",
    "refresh_catalog",
    "write_saved_model",
]

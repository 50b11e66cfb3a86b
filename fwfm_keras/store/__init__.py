"""A model folder, at a path or a URL: versions, lock, training state, reports and lineage."""

from fwfm_keras.store.lineage import Lineage
from fwfm_keras.store.model_store import ModelStore

__all__ = ["Lineage", "ModelStore"]

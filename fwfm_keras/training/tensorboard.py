"""Writes each epoch's metrics for TensorBoard."""

import os
from typing import Any

import keras
import tensorflow as tf


class TensorBoardLog(keras.callbacks.Callback):
    """Keras's own callback needs TensorBoard installed, which TensorFlow no longer brings."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        super().__init__()
        self.writer = tf.summary.create_file_writer(os.fspath(folder))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        scalar = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"})
        with self.writer.as_default():
            for name, value in logs.items():
                tf.summary.write(name, float(value), step=epoch + 1, metadata=scalar)
        self.writer.flush()

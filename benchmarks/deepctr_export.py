"""Exports DeepCTR's FwFM with a `StringLookup` for each field. Run it where DeepCTR is."""

import sys

from benchmarks.tokens import vocabulary
from benchmarks.trainers.deepctr import import_deepctr
from benchmarks.workload import WORKLOADS


def export(path: str) -> None:
    deepctr = import_deepctr()
    import tensorflow as tf
    import tf_keras

    workload = WORKLOADS["criteo"]
    sizes = {f"f{i}": size for i, size in enumerate(workload.sizes)}
    features = [
        deepctr.feature_column.SparseFeat(name, size + 1, workload.embedding_dim)
        for name, size in sizes.items()
    ]
    model = deepctr.models.FwFM(features, features, dnn_hidden_units=())
    lookups = {
        name: tf_keras.layers.StringLookup(vocabulary=list(vocabulary(i, size)))
        for i, (name, size) in enumerate(sizes.items())
    }

    def columns(**raw: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"outputs": model({name: lookups[name](raw[name])[:, None] for name in sizes})}

    # Only what the signature uses, so that saving does not trace each Keras layer again.
    state = tf.Module()
    state.parts = [*model.weights, *(lookup.lookup_table for lookup in lookups.values())]
    specs = {name: tf.TensorSpec([None], tf.string, name) for name in sizes}
    traced = tf.function(columns).get_concrete_function(**specs)
    tf.saved_model.save(state, path, {"columns": traced})


if __name__ == "__main__":
    export(sys.argv[1])

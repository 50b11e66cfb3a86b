"""The yardstick for `benchmarks.pipeline`: an FM pipeline from stock TFX parts, as tutorials do it.

python -m benchmarks.stock_tfx FOLDER_OF_CSV_FILES WORK_FOLDER
"""

import logging
import sys
from typing import Any

import keras
import tensorflow as tf
import tensorflow_model_analysis as tfma
import tensorflow_transform as tft
from absl import logging as absl_logging
from tfx import v1 as tfx
from tfx_bsl.public import tfxio

LABEL, BATCH_SIZE, EMBEDDING_DIM = "click", 1024, 16


def preprocessing_fn(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    outputs = {
        name: tft.compute_and_apply_vocabulary(
            column, frequency_threshold=2, num_oov_buckets=1, vocab_filename=name
        )
        for name, column in inputs.items()
        if name != LABEL
    }
    return {**outputs, LABEL: inputs[LABEL]}


def run_fn(args: Any) -> None:
    transform = tft.TFTransformOutput(args.transform_output)
    options = tfxio.TensorFlowDatasetOptions(BATCH_SIZE, num_epochs=1, label_key=LABEL)
    train, validation = (
        args.data_accessor.tf_dataset_factory(files, options, transform.transformed_metadata.schema)
        for files in (args.train_files, args.eval_files)
    )
    specs = {name: spec for name, spec in transform.raw_feature_spec().items() if name != LABEL}
    model = _factorization_machine(
        {name: transform.vocabulary_size_by_name(name) for name in specs}
    )
    model.compile(keras.optimizers.Adagrad(0.1), "binary_crossentropy")
    model.fit(train, validation_data=validation, verbose=0)

    module = tf.Module()
    module.encode = transform.transform_features_layer()
    module.weights = [weight.value for weight in model.weights]

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="inputs")])
    def serve(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"outputs": model(module.encode(tf.io.parse_example(examples, specs)))}

    tf.saved_model.save(module, args.serving_model_dir, {"serving_default": serve})


def _factorization_machine(sizes: dict[str, int]) -> keras.Model:
    inputs = {name: keras.Input((1,), dtype="int64", name=name) for name in sizes}
    vectors, weights = (
        keras.layers.Concatenate(axis=1)(
            [keras.layers.Embedding(size + 1, width)(inputs[name]) for name, size in sizes.items()]
        )
        for width in (EMBEDDING_DIM, 1)
    )
    pairs = keras.ops.sum(vectors, 1) ** 2 - keras.ops.sum(vectors**2, 1)
    logit = keras.ops.sum(weights, 1) + keras.ops.sum(pairs, 1, keepdims=True) / 2
    return keras.Model(inputs, keras.layers.Dense(1, "sigmoid", kernel_initializer="ones")(logit))


def create_pipeline(data: str, work: str) -> tfx.dsl.Pipeline:
    parts, types = tfx.components, tfx.types.standard_artifacts
    split = tfx.proto.Output()
    split.split_config.splits.add(name="train", hash_buckets=9)
    split.split_config.splits.add(name="eval", hash_buckets=1)
    generator = parts.CsvExampleGen(data, output_config=split).with_id("ExampleGen")
    examples = generator.outputs["examples"]
    statistics = parts.StatisticsGen(examples)
    schema = parts.SchemaGen(statistics.outputs["statistics"])
    validator = parts.ExampleValidator(statistics.outputs["statistics"], schema.outputs["schema"])
    transform = parts.Transform(
        examples, schema.outputs["schema"], preprocessing_fn="benchmarks.stock_tfx.preprocessing_fn"
    )
    trainer = parts.Trainer(
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        run_fn="benchmarks.stock_tfx.run_fn",
    )
    blessed = tfx.dsl.Resolver(
        tfx.dsl.experimental.LatestBlessedModelStrategy,
        model=tfx.dsl.Channel(type=types.Model),
        model_blessing=tfx.dsl.Channel(type=types.ModelBlessing),
    )
    model = trainer.outputs["model"]
    evaluator = parts.Evaluator(examples, model, blessed.outputs["model"], eval_config=_metrics())
    destination = tfx.proto.PushDestination()
    destination.filesystem.base_directory = f"{work}/served"
    pusher = parts.Pusher(model, evaluator.outputs["blessing"], push_destination=destination)
    return tfx.dsl.Pipeline(
        "stock",
        f"{work}/root",
        tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{work}/metadata.sqlite"),
        [generator, statistics, schema, validator, transform, trainer, blessed, evaluator, pusher],
        beam_pipeline_args=["--runner=FnApiRunner", "--sdk_container_image=unused"],
    )


def _metrics() -> tfma.EvalConfig:
    config = tfma.EvalConfig()
    config.model_specs.add(label_key=LABEL, model_type="tf_generic")
    config.slicing_specs.add()
    metrics = config.metrics_specs.add().metrics
    for name in ("ExampleCount", "BinaryCrossEntropy", "Calibration"):
        metrics.add(class_name=name)
    metrics.add(class_name="AUC").threshold.value_threshold.lower_bound.value = 0.5
    return config


def _print_finished(record: logging.LogRecord) -> bool:
    if record.msg == "Component %s is finished.":
        print(record.getMessage().split()[1], flush=True)
    return False


if __name__ == "__main__":
    absl_logging.set_verbosity(absl_logging.INFO)
    absl_logging.get_absl_logger().addFilter(_print_finished)
    tfx.orchestration.LocalDagRunner().run(create_pipeline(*sys.argv[1:]))

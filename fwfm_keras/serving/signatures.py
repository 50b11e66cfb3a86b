"""The functions that an export offers, on raw values."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from fwfm_keras.analysis import term_model
from fwfm_keras.errors import InputError
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.serving.catalog import CANDIDATES
from fwfm_keras.serving.examples import parse_examples
from fwfm_keras.serving.ranking import Ranker

Tensors = Mapping[str, tf.Tensor]


class Signature(NamedTuple):
    function: Callable[[Tensors], Tensors]
    inputs: dict[str, tf.TensorSpec]


def column_specs(encoder: FieldEncoder) -> dict[str, tf.TensorSpec]:
    return {
        name: tf.TensorSpec([None], tf.float32 if kind == "number" else tf.string)
        for name, kind in encoder.columns.items()
    }


def score(model: keras.Model, inputs: Any) -> tf.Tensor:
    return tf.reshape(tf.cast(model(inputs, training=False), tf.float32), [-1, 1])


def make_signatures(
    model: keras.Model, encoder: FieldEncoder, ranker: Ranker | None
) -> dict[str, Signature]:
    specs, rules = column_specs(encoder), encoder.rules

    def columns(raw: Tensors) -> Tensors:
        return {"outputs": score(model, rules(raw))}

    def examples(raw: Tensors) -> Tensors:
        return columns(parse_examples(raw["inputs"], encoder.columns))

    signatures = {
        "serving_default": Signature(examples, {"inputs": tf.TensorSpec([None], tf.string)}),
        "columns": Signature(columns, specs),
    }
    with contextlib.suppress(InputError):  # a model that cannot be taken apart is not explained
        terms = term_model(model)
        signatures["explain"] = Signature(lambda raw: terms(rules(raw)), specs)
    if ranker:
        context = {name: specs[name] for name in ranker.sides.catalog.context_fields}

        def rank(raw: Tensors) -> Tensors:
            return {"scores": ranker({name: raw[name] for name in context}, raw[CANDIDATES])}

        candidates = {CANDIDATES: tf.TensorSpec([None, None], tf.string)}
        signatures["rank"] = Signature(rank, context | candidates)
    return signatures

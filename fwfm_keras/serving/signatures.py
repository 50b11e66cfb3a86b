"""The functions that an export offers, on raw values."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from fwfm_keras.analysis import term_model
from fwfm_keras.data import Columns, VectorColumn
from fwfm_keras.errors import InputError
from fwfm_keras.serving.catalog import CANDIDATES
from fwfm_keras.serving.examples import parse_examples
from fwfm_keras.serving.ranking import Ranker
from fwfm_keras.serving.scorer import Scorer, Tensors

# The output of an only score. TF Serving's Regress API demands the first name.
OUTPUTS, RANKED = "outputs", "scores"


class Signature(NamedTuple):
    function: Callable[[Tensors], Tensors]
    inputs: dict[str, tf.TensorSpec]


def score_keys(labels: Sequence[str], only: str = OUTPUTS) -> dict[str, str]:
    """Returns the name that each label's score has among a signature's outputs."""
    return {label: label if len(labels) > 1 else only for label in labels}


def regress_signatures(labels: Sequence[str]) -> dict[str, str]:
    """Returns the signatures for the Regress API, which takes one score, each with its label."""
    return {f"regress/{label}": label for label in labels if len(labels) > 1}


def column_specs(columns: Columns) -> dict[str, tf.TensorSpec]:
    return {
        name: tf.TensorSpec([None, kind.size], tf.float32)
        if isinstance(kind, VectorColumn)
        else tf.TensorSpec([None], tf.float32 if kind == "number" else tf.string)
        for name, kind in columns.items()
    }


def make_signatures(scorer: Scorer, ranker: Ranker | None) -> dict[str, Signature]:
    specs = column_specs(scorer.columns)

    def columns(raw: Tensors) -> Tensors:
        return _as_outputs(scorer(scorer.inputs(raw)), OUTPUTS)

    def examples(raw: Tensors) -> Tensors:
        return columns(parse_examples(raw["inputs"], scorer.columns))

    signatures = {
        "serving_default": Signature(examples, {"inputs": tf.TensorSpec([None], tf.string)}),
        "columns": Signature(columns, specs),
    }
    if explain := _explanation(scorer):
        signatures["explain"] = Signature(explain, specs)
    if ranker:
        context = {name: specs[name] for name in ranker.sides.catalog.context_fields}

        def rank(raw: Tensors) -> Tensors:
            return _as_outputs(ranker({key: raw[key] for key in context}, raw[CANDIDATES]), RANKED)

        candidates = {CANDIDATES: tf.TensorSpec([None, None], tf.string)}
        signatures["rank"] = Signature(rank, context | candidates)
    return signatures


def _as_outputs(scores: Tensors, only: str) -> Tensors:
    return {key: scores[label] for label, key in score_keys(list(scores), only).items()}


def _explanation(scorer: Scorer) -> Callable[[Tensors], Tensors] | None:
    """Returns the function of `explain`, or None if the model cannot be taken apart."""
    try:
        models = {label: term_model(head, served=True) for label, head in scorer.heads().items()}
    except InputError:
        return None

    def explain(raw: Tensors) -> Mapping[str, tf.Tensor]:
        inputs = scorer.inputs(raw)
        return {
            f"{label}/{name}" if len(models) > 1 else name: term
            for label, terms in models.items()
            for name, term in terms(inputs).items()
        }

    return explain if models else None

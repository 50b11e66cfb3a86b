"""From the scored evaluation rows to each label's metrics, and the reasons to refuse a model."""

import functools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd
import tensorflow as tf
import tensorflow_model_analysis as tfma
from google.protobuf import json_format
from tensorflow_model_analysis.proto import config_pb2, metrics_for_slice_pb2

from fwfm_keras.analysis.text import metric_title, number
from fwfm_keras.config import Config
from fwfm_keras.config.pipeline import SliceGates
from fwfm_keras.data.blank_labels import doubt_about_blanks
from fwfm_keras.store import files
from fwfm_keras.training.scoring import metric_key
from tfx_pipeline.gates import about, later
from tfx_pipeline.gates.model import check_limits, check_model
from tfx_pipeline.gates.scores import Scores, predicts_rates

# The column that marks the earlier days' held-out rows, which only help the gates.
EARLIER = ("marks", "earlier")


@dataclass
class Verdict:
    """Measures and judges a candidate.

    Attributes:
        rows: the `columns` of the rows, the `EARLIER` mark, and a score for each label under
            `candidate`. Under `baseline` are the scores of the labels that the baseline has.
    """

    config: Config
    rows: pd.DataFrame

    def metrics(self, prefix: str = "") -> dict[str, float]:
        """Returns the metrics of all the labels, with keys such as `auc` and `conversion/auc`."""
        return {
            key: value
            for label, scores in self._wholes.items()
            for key, value in self._keyed(label, scores, prefix).items()
        }

    def reasons(self, is_routine: bool, means: Mapping[str, float]) -> Iterator[str]:
        """Yields the reasons to refuse. `means` has each label's mean in the training rows."""
        gates, data = self.config.pipeline.gates, self.config.data
        for label, scores in self._wholes.items():
            pooled = self._scores(label, self.rows)
            if label == data.label:
                found = list(check_model(scores, gates, pooled, is_routine))
            else:
                limits = gates.model.labels.get(label) or later.relative(gates.model)
                found = list(later.check_later_model(pooled, gates, limits, means[label]))
            for sliced, value, own in self._slices(label):
                if label == data.label:
                    failed = check_limits(own, sliced, gates.sigmas)
                else:
                    usual = later.usual_in(own, scores, means[label])
                    limits = later.relative(sliced)
                    failed = later.check_later_limits(own, limits, gates.sigmas, usual)
                found += [f"{reason} (where {sliced.field!r} is {value!r})" for reason in failed]
            yield from (about(data, label, reason) for reason in found)

    def notes(self) -> Iterator[str]:
        """Names the labels that the gates could not judge or compare, and doubtful blanks."""
        unit = "positives" if predicts_rates(self.config.task) else "rows"
        for at, label in enumerate(self.config.data.labels):
            if at and not later.can_judge(self._scores(label, self.rows)):
                yield f"too few {unit} to judge {label!r}"
            elif "baseline" in self.rows and label not in self.rows["baseline"]:
                yield f"not compared on {label!r}, which the served model does not predict"
            if at and (doubt := self._doubt_about_blanks(label)):
                yield doubt

    def write(self, uri: str) -> None:
        """Writes the metrics in the form that `tfma.load_eval_result` reads."""
        slices: dict[tuple[str, ...], dict[str, float]] = {(): self.metrics()}
        for label in self.config.data.labels:
            for sliced, value, own in self._slices(label):
                slices.setdefault((sliced.field, value), {}).update(self._keyed(label, own))
        run = json_format.MessageToJson(config_pb2.EvalRun(version=tfma.VERSION_STRING))
        files.write_bytes(os.path.join(uri, "eval_config.json"), run.encode())
        with tf.io.TFRecordWriter(os.path.join(uri, "metrics.tfrecord")) as writer:
            for key, metrics in slices.items():
                record = metrics_for_slice_pb2.MetricsForSlice()
                if key:
                    keys = record.slice_key.single_slice_keys
                    keys.add(column=key[0], bytes_value=key[1].encode())
                for name, measured in metrics.items():
                    entry = record.metric_keys_and_values.add()
                    entry.key.name, entry.value.double_value.value = name, measured
                writer.write(record.SerializeToString())

    @functools.cached_property
    def _newest(self) -> pd.DataFrame:
        return self.rows[~self.rows[EARLIER]]

    @functools.cached_property
    def _wholes(self) -> dict[str, Scores]:
        return {label: self._scores(label, self._newest) for label in self.config.data.labels}

    def _scores(self, label: str, rows: pd.DataFrame) -> Scores:
        rows = rows[rows["columns", label].notna()]
        baseline = rows["baseline", label].to_numpy() if ("baseline", label) in rows else None
        candidate = rows["candidate", label].to_numpy()
        return Scores.of(self.config, label, rows["columns"], candidate, baseline)

    def _doubt_about_blanks(self, label: str) -> str | None:
        if not predicts_rates(self.config.task):
            return None
        data, rows = self.config.data, self._newest["columns"]
        if given := data.labels[label].given:
            rows = rows[rows[given] > 0]
        counts = rows[data.weighted_by].to_numpy() if data.counts_rows else None
        return doubt_about_blanks(label, rows[label].to_numpy(), None, counts)

    def _slices(self, label: str) -> Iterator[tuple[SliceGates, str, Scores]]:
        columns = self._newest["columns"]
        for sliced in self.config.pipeline.gates.model.slices:
            values = columns[slice_column(self.config, sliced)][columns[label].notna()]
            for value, own in self._wholes[label].slices(values, sliced.min_rows):
                yield sliced, value, own

    def _keyed(self, label: str, scores: Scores, prefix: str = "") -> dict[str, float]:
        labels = list(self.config.data.labels)
        return {metric_key(prefix + key, label, labels): x for key, x in scores.metrics.items()}


def slice_column(config: Config, limits: SliceGates) -> str:
    """Returns the column whose values are the slices. A field may have another name."""
    field = config.fields.get(limits.field)
    return field.reads(limits.field)[0] if field and not field.is_joint else limits.field


def describe(config: Config, metrics: Mapping[str, float]) -> str:
    """Such as `AUC 0.7712 (baseline 0.7698), log loss 0.3814 (baseline 0.3825)`."""
    labels, parts = list(config.data.labels), []
    for label in labels:
        for name in config.task.metric_names[:2]:
            own, served = (metric_key(key, label, labels) for key in (name, f"baseline_{name}"))
            if own in metrics:
                text = f"{metric_title(own)} {number(metrics[own], '.4f')}"
                if served in metrics:
                    text += f" (baseline {number(metrics[served], '.4f')})"
                parts.append(text)
    return ", ".join(parts)

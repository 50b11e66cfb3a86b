"""Measures a model, and compares it with a baseline, on labelled rows."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.analysis.diagnosis import about_label, diagnose
from fwfm_keras.analysis.evaluation import Baseline, Estimates, Evaluation, Slice
from fwfm_keras.analysis.importance import permutation_importance
from fwfm_keras.analysis.observations import counting_for, observations
from fwfm_keras.analysis.outcomes import Measurement, Outcomes
from fwfm_keras.analysis.scoring import checked_columns
from fwfm_keras.analysis.slicing import slices_of
from fwfm_keras.config import Config
from fwfm_keras.data import Columns, ColumnType, VectorColumn
from fwfm_keras.errors import InputError
from fwfm_keras.fields.inputs import readers
from fwfm_keras.runs.scoring import Contender, Scored, score
from fwfm_keras.tasks import Task

Reader = Callable[[Columns], Iterable[pa.RecordBatch]]

# Importance takes fewer rows where each is large, as one with a vector is.
_IMPORTANCE_ROWS, _IMPORTANCE_BYTES = 50_000, 2**26
_POSITION = "\0position"  # No file has a column of this name.


def judge(
    config: Config,
    read: Reader,
    paths: Sequence[str],
    model: Contender,
    baseline: Contender | None = None,
    *,
    labels: Sequence[str] = (),
    by: Sequence[str] = (),
    importance: bool = False,
    notes: Sequence[str] = (),
) -> Evaluation:
    """Measures models on the rows of `paths`. Each one calls `read` once, for its own columns.

    `labels` are those to measure of a model that has several. `notes` become warnings.
    """
    data = config.data
    if vectors := [name for name in by if isinstance(model.columns.get(name), VectorColumn)]:
        raise InputError(f"The column {vectors[0]!r} holds vectors, so it cannot slice the rows.")
    extra: dict[str, ColumnType] = dict.fromkeys(by, "token")
    keep = [*data.labels, *filter(None, (data.weighted_by, data.group)), *by]
    # In a group, a row is with its copies already.
    own = score(model, read(extra | {**model.columns}), keep, not (data.group or data.counts_rows))
    unfair, misfits = own.unfairness(paths, data.counts_rows), model.misfits(own.sample)
    before, after, other = [*notes, *_without_bias(model), *unfair], [*misfits], None
    if baseline:
        other = score(baseline, read(baseline.columns), [data.label])
        if not np.array_equal(other.kept[data.label], own.kept[data.label], equal_nan=True):
            raise InputError("The rows changed while they were being read.")
        also_unfair = [f"The baseline {text}" for text in other.unfairness(paths, data.counts_rows)]
        unfair += also_unfair
        theirs = [*_without_bias(baseline), *baseline.misfits(other.sample)]
        theirs = [f"For the baseline: {text}" for text in theirs if text not in before + after]
        after += [*also_unfair, *theirs, *_head_start(model, baseline)]

    found, problems = {}, []
    for label in labels or [data.label]:
        if not len(rows := np.flatnonzero(~np.isnan(own.kept[label].to_numpy()))):
            problems.append(_no_rows(config, label))
            continue
        bench = _Bench(config, label, rows, own, other)
        diagnosis = diagnose(bench.measured.values, config.model.task, rows_fit=not misfits)
        problems += [about_label(label if labels else None, text) for text in diagnosis]
        found[label] = bench.evaluation(
            label=label if labels else None,
            files=list(paths),
            baseline=bench.comparison(is_fair=not unfair),
            slices=[part for column in by for part in bench.slices(column)],
            importance=bench.importance(read) if importance else {},
            warnings=[*before, *diagnosis, *after],
        )
    if not found:
        raise InputError(" ".join(problems))
    return dataclasses.replace(
        next(iter(found.values())),
        labels=found if len(labels) > 1 else {},
        warnings=[*before, *problems, *after],
    )


def _without_bias(model: Contender) -> list[str]:
    return [
        f"The rows have no column {column!r}, so these are the metrics of the served score, which "
        "takes that bias field's average effect."
        for column in model.encoder.columns
        if column not in model.columns
    ]


def _head_start(model: Contender, baseline: Contender) -> list[str]:
    """A bias field improves the metrics, although it does nothing for the served score."""
    sides = ("model", model, baseline), ("baseline", baseline, model)
    return [
        f"Only the {role} is scored with {column!r}, which serving does not use. To compare the "
        "served scores, leave that column out of the rows."
        for role, own, other in sides
        for column in own.encoder.columns
        if column in own.columns and column not in {*own.encoder.serving_columns, *other.columns}
    ]


def _no_rows(config: Config, label: str) -> str:
    given = config.data.labels[label].given
    cause = f"it is blank, or {given!r} is 0, in every row" if given else "it is always blank"
    return f"No row counts for the label {label!r}, because {cause}."


@dataclasses.dataclass(frozen=True)
class _Bench:
    """One label, the positions of the rows that count for it, and the models' scores."""

    config: Config
    label: str
    rows: np.ndarray
    own: Scored
    other: Scored | None

    def column(self, name: str) -> pa.ChunkedArray:
        column = self.own.kept[name]
        return column if len(self.rows) == len(column) else column.take(self.rows)

    @functools.cached_property
    def scores(self) -> np.ndarray:
        return _checked_scores(self.config.task, self.own, self.label)[self.rows]

    @functools.cached_property
    def baseline_scores(self) -> np.ndarray | None:
        if self.other is None or self.label not in self.other.scores:
            return None
        return _checked_scores(self.config.task, self.other, self.label)[self.rows]

    @functools.cached_property
    def outcomes(self) -> Outcomes:
        data, task = self.config.data, self.config.task
        given = self.column(data.weighted_by) if data.weighted_by else None
        labels, scores, weights = checked_columns(
            self.column(self.label), self.scores, task.name, given
        )
        if not data.group:
            plain = Outcomes(task, labels, weights, counts_rows=data.counts_rows)
            keys = self.own.keys
            return plain if keys is None else plain.with_copies(keys[self.rows], scores)
        tokens = self.column(data.group).cast(pa.large_string()).combine_chunks()
        is_alone = np.asarray(pc.equal(tokens, ""))
        own_numbers = len(tokens) + np.arange(len(tokens))
        numbers = np.where(is_alone, own_numbers, tokens.dictionary_encode().indices)
        _, groups = np.unique(numbers, return_inverse=True)
        return Outcomes(task, labels, weights, groups, groups, data.counts_rows, is_alone)

    @functools.cached_property
    def measured(self) -> Measurement:
        return self.outcomes.measure(self.scores)

    def evaluation(self, **parts: Any) -> Evaluation:
        data, outcomes = self.config.data, self.outcomes
        return Evaluation(
            version=self.own.model.version,
            task=self.config.model.task,
            rows=outcomes.rows,
            units=round(outcomes.unit_counts.sum()),
            group=data.group,
            weight=None if data.counts_rows else data.weight,
            trials=(data.trials or data.weight) if data.counts_rows else None,
            given=data.labels[self.label].given,
            bias=self.own.model.bias,
            mean_label=outcomes.mean_label,
            metrics=self.measured.estimates,
            learned=self.own.learned,
            **parts,
        )

    def comparison(self, is_fair: bool) -> Baseline | None:
        if self.other is None or self.baseline_scores is None:
            return None
        theirs = self.outcomes.measure(self.baseline_scores)
        difference = self.measured.minus(theirs)
        _, low, high = difference[self.config.task.loss_metric]
        verdict = "better" if high < 0 else "worse" if low > 0 else "unclear"
        verdict = verdict if is_fair else "unfair"
        version, learned = self.other.model.version, self.other.learned
        return Baseline(version, theirs.estimates, difference, learned, verdict)

    def slices(self, column: str) -> Iterator[Slice]:
        config, outcomes, theirs = self.config, self.outcomes, self.baseline_scores
        field = config.clock if column == config.data.time else readers(config.fields).get(column)
        counts = outcomes.weights if outcomes.counts_rows else None
        for value, rows in slices_of(self.column(column), field, counts):
            if (chosen := outcomes.take(rows)).weights.any():
                found = chosen.measure(self.scores[rows])
                difference = None if theirs is None else found.minus(chosen.measure(theirs[rows]))
                size = chosen.rows, chosen.mean_label
                yield Slice(column, value, *size, found.estimates, difference)

    def importance(self, read: Reader) -> dict[str, Estimates]:
        """Reads the rows again, for a sample of those that count for this label."""
        model, data, typical = self.own.model, self.config.data, self.own.sample
        size = min(_IMPORTANCE_ROWS, _IMPORTANCE_BYTES * len(typical) // typical.nbytes)
        batches = _numbered(counting_for(self.label, read(model.columns)))
        sample, _ = observations(batches, size, data.weighted_by if data.counts_rows else None)
        outcomes = self.outcomes.take(sample[_POSITION].to_numpy())
        if data.counts_rows:  # Each row of the sample is one observation.
            outcomes = outcomes.counted_once()
        predict = functools.partial(model.scores, self.label)
        return permutation_importance(predict, sample, outcomes, list(model.columns))


def _numbered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    start = 0
    for batch in batches:
        yield batch.append_column(_POSITION, pa.array(start + np.arange(len(batch))))
        start += len(batch)


def _checked_scores(task: Task, scored: Scored, label: str) -> np.ndarray:
    (low, high), scores = task.score_range, scored.scores[label]
    if len(strays := scores[~((low <= scores) & (scores <= high))]):
        raise InputError(
            f"{scored.model.version} gives the score {strays[0]:g}, which the {task.name} task "
            "does not allow. If it predicts a quantity, set `model.task: regression`."
        )
    return scores

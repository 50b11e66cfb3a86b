"""Measures a model, and compares it with a baseline, on labelled rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fwfm_keras.analysis import diagnose
from fwfm_keras.analysis.evaluation import Baseline, Evaluation, Slice
from fwfm_keras.analysis.importance import permutation_importance
from fwfm_keras.analysis.outcomes import Measurement, Outcomes
from fwfm_keras.analysis.scoring import checked_columns
from fwfm_keras.analysis.slicing import slices_of
from fwfm_keras.config import Config
from fwfm_keras.data import Columns, ColumnType
from fwfm_keras.errors import InputError
from fwfm_keras.fields.inputs import readers
from fwfm_keras.runs.scoring import POSITION, Contender, Scored, score
from fwfm_keras.serving.coverage import SAMPLE_ROWS
from fwfm_keras.tasks import Task

Reader = Callable[[Columns], Iterable[pa.RecordBatch]]

_IMPORTANCE_ROWS = 50_000


def judge(
    config: Config,
    read: Reader,
    paths: Sequence[str],
    model: Contender,
    baseline: Contender | None = None,
    *,
    by: Sequence[str] = (),
    importance: bool = False,
) -> Evaluation:
    """Measures models on the rows of `paths`. Each one calls `read` once, for its own columns."""
    data = config.data
    extra: dict[str, ColumnType] = dict.fromkeys(by, "token")
    own = score(
        model,
        read(extra | model.encoder.columns),
        data.label,
        keep=[*filter(None, (data.weight, data.group)), *by],
        with_keys=not data.group,  # Otherwise a row and its copies are in one group.
        sample_rows=_IMPORTANCE_ROWS if importance else SAMPLE_ROWS,
    )
    outcomes = _outcomes(config, own)
    measured, unfair = outcomes.measure(own.scores), own.unfairness(paths)
    misfits = model.misfits(own.sample)
    problems = diagnose(measured.values, config.model.task, rows_fit=not misfits)
    warnings = [*unfair, *problems, *misfits]

    other, comparison = None, None
    if baseline:
        other = score(baseline, read(baseline.encoder.columns), data.label)
        if not other.kept[data.label].equals(own.kept[data.label]):
            raise InputError("The rows changed while they were being read.")
        also_unfair = [f"The baseline {text}" for text in other.unfairness(paths)]
        misfits = [text for text in baseline.misfits(other.sample) if text not in warnings]
        warnings += [*also_unfair, *(f"For the baseline: {text}" for text in misfits)]
        comparison = _compare(measured, other, outcomes, is_fair=not (unfair or also_unfair))

    ranked = {}
    if importance:
        sampled = outcomes.take(own.sample[POSITION].to_numpy())
        ranked = permutation_importance(model.predict, own.sample, sampled, list(config.columns))
    return Evaluation(
        version=model.version,
        task=config.model.task,
        files=list(paths),
        rows=len(own.scores),
        units=len(own.scores) if outcomes.units is None else int(outcomes.units.max()) + 1,
        group=data.group,
        weight=data.weight,
        mean_label=outcomes.mean_label,
        metrics=measured.estimates,
        learned=own.learned,
        baseline=comparison,
        slices=[found for name in by for found in _slices(config, name, outcomes, own, other)],
        importance=ranked,
        warnings=warnings,
    )


def _outcomes(config: Config, own: Scored) -> Outcomes:
    data, task = config.data, config.task
    _check_range(task, own)
    given = own.kept[data.weight] if data.weight else None
    labels, scores, weights = checked_columns(own.kept[data.label], own.scores, task.name, given)
    if own.keys is not None:
        return Outcomes(task, labels, weights).with_copies(own.keys, scores)
    tokens = own.kept[data.group].cast(pa.large_string()).combine_chunks()
    # A row whose group is blank is alone.
    alone = len(tokens) + np.arange(len(tokens))
    numbers = np.where(pc.equal(tokens, ""), alone, tokens.dictionary_encode().indices)
    _, groups = np.unique(numbers, return_inverse=True)
    return Outcomes(task, labels, weights, groups, groups)


def _check_range(task: Task, scored: Scored) -> None:
    low, high = task.score_range
    if len(strays := scored.scores[~((low <= scored.scores) & (scored.scores <= high))]):
        raise InputError(
            f"{scored.model.version} gives the score {strays[0]:g}, which the {task.name} task "
            "does not allow. If it predicts a quantity, set `model.task: regression`."
        )


def _compare(own: Measurement, other: Scored, outcomes: Outcomes, is_fair: bool) -> Baseline:
    _check_range(outcomes.task, other)
    theirs = outcomes.measure(other.scores)
    difference = own.minus(theirs)
    _, low, high = difference[outcomes.task.loss_metric]
    verdict = "better" if high < 0 else "worse" if low > 0 else "unclear"
    verdict = verdict if is_fair else "unfair"
    return Baseline(other.model.version, theirs.estimates, difference, other.learned, verdict)


def _slices(
    config: Config, column: str, outcomes: Outcomes, own: Scored, other: Scored | None
) -> Iterator[Slice]:
    field = config.clock if column == config.data.time else readers(config.fields).get(column)
    for value, rows in slices_of(own.kept[column], field):
        if (chosen := outcomes.take(rows)).weights.any():
            measured = chosen.measure(own.scores[rows])
            difference = measured.minus(chosen.measure(other.scores[rows])) if other else None
            yield Slice(column, value, len(rows), chosen.mean_label, measured.estimates, difference)

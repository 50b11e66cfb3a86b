"""A search within a time budget, from a configuration to a better one."""

import contextlib
import dataclasses
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any, Literal

from fwfm_keras.analysis import text
from fwfm_keras.analysis.intervals import Estimate
from fwfm_keras.config import Config, load, parse
from fwfm_keras.config.rewriting import rewritten
from fwfm_keras.data import ClickLog, find_rates
from fwfm_keras.errors import InputError
from fwfm_keras.search import changes, moves
from fwfm_keras.search.budget import Budget, OutOfTime
from fwfm_keras.search.climbing import Search, Trial
from fwfm_keras.search.encoded import Encoded, encode
from fwfm_keras.search.trials import Goal, Measured
from fwfm_keras.store import files
from fwfm_keras.store.files import Location


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tuning:
    """The result of `fk.tune`. All its metrics are those of the validation rows.

    Attributes:
        config: the best configuration. It is the given one if nothing was clearly better.
        changes: how it differs from the given one, such as `{"train.l2": 0.001}`. None stands for a
            setting's default, or for a field that is left out.
        metric: the metric that ranked the trials.
        before: the given configuration's metrics, or None if its training did not finish.
        after: the best configuration's metrics, or None if no training finished.
        difference: `metric` after minus before, with its 95% confidence interval. It is optimistic,
            because the same rows chose the changes.
        trials: each training, with its `config`, `changes`, `outcome`, `seconds` and `metrics`.
        ended: "finished" if nothing was left to try, and else "out of time" or "interrupted".
        seconds: how long the search took.
    """

    config: Config
    changes: dict[str, Any]
    metric: str
    before: dict[str, float] | None
    after: dict[str, float] | None
    difference: Estimate | None
    trials: list[Trial]
    ended: Literal["finished", "out of time", "interrupted"]
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        """Returns the same without the configurations, as `fwfm tune --json` prints it."""
        return _plain(self) | {"trials": list(map(_plain, self.trials))}


def tune(
    config: Config | Location,
    minutes: float = 10,
    *,
    output: Location | None = None,
    force: bool = False,
    presets: Sequence[str] | None = None,
    keep_fields: bool = False,
    stop: threading.Event | None = None,
    progress: bool = True,
) -> Tuning:
    """Searches over presets, settings and fields for a better configuration, as `fwfm tune` does.

    It encodes the rows once, and chooses on the validation rows. It never reads `data.test`. After
    a `KeyboardInterrupt`, it returns the best configuration so far.

    Args:
        config: a `Config`, or the path or URL of a YAML file.
        minutes: the time budget, which includes reading and encoding the rows.
        output: the path or URL of a YAML file to write. It is updated after each improvement.
        force: whether `output` may replace a YAML file.
        presets: the presets to try besides the configuration's own, as names or import paths.
        keep_fields: whether to leave all the fields as they are.
        stop: an event that ends the search when it is set, for example by another thread.
        progress: whether to show each trial on standard error.

    Returns:
        A `Tuning`, with the best `config`, its `changes`, and the metrics `before` and `after`.

    Example:
        >>> fk.data.generate_clicks(500).to_csv("clicks.csv", index=False)
        >>> data = {"train": "clicks.csv", "label": "click"}
        >>> config = fk.config.Config(name="ads", data=data, fields=fk.data.click_fields(2))
        >>> tuning = fk.tune(config, minutes=0.001, progress=False)
        >>> tuning.ended, tuning.changes
        ('out of time', {})
    """
    if not minutes > 0:
        raise InputError(f"The time budget must be above 0 minutes, not {minutes}.")
    budget = Budget(minutes, stop)
    original = None
    if not isinstance(config, Config):
        path = config
        config, original = load(path), files.read_bytes(path)
    config = find_rates(config)
    _check(config, presets or (), output, force)
    first = best = Measured(config)
    trials: list[Trial] = []

    def write() -> None:
        if output:
            content = rewritten(original, best.config, os.path.dirname(output))
            files.write_bytes(output, content.encode())

    def show(line: str) -> None:
        if progress:
            print(f"{_clock(budget.spent)}  {line}", file=sys.stderr)

    try:
        with contextlib.suppress(OutOfTime):
            show("Reading and encoding the rows.")
            log = ClickLog(config)
            rows = Encoded(*encode(config, lambda split: budget.watch(log.batches(split))))
            write()  # A place that cannot be written is found before any training.
            show(f"Training on {len(rows.train):,} rows, choosing on {len(rows.validation):,}.")
            groups = moves.default_moves(config, presets, None if keep_fields else rows)
            search = Search(config, rows, groups, budget)
            for trial in search:
                first, best = search.first, search.best
                trials.append(trial)
                if trial.outcome == "kept":
                    write()
                show(_line(len(trials), trial, search.goal.metric))
    except KeyboardInterrupt:
        budget.stop.set()
    write()
    return _result(first, best, trials, budget)


def _check(config: Config, presets: Sequence[str], output: Location | None, force: bool) -> None:
    """Finds a misspelt preset and a file that would be lost, before they waste any training."""
    for preset in presets:
        parse(config.model_dump() | {"model": {"preset": preset}}).model.function()
    if output and files.exists(output):
        if not os.fspath(output).lower().endswith((".yaml", ".yml")):
            raise InputError(f"{output} exists, and is not a YAML file. Choose another --output.")
        if not force:
            raise InputError(
                f"{output} exists. Choose another --output, or add --force (in Python, "
                "`force=True`)."
            )


def _result(first: Measured, best: Measured, trials: list[Trial], budget: Budget) -> Tuning:
    before, after, metric = first.measurement, best.measurement, Goal.of(first.config).metric
    has_changed, is_stopped = best is not first, budget.stop.is_set()
    return Tuning(
        config=best.config,
        changes=changes.between(first.config, best.config),
        metric=metric,
        before=first.metrics,
        after=best.metrics,
        difference=after.minus(before)[metric] if before and after and has_changed else None,
        trials=trials,
        ended="interrupted" if is_stopped else "finished" if budget.left else "out of time",
        seconds=budget.spent,
    )


def _line(number: int, trial: Trial, metric: str) -> str:
    change = text.shorten("; ".join(changes.describe(trial.changes)) or "as given", 70)
    value = f"{text.metric_title(metric)} {trial.metrics[metric]:#.5g}, " if trial.metrics else ""
    outcome = f"failed: {trial.error}" if trial.error else trial.outcome
    return f"trial {number}, {change}: {value}{outcome}"


def _clock(seconds: float) -> str:
    return "{:2d}:{:02d}".format(*divmod(int(seconds), 60))


def _plain(result: Tuning | Trial) -> dict[str, Any]:
    found = {name: value for name, value in vars(result).items() if name != "config"}
    return found | {"difference": result.difference and result.difference._asdict()}

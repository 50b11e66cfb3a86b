"""Many nights of the real pipeline with default gates, a third of them on spoiled logs.

    python -m benchmarks.nights [--nights 100] [--rows 4000 20000] [--seed 0] [--time]

After each night, the served model is compared with the one that was served before it, on fresh
healthy rows of that day. The run fails if any night made that over 2% worse, or if over 2% of the
healthy nights were refused.
"""

import argparse
import datetime
import gc
import logging
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fwfm_keras as fk
from tfx_pipeline import Refused, run
from tfx_pipeline.gates import FilesLeftOutWarning

HEALTHY = "healthy"
MOST_WORSE, MOST_REFUSED = 0.02, 0.02
FRESH_ROWS = 30_000
FIRST_DAY = datetime.date(2025, 1, 1)
FIELDS = ("site", "ad", "device", "advertiser", "price", "user")


@dataclass(frozen=True)
class Night:
    """What one night's run did. `change` is the rise in the served model's loss on fresh rows."""

    kind: str
    is_pushed: bool
    said: str
    loss: float
    change: float


class Simulation:
    """A folder of logs and a model folder. Each way of spoiling a night is a method."""

    def __init__(
        self, folder: Path, rows: int, seed: int, timed: bool = False, **settings: Any
    ) -> None:
        self.folder, self.rows, self.seed, self.day = folder, rows, seed, 0
        self.random = np.random.default_rng([seed, rows])
        self.settings: dict[str, Any] = {
            "name": "ads",
            "data": {"train": "logs", "label": "click"},
            "fields": {name: fk.data.click_fields()[name] for name in FIELDS},
            "pipeline": {"days": {}},
            "serving": {"keep_versions": 5},
            **settings,
        }
        if timed:
            self.settings["data"]["time"] = "ts"
            self.settings["fields"]["ts"] = fk.Timestamp()
        self.tonight: dict[str, Any] = {}
        (folder / "logs").mkdir()

    def night(self, kind: str) -> Night:
        """Delivers a day of this kind, runs the pipeline, and measures what is served."""
        self.tonight, store = {}, fk.store.ModelStore(self.folder / "served")
        fresh = self.generate(FRESH_ROWS, 2, self.day)
        old = store.newest()
        before = _loss(old, fresh) if old else None
        KINDS[kind](self, self.generate(self.rows, 0, self.day))
        said = self._run(store.location)
        is_pushed = store.newest() != old
        after = _loss(store.newest(), fresh) if is_pushed or before is None else before
        self.day += 1
        return Night(kind, is_pushed, said, after, after / (before or after) - 1)

    def generate(self, rows: int, stream: int, day: int) -> pd.DataFrame:
        """Returns healthy rows, spread evenly over a day."""
        seconds = pd.to_timedelta(86_400 * day + np.arange(rows) * 86_400 // rows, "s")
        log = fk.data.generate_clicks(rows, seed=3 * self.seed + stream, day=day)
        return log.assign(ts=(pd.Timestamp(FIRST_DAY) + seconds).astype(str))

    def deliver(self, log: pd.DataFrame, days_ago: int = 0, suffix: str = "") -> None:
        date = FIRST_DAY + datetime.timedelta(self.day - days_ago)
        log.to_csv(self.folder / "logs" / f"{date}{suffix}.csv", index=False)

    def shuffled(self, log: pd.DataFrame, column: str, fraction: float) -> pd.DataFrame:
        values, chosen = log[column].to_numpy().copy(), self.random.random(len(log)) < fraction
        values[chosen] = self.random.permutation(values[chosen])
        return log.assign(**{column: values})

    def late_file(self, log: pd.DataFrame) -> None:
        late = self.generate(3 * self.rows, 1, self.day - 1)
        self.deliver(self.shuffled(late, "click", 1), days_ago=1, suffix=".late")
        self.deliver(log)

    def old_file_again(self, _: pd.DataFrame) -> None:
        log = pd.read_csv(max((self.folder / "logs").iterdir()))
        self.deliver(log.sample(frac=1, random_state=self.random))

    def no_new_day(self, _: pd.DataFrame) -> None:
        """The files are dated back, because the simulation does not wait."""
        for path in (self.folder / "logs").iterdir():
            os.utime(path, (time.time() - 2 * 86400,) * 2)

    def field_removed(self, log: pd.DataFrame) -> None:
        fields = {name: own for name, own in self.settings["fields"].items() if name != "site"}
        self.tonight = {"fields": fields}
        self.deliver(log)

    def _run(self, output: str) -> str:
        config = fk.config.parse(self.settings | self.tonight, self.folder)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FilesLeftOutWarning)
            try:
                said = run(config, output)["Evaluator"].summary
            except Refused as refusal:
                said = f"refused: {refusal}"
        left_out = [str(own.message) for own in caught if own.category is FilesLeftOutWarning]
        return "; ".join([*left_out, said]).replace("\n", " ").replace(f"{self.folder}/", "")


KINDS: dict[str, Callable[[Simulation, pd.DataFrame], None]] = {
    HEALTHY: Simulation.deliver,
    "40% of labels shuffled": lambda s, log: s.deliver(s.shuffled(log, "click", 0.4)),
    "20% of labels shuffled": lambda s, log: s.deliver(s.shuffled(log, "click", 0.2)),
    "70% of clicks lost": lambda s, log: s.deliver(
        log.assign(click=log["click"] * (s.random.random(len(log)) < 0.3))
    ),
    "one device's clicks lost": lambda s, log: s.deliver(
        log.assign(click=log["click"] * (log["device"] != log["device"].mode()[0]))
    ),
    "a column out of step": lambda s, log: s.deliver(s.shuffled(log, "site", 1)),
    "a column blank": lambda s, log: s.deliver(log.assign(site="")),
    "prices in cents": lambda s, log: s.deliver(log.assign(price=log["price"] * 100)),
    "3% of the rows": lambda s, log: s.deliver(log[: len(log) * 3 // 100]),
    "rows delivered three times": lambda s, log: s.deliver(pd.concat([log] * 3)),
    "the last file again, reordered": Simulation.old_file_again,
    "a late file of shuffled labels": Simulation.late_file,
    "no new day": Simulation.no_new_day,
    "a field taken out": Simulation.field_removed,
}


def schedule(nights: int, seed: int) -> list[str]:
    """Spoils a third of the nights, with each kind in turn. The first night is healthy."""
    random, kinds = np.random.default_rng(seed), [HEALTHY] * nights
    bad = random.permutation([kind for kind in KINDS if kind != HEALTHY])
    for turn, night in enumerate(random.choice(range(1, nights), -(-nights // 3), replace=False)):
        kinds[night] = str(bad[turn % len(bad)])
    return kinds


def simulate(kinds: Sequence[str], rows: int, seed: int, **settings: Any) -> Iterator[Night]:
    with tempfile.TemporaryDirectory() as folder:
        yield from map(Simulation(Path(folder), rows, seed, **settings).night, kinds)


def _loss(version: Any, rows: pd.DataFrame) -> float:
    with fk.serving.SessionModel(version) as session:
        scores = session.run("columns", rows)["outputs"].ravel()
    return fk.analysis.metrics(rows["click"], scores)["log_loss"]


def _report(nights: list[Night]) -> bool:
    """Prints a table, and returns whether both targets were met."""
    table = pd.DataFrame(nights)
    print("\n| Night | Nights | Pushed | Largest rise in the served loss |\n|---|---|---|---|")
    for kind in KINDS:
        if len(own := table[table["kind"] == kind]):
            print(
                f"| {kind} | {len(own)} | {own['is_pushed'].sum()} | {own['change'].max():+.1%} |"
            )
    refused = 1 - table["is_pushed"][table["kind"] == HEALTHY].mean()
    return table["change"].max() <= MOST_WORSE and refused <= MOST_REFUSED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=100)
    parser.add_argument("--rows", type=int, nargs="+", default=[4000, 20_000])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--time", action="store_true", help="validate on the latest rows")
    options, met = parser.parse_args(), []
    logging.disable()
    gc.freeze()  # The collector would otherwise walk TensorFlow's modules many times a night.
    for rows in options.rows:
        print(f"\n{rows:,} rows a day")
        nights = []
        kinds = schedule(options.nights, options.seed)
        for night in simulate(kinds, rows, options.seed, timed=options.time):
            nights.append(night)
            measured = f"{night.loss:.4f} {night.change:+6.1%}"
            print(f"{len(nights):3} {night.kind:<31} {measured}  {night.said:.250}", flush=True)
        met.append(_report(nights))
    if not all(met):
        sys.exit("A night made the served model over 2% worse, or too many were refused.")


if __name__ == "__main__":
    main()

"""Nights of the real pipeline on clicks and conversions, with default gates.

    python -m benchmarks.conversions [--nights 6] [--conversions 12 150 600] [--seed 0] [--late]

Each night after the first, the data gates are offered that day with each kind of broken
conversions. Then the whole pipeline runs on the healthy day. With `--late`, half of the conversions
that are still to come arrive each day, and the earlier days' files are written again.
"""

import argparse
import collections
import gc
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import fwfm_keras as fk
from tfx_pipeline import Refused, run
from tfx_pipeline.runners.local import Stage

ROWS, CLICK_RATE, HEALTHY = 20_000, 0.15, "healthy"
SETTINGS = {
    "name": "ads",
    "data": {"train": "logs", "labels": {"click": {}, "conversion": {"given": "click"}}},
    "fields": {
        "site": fk.Categorical(),
        "ad": fk.Categorical(),
        "position": fk.Categorical(bias=True),
        "price": fk.Numeric(),
    },
    "pipeline": {"days": {}},
}

# Each takes the conversions of a day's clicks.
FAULTS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "all lost": lambda own, _: 0 * own,
    "shuffled": lambda own, random: random.permutation(own),
    "doubled": lambda own, random: own | (random.random(len(own)) < own.mean() / (1 - own.mean())),
}


class Passed(Exception):
    """Stops a run whose rows have passed the data gates."""


def simulate(folder: Path, conversions: int, nights: int, seed: int, late: bool) -> dict[str, int]:
    """Returns the number of nights after the first on which each kind of day was refused."""
    config, random = fk.config.parse(SETTINGS, folder), np.random.default_rng(seed)
    (folder / "logs").mkdir()
    refused, days = collections.Counter[str](), []

    def deliver(day: int, log: pd.DataFrame) -> None:
        log.to_parquet(folder / "logs" / f"{np.datetime64('2025-03-01') + day}.parquet")

    def is_refused(report: Callable[[Stage], None]) -> bool:
        try:
            print(run(config, folder / "served", report)["Evaluator"].summary, flush=True)
        except Passed:
            pass
        except Refused as refusal:
            print(f"refused: {refusal}".replace(f"{folder}/", ""), flush=True)
            return True
        return False

    for night in range(nights):
        rate = conversions / ROWS / CLICK_RATE
        log = fk.data.generate_ads(ROWS, seed, day=night, conversion_rate=rate)
        days.append((log, night + late * (random.geometric(0.5, ROWS) - 1)))
        for day, (rows, arrivals) in enumerate(days):
            deliver(day, log := rows.assign(conversion=rows["conversion"] * (arrivals <= night)))
        for name, fault in FAULTS.items() if night else ():
            broken, is_click = log.copy(), log["click"] == 1
            broken.loc[is_click, "conversion"] = fault(log["conversion"][is_click].values, random)
            deliver(night, broken)
            refused[name] += is_refused(_stop_after_the_data_gates)
        deliver(night, log)
        refused[HEALTHY] += is_refused(lambda stage: None)
    return refused


def _stop_after_the_data_gates(stage: Stage) -> None:
    if stage.name == "ExampleValidator":
        raise Passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=6)
    parser.add_argument("--conversions", type=int, nargs="+", default=[12, 150, 600], help="a day")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--late", action="store_true")
    options, table = parser.parse_args(), {}
    logging.disable()
    gc.freeze()  # The collector would otherwise walk TensorFlow's modules many times a night.
    for conversions in options.conversions:
        with tempfile.TemporaryDirectory() as folder:
            arguments = conversions, options.nights, options.seed, options.late
            table[f"{conversions} a day"] = simulate(Path(folder), *arguments)
    print(f"\nNights refused, out of {options.nights - 1}\n{pd.DataFrame(table)}")


if __name__ == "__main__":
    main()

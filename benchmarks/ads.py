"""What several labels and a bias field gain, on generated ad logs whose truth is known.

`quality` trains as `fk.train` does with its defaults, and measures on the next day's rows.
`confounded` repeats its test of the position on a log in which ads seldom change places.
`throughput` times `model.fit` with one label and with two, which take turns.
"""

import argparse
import functools
import statistics
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import fwfm_keras as fk
from benchmarks.workload import WORKLOADS, Workload
from fwfm_keras.runs import steps

TEST_ROWS = 100_000
LABELS = {"click": {}, "conversion": {"given": "click"}}
FIELDS = {
    **dict.fromkeys(("user", "site", "ad"), fk.Categorical()),
    "history": fk.MultiCategorical(share="ad", separator="|", keep="last"),
    "price": fk.Bucketized(),
}
WITH_BIAS = FIELDS | {"position": fk.Categorical(bias=True)}
WITH_FEATURE = FIELDS | {"position": fk.Categorical()}

Scorer = Callable[[pd.DataFrame], Any]


def trained(log: pd.DataFrame, seed: int, fields: dict[str, Any], **data: Any) -> Scorer:
    """Runs `fk.train` on the log, up to its export, and returns a function that scores rows."""
    with tempfile.TemporaryDirectory() as folder:
        log.drop(columns="content").to_parquet(path := Path(folder, "log.parquet"))
        settings = {"name": "ads", "data": {"train": str(path), **data}, "fields": fields}
        config = fk.config.parse(settings | {"train": {"seed": seed}})
        run = steps.fit_and_refit(config, fk.data.ClickLog(config), None, progress=False)
    return lambda rows: run.model.predict(run.encoder.for_serving().encode(rows), verbose=0)


def label_losses(log: pd.DataFrame, test: pd.DataFrame, seed: int, clicks: Scorer) -> dict:
    """The log losses of one model of both labels, of a model for each, and of the truth."""
    both = trained(log, seed, WITH_BIAS, labels=LABELS)
    conversions = trained(log[log["click"] == 1], seed, WITH_BIAS, label="conversion")
    found = {}
    for label, rows, alone in (
        ("conversion", test[test["click"] == 1], conversions),
        ("click", test, clicks),
    ):
        scores = {
            "multi-task": both(rows)[label],
            "separate": alone(rows),
            "truth": rows[f"{label}_probability"],
        }
        for name, own in scores.items():
            found[f"{label}: {name}"] = fk.analysis.metrics(rows[label], own)["log_loss"]
    return found


def rankings(log: pd.DataFrame, test: pd.DataFrame, seed: int, with_bias: Scorer) -> dict:
    """How well each way to treat the position orders ads, whose position is not known yet."""
    unplaced = test.drop(columns="position")
    as_feature = trained(log, seed, WITH_FEATURE, label="click")
    scores = {
        "bias field": with_bias(unplaced),
        "left out": trained(log, seed, FIELDS, label="click")(unplaced),
        "feature at the top": as_feature(test.assign(position=1)),
        "feature left blank": as_feature(test.assign(position=None)),
    }
    appeal, found = test.groupby("ad")["appeal"].first(), {}
    for name, own in scores.items():
        by_ad = pd.Series(special.logit(own.ravel())).groupby(test["ad"]).mean()
        found[f"Spearman with appeal: {name}"] = by_ad.corr(appeal, method="spearman")
    for name, own in scores.items():
        found[f"pairs in true order: {name}"] = concordance(own, test["relevance"].to_numpy())
    return found


def concordance(scores: np.ndarray, truth: np.ndarray) -> float:
    """The fraction of the pairs within a request, of four ads, that are in the true order."""
    first, second = np.triu_indices(4, 1)
    ours, true = (own.reshape(-1, 4) for own in (scores, truth))
    return float(np.mean((ours[:, first] > ours[:, second]) == (true[:, first] > true[:, second])))


def quality(args: argparse.Namespace) -> None:
    columns = {}
    for seed in args.seeds:
        log = fk.data.generate_ads(args.rows, seed)
        test = fk.data.generate_ads(TEST_ROWS, seed, day=1, truth=True)
        clicks = trained(log, seed, WITH_BIAS, label="click")
        found = label_losses(log, test, seed, clicks) | rankings(log, test, seed, clicks)
        columns[f"seed {seed}"] = found
        print(f"Seed {seed} has {log['conversion'].sum():,} conversions.")
        print(pd.Series(found).to_string(float_format="{:.4f}".format), end="\n\n", flush=True)
    print("The mean of the seeds:")
    print(pd.DataFrame(columns).mean(axis=1).to_string(float_format="{:.4f}".format))


def pinned(log: pd.DataFrame, seed: int, elsewhere: float) -> pd.DataFrame:
    """Keeps the rows at each ad's commonest position, and this fraction of its other rows."""
    usual = log.groupby("ad")["position"].transform(lambda own: own.mode()[0])
    is_drawn = np.random.default_rng([seed, *b"pinned"]).random(len(log)) < elsewhere
    return log[(log["position"] == usual) | is_drawn]


def confounded(args: argparse.Namespace) -> None:
    columns = {}
    for seed in args.seeds:
        log = pinned(fk.data.generate_ads(args.rows, seed), seed, args.elsewhere)
        test = fk.data.generate_ads(TEST_ROWS, seed, day=1, truth=True)
        clicks = trained(log, seed, WITH_BIAS, label="click")
        columns[f"seed {seed}, {len(log):,} rows"] = rankings(log, test, seed, clicks)
    table = pd.DataFrame(columns)
    print(table.assign(mean=table.mean(axis=1)).to_string(float_format="{:.4f}".format))


def epoch(preset: str, workload: Workload, batches: int, labels: list[str] | None) -> Callable:
    """A function that trains a new model for an epoch. Its first call has compiled the step."""
    ids, clicks = workload.draw(batches * workload.batch_size)
    conversions = np.where(clicks, np.arange(len(clicks)) % 10 == 0, np.nan)
    layout = fk.FieldLayout({f"field_{n}": size for n, size in enumerate(workload.sizes)})
    model = fk.models.PRESETS[preset](layout, workload.embedding_dim, labels=labels)
    model.compile(fk.optimizers.SparseAdagrad(), "binary_crossentropy")
    targets = {"click": clicks, "conversion": conversions} if labels else clicks
    fit = functools.partial(model.fit, ids, targets, workload.batch_size, verbose=0)
    fit()
    return fit


def throughput(args: argparse.Namespace) -> None:
    print(
        "| Workload | Preset | One label, rows/s | Two labels, rows/s | Ratio |\n"
        + "|---" * 5
        + "|"
    )
    for name in args.workloads:
        workload = WORKLOADS[name]
        for preset in args.presets:
            sides = [epoch(preset, workload, args.steps, own) for own in (None, list(LABELS))]
            rounds = [[timeit.timeit(fit, number=1) for fit in sides] for _ in range(args.rounds)]
            rows = args.steps * workload.batch_size
            one, two = (rows / statistics.median(own) for own in zip(*rounds, strict=True))
            print(f"| {name} | {preset} | {one:,.0f} | {two:,.0f} | {two / one:.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(required=True)
    mode = modes.add_parser("quality")
    mode.add_argument("--rows", type=int, default=120_000)
    mode.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    mode.set_defaults(run=quality)
    mode = modes.add_parser("confounded")
    mode.add_argument("--rows", type=int, default=240_000, help="before any are left out")
    mode.add_argument("--elsewhere", type=float, default=0.05)
    mode.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    mode.set_defaults(run=confounded)
    mode = modes.add_parser("throughput")
    mode.add_argument("--presets", nargs="+", default=["FwFM"], choices=fk.models.PRESETS)
    mode.add_argument("--workloads", nargs="+", default=["criteo", "short"], choices=WORKLOADS)
    mode.add_argument("--steps", type=int, default=128, help="the batches in one timing")
    mode.add_argument("--rounds", type=int, default=5)
    mode.set_defaults(run=throughput)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()

"""What pruning a DeepFwFM costs in AUC, and what it saves in bytes and in latency.

    python -m benchmarks.pruning FOLDER --frappe DATA --movielens ratings.parquet
    python -m benchmarks.pruning FOLDER --image docs/images/pruning.png

The first trains and exports into FOLDER. The second times those exports, so run it on an idle
machine. Each dense model is trained once, and every pruned one starts from it.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from matplotlib.figure import Figure

import fwfm_keras as fk
from benchmarks.interactions import movielens
from benchmarks.serving import by_run, direct
from benchmarks.timing import latencies
from fwfm_keras.training import Rows, Trained, evaluate, fit
from fwfm_keras.training.pruned import Stages

# The shares of the hidden units, the field pairs and the embedding dimensions that go.
SHARES = ((0.8, 0.6, 0.0), (0.92, 0.85, 0.0), (0.92, 0.85, 0.25), (0.98, 0.85, 0.5))
TABLES = ("float32", "int8")
BATCH = 100


def frappe_config(data: Path) -> fk.config.Config:
    text = (Path(__file__).parent / "frappe" / "DeepFwFM.yaml").read_text()
    return fk.config.parse(yaml.safe_load(text), data)


def movielens_config(file: Path, folder: Path) -> fk.config.Config:
    """A random split, 80/10/10."""
    ratings = pd.read_parquet(file).drop(columns="rating").sample(frac=1, random_state=0)
    tenth = len(ratings) // 10
    splits = {"test": slice(tenth), "validation": slice(tenth, 2 * tenth)}
    splits["train"] = slice(2 * tenth, None)
    settings = movielens(file)
    for split, rows in splits.items():
        settings["data"][split] = folder / f"movielens-{split}.parquet"
        ratings[rows].to_parquet(settings["data"][split], index=False)
    train = {"learning_rate": 0.2, "monitor": "auc", "patience": 1, "epochs": 10}
    return fk.config.parse(settings | {"model": {"preset": "DeepFwFM"}, "train": train})


def export_all(config: fk.config.Config, folder: Path) -> None:
    log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
    encoder.adapt(log.batches("train"))
    train = Rows(config, encoder, log.batches("train"), training=True)
    validation, test = (Rows(config, encoder, log.batches(s)) for s in ("validation", "test"))
    results = []

    def export(name: str, trained: Trained) -> None:
        details: dict[str, Any] = {"metrics": trained.metrics, "history": trained.history}
        for table in TABLES:
            version = fk.export(
                trained.model, encoder, folder, table_dtype=table, config=config, **details
            )
            stored = fk.serving.load(version).model  # with the table as it was rounded
            results.append(
                {
                    "model": name,
                    "table": table,
                    "version": Path(version).name,
                    "validation AUC": evaluate(stored, validation)["auc"],
                    "test AUC": evaluate(stored, test)["auc"],
                    "kB": sum(f.stat().st_size for f in Path(version).rglob("*") if f.is_file())
                    / 1000,
                }
            )

    dense = fit(config, train, validation)
    export("dense", dense)
    export("0 / 0 / 0", Trained(fk.pruning.shrink(dense.model), encoder, dense.history, {}))
    for mlp, pairs, embeddings in SHARES:
        prune = fk.config.PruneConfig(mlp=mlp, pairs=pairs, embeddings=embeddings)
        stages = Stages(
            fit, config.model_copy(update={"prune": prune}), train, validation=validation
        )
        export(f"{mlp:g} / {pairs:g} / {embeddings:g}", stages.after(dense))
    pd.DataFrame(results).to_csv(folder / "results.csv", index=False)
    requests = next(log.batches("test")).select(list(encoder.columns)).to_pandas()
    requests[: 50 * BATCH].to_parquet(folder / "requests.parquet")


def time_all(folder: Path, seconds: float) -> pd.DataFrame:
    """The results, with the median latency of `columns` and the ratios to the first export."""
    results, rows = (
        pd.read_csv(folder / "results.csv"),
        pd.read_parquet(folder / "requests.parquet"),
    )
    requests = [
        {name: column.to_numpy()[start : start + BATCH] for name, column in rows.items()}
        for start in range(0, len(rows) - BATCH + 1, BATCH)
    ]
    models = [fk.serving.SessionModel(folder / str(version)) for version in results.pop("version")]
    results["smaller"] = results["kB"][0] / results["kB"]
    for way, prepare in (("", direct), (", Session.run", by_run)):
        figures = latencies([prepare(model, "columns", requests) for model in models], seconds)
        results[f"ms{way}"] = [p50 for p50, _ in figures]
        results[f"faster{way}"] = figures[0][0] / results[f"ms{way}"]
    return results


def draw(results: dict[str, pd.DataFrame], image: Path) -> None:
    figure = Figure((8, 3), layout="constrained")
    size, speed = figure.subplots(1, 2, sharey=True)
    for number, (name, table) in enumerate(results.items()):
        table = table.assign(change=table["test AUC"] - table["test AUC"][0])
        for dtype, style in zip(TABLES, ("o-", "s--"), strict=True):
            line = table[table["table"] == dtype]
            look = {"color": f"C{number}", "markersize": 4, "linewidth": 1}
            size.plot(line["smaller"], line["change"], style, label=f"{name}, {dtype}", **look)
            if dtype == TABLES[0]:
                speed.plot(line["faster"], line["change"], style, **look)
    for axes in (size, speed):
        axes.axhline(-0.001, color="grey", linewidth=0.8, linestyle=":")
        axes.spines[["top", "right"]].set_visible(False)
    size.set(xlabel="times smaller", ylabel="test AUC less the dense model's")
    speed.set(xlabel=f"times as fast at batch {BATCH}")
    size.legend(frameon=False, fontsize="small")
    figure.savefig(image, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where the exports are kept")
    parser.add_argument("--frappe", type=Path, help="the folder of {train,validation,test}.csv.gz")
    parser.add_argument("--movielens", type=Path, help="MovieLens 1M, joined, as one Parquet file")
    parser.add_argument("--image", type=Path, help="where to draw the trade-off")
    parser.add_argument("--seconds", type=float, default=3.0, help="the length of one timing")
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    if args.frappe:
        export_all(frappe_config(args.frappe), args.folder / "Frappe")
    if args.movielens:
        export_all(movielens_config(args.movielens, args.folder), args.folder / "MovieLens")
    if args.frappe or args.movielens:
        return
    files = sorted(args.folder.glob("*/results.csv"))
    if not files:
        parser.error("nothing to time yet: first give --frappe or --movielens")
    results = {file.parent.name: time_all(file.parent, args.seconds) for file in files}
    for name, table in results.items():
        print(name, table.to_string(index=False, float_format="{:.5g}".format), sep="\n")
    if args.image:
        draw(results, args.image)


if __name__ == "__main__":
    main()

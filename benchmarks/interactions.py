"""The FwFM paper's check: does a model's learned pair strength follow the mutual information?

    python -m benchmarks.interactions --image docs/images/interactions.png
    python -m benchmarks.interactions --frappe FOLDER --movielens ratings.parquet

Each model has its default settings and the default recipe. All figures are of the training rows,
as in the paper, except the AUC.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

import fwfm_keras as fk

PRESETS = ("FM", "FFM", "FwFM")
GENERATED_ROWS = 200_000


def generated(folder: Path) -> dict[str, Any]:
    fk.data.generate_clicks(GENERATED_ROWS).to_parquet(folder / "clicks.parquet")
    data = {"train": folder / "clicks.parquet", "label": "click"}
    return {"name": "generated", "data": data, "fields": fk.data.click_fields()}


def frappe(folder: Path) -> dict[str, Any]:
    files = {split: folder / f"{split}.csv.gz" for split in ("train", "validation")}
    names = [name for name in pd.read_csv(files["train"], nrows=0) if name != "label"]
    fields = dict.fromkeys(names, fk.Categorical())
    return {"name": "Frappe", "data": {**files, "label": "label"}, "fields": fields}


def movielens(file: Path) -> dict[str, Any]:
    names = ("user_id", "movie_id", "gender", "age", "occupation", "zip", "year")
    fields = {**dict.fromkeys(names, fk.Categorical()), "genres": fk.MultiCategorical()}
    return {"name": "MovieLens", "data": {"train": file, "label": "liked"}, "fields": fields}


def measure(settings: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """Prints the correlations, and gives the tables behind them."""
    config = fk.config.parse(settings)
    log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
    encoder.adapt(log.batches("train"))
    train = fk.training.Rows(config, encoder, log.batches("train"), training=True)
    validation = fk.training.Rows(config, encoder, log.batches("validation"))

    raw, corrected = fk.analysis.mutual_information(encoder.layout, train.batches(2**16))
    tables, centred, aucs = {"raw": raw, "corrected": corrected}, {}, {}
    for preset in PRESETS:
        config = fk.config.parse({**settings, "model": {"preset": preset}})
        trained = fk.training.fit(config, train, validation, progress=False)
        batches = [batch.inputs for batch in train.batches(2**16)]
        tables[preset] = fk.analysis.interaction_strength(trained.model, batches)
        centred[f"{preset}, centred"] = fk.analysis.pair_strength(trained.model, batches)
        aucs[preset] = trained.metrics["auc"]
    tables["FwFM's |r|"] = fk.analysis.pair_weights(trained.model).abs()

    found = fk.analysis.correlations(tables).iloc[2:, :2].assign(validation_auc=pd.Series(aucs))
    print(f"\n{config.name}, {len(train):,} rows: Pearson correlation with mutual information")
    print(found.round(4).to_string(na_rep=""))
    tables |= centred
    for name, table in tables.items():
        print(f"strongest in {name}:", *fk.analysis.ranked_pairs(table).index[:3], flush=True)
    return tables


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--frappe", type=Path, help="the folder of {train,validation}.csv.gz")
    parser.add_argument("--movielens", type=Path, help="MovieLens 1M, joined, as one Parquet file")
    parser.add_argument("--image", type=Path, help="where to draw the generated log's heat maps")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        tables = measure(generated(Path(folder)))
    if options.image:
        titles = {
            "corrected": "Mutual information",
            "FM, centred": "Learned by FM",
            "FwFM, centred": "Learned by FwFM",
        }
        figure = fk.analysis.heat_maps({title: tables[key] for key, title in titles.items()})
        options.image.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(options.image)
    if options.frappe:
        measure(frappe(options.frappe))
    if options.movielens:
        measure(movielens(options.movielens))


if __name__ == "__main__":
    main()

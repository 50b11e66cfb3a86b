"""Latency of `rank` against `columns`, as an FwFM gains a second label, a cross and attention."""

import argparse
import tempfile
from typing import Any

import numpy as np
import pandas as pd

import fwfm_keras as fk
from benchmarks.serving import CANDIDATES, Request, direct
from benchmarks.timing import latencies
from fwfm_keras.serving.requests import as_request

FIELDS = {
    **{name: fk.Categorical() for name in ("user", "site", "ad")},
    "position": fk.Categorical(bias=True),
    "history": fk.MultiCategorical(share="ad"),
    "content": fk.Vector(),
    "price": fk.Numeric(),
}
CROSS = {"site_ad": fk.Cross(("site", "ad"))}
ATTENTION = {"history": fk.MultiCategorical(share="ad", pooling="attention")}
TWO = {"labels": ["click", "conversion"]}
MODELS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "one label": (FIELDS, {}),
    "two labels": (FIELDS, TWO),
    "two labels, a cross of site and ad": (FIELDS | CROSS, TWO),
    "two labels, attention on the ad": (FIELDS | ATTENTION, TWO),
}


def requests(encoder: fk.FieldEncoder, log: pd.DataFrame, items: pd.DataFrame) -> list[Request]:
    """The same request for `rank` and for `columns`."""
    columns = encoder.serving_columns
    chosen = items.sample(CANDIDATES, replace=True, random_state=0)
    rows = log.drop(columns=list(items))[-1:].merge(chosen, how="cross")
    flat = as_request(fk.data.reservoir(fk.data.to_batches(rows, columns), CANDIDATES)[0], columns)
    context = {name: column[:1] for name, column in flat.items() if name not in items}
    return [context | {"candidates": flat["ad"][None]}, flat]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3.0, help="the least time for each row")
    parser.add_argument("--table-dtype", default="float32")
    args = parser.parse_args()

    log = fk.data.generate_ads(20_000)
    items = log[["ad", "content", "price"]].drop_duplicates("ad")
    options = {"catalog": items, "item_key": "ad", "table_dtype": args.table_dtype}
    print(f"| ms for {CANDIDATES:,} items, p50 / p99 | `rank` | `columns` |\n|---|---|---|")
    for name, (fields, settings) in MODELS.items():
        encoder = fk.FieldEncoder(fields)
        encoder.adapt(log)
        model, random = fk.models.FwFM(encoder.layout, 16, **settings), np.random.default_rng(0)
        for weight in model.trainable_weights:
            weight.assign(random.normal(0, 0.1, weight.shape))
        with tempfile.TemporaryDirectory() as folder:
            session = fk.serving.SessionModel(fk.export(model, encoder, folder, **options))
        with session:
            sent = zip(("rank", "columns"), requests(encoder, log, items), strict=True)
            calls = [direct(session, signature, [request] * 50) for signature, request in sent]
            cells = [f"{p50:.2f} / {p99:.2f}" for p50, p99 in latencies(calls, args.seconds)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""Latency of an exported FwFM through the Session loader: against DeepCTR's, and `rank`."""

import argparse
import subprocess
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from tensorflow.core.protobuf import config_pb2

import fwfm_keras as fk
from benchmarks.timing import Calls, latencies
from benchmarks.tokens import as_tokens, vocabulary
from benchmarks.workload import WORKLOADS
from fwfm_keras.serving import SessionModel

WORKLOAD = WORKLOADS["criteo"]
ITEM_FIELDS = [f"f{i}" for i in range(26, 39)]
ITEMS, CANDIDATES = 100_000, 1000
KEYS = np.array([f"item-{number}" for number in range(ITEMS)], object)

Request = dict[str, np.ndarray]


def export_ours(path: Path, rows: Request) -> None:
    encoder = fk.FieldEncoder({name: fk.Categorical(min_count=1) for name in rows})
    encoder.adapt(
        {
            f"f{i}": np.resize(vocabulary(i, size), max(WORKLOAD.sizes))
            for i, size in enumerate(WORKLOAD.sizes)
        }
    )
    model = fk.models.FwFM(encoder.layout, WORKLOAD.embedding_dim)
    catalog = {"key": KEYS} | {name: rows[name] for name in ITEM_FIELDS}
    fk.serving.write_saved_model(model, encoder, path, catalog=catalog, item_key="key")


def direct(model: SessionModel, signature: str, requests: Sequence[Request]) -> Calls:
    """Calls that enter the C++ Session at once, as TF Serving's do."""
    inputs, outputs = model.signatures[signature].inputs, model.signatures[signature].outputs
    options = config_pb2.CallableOptions(
        feed=[inputs[name].name for name in requests[0]],
        fetch=[tensor.name for tensor in outputs.values()],
    )
    call = model.session._make_callable_from_options(options)
    return [partial(call, *request.values()) for request in requests]


def by_run(model: SessionModel, signature: str, requests: Sequence[Request]) -> Calls:
    """Calls to `Session.run`, which first checks each input in Python."""
    return [partial(model.run, signature, request) for request in requests]


def batches(rows: Request, size: int) -> list[Request]:
    starts = range(0, ITEMS, 1000)
    return [{name: column[at : at + size] for name, column in rows.items()} for at in starts]


def rankings(rows: Request) -> tuple[list[Request], list[Request]]:
    """The same requests for `rank` and for `columns`."""
    ranks, flats = [], []
    shuffled = np.random.default_rng(0).permutation(ITEMS)
    for row, items in enumerate(shuffled.reshape(-1, CANDIDATES)):
        context = {name: rows[name][[row]] for name in rows if name not in ITEM_FIELDS}
        ranks.append(context | {"candidates": KEYS[items][None]})
        repeated = {name: value.repeat(CANDIDATES) for name, value in context.items()}
        flats.append(repeated | {name: rows[name][items] for name in ITEM_FIELDS})
    return ranks, flats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deepctr", metavar="PYTHON", help="an interpreter that has DeepCTR")
    parser.add_argument("--folder", type=Path, help="keep the exports here, and use them again")
    parser.add_argument("--seconds", type=float, default=3.0, help="the least time for each row")
    args = parser.parse_args()

    rows = as_tokens(WORKLOAD.draw(ITEMS)[0])
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = (Path(args.folder or scratch, name) for name in ("fwfm", "deepctr"))
        if not ours.exists():
            export_ours(ours, rows)
        if args.deepctr and not theirs.exists():
            subprocess.run([args.deepctr, "-m", "benchmarks.deepctr_export", theirs], check=True)
        models = [SessionModel(path) for path in (ours, theirs) if path.exists()]

    ranks, flats = rankings(rows)
    ranked, plain = models[0].run("rank", ranks[0]), models[0].run("columns", flats[0])
    np.testing.assert_allclose(ranked["scores"].T, plain["outputs"], atol=1e-5)
    races = {
        f"`columns` at batch {size:,}, against DeepCTR": [
            (model, "columns", batches(rows, size)) for model in models
        ]
        for size in (1, 100, 1000)
    }
    races[f"`rank` of {CANDIDATES:,} items, against `columns`"] = [
        (models[0], "rank", ranks),
        (models[0], "columns", flats),
    ]
    print("| ms, p50 / p99 | call | ours | the other | ratio of p50 |\n|---|---|---|---|---|")
    for way, prepare in (("direct", direct), ("`Session.run`", by_run)):
        for label, sides in races.items():
            figures = latencies([prepare(*side) for side in sides], args.seconds)
            cells = [f"{p50:.2f} / {p99:.2f}" for p50, p99 in figures]
            cells += [f"{other[0] / figures[0][0]:.1f}x" for other in figures[1:]]
            print(f"| {label} | {way} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

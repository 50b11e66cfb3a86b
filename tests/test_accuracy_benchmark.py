"""The arithmetic and the stored results of `python -m benchmarks.accuracy`."""

import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy import peers, runs, tables
from benchmarks.accuracy.columns import Columns, find_sets


def results(name, seed, **by_model):
    common = {"set": name, "calibration": 1.0, "seconds": 10.0, "init_seconds": 4.0}
    return [
        common | {"model": model, "auc": auc + seed / 100, "log_loss": loss}
        for model, (auc, loss) in by_model.items()
    ]


def accuracy_rows(rows, sets):
    lines = tables.markdown(pd.DataFrame(rows), sets, seeds=2).split("\n\n")[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]


def test_the_gap_is_to_the_best_peer_of_each_set_and_metric():
    rows = []
    for seed in range(2):
        a = {"catboost": (0.7, 0.5), "lightgbm": (0.6, 0.3), "regression": (0.5, 0.6)}
        b = {"catboost": (0.6, 0.5), "lightgbm": (0.6, 0.5), "regression": (0.9, 0.2)}
        rows += results("a", seed, fwfm=(0.8, 0.4), **a) + results("b", seed, fwfm=(0.6, 0.4), **b)
    table = accuracy_rows(rows, ["b", "a"])
    assert [row[0] for row in table] == ["b", "a", "**Mean**"]
    assert [row[1] for row in table] == ["0.6050 / 0.4000", "0.8050 / 0.4000", "0.7050 / 0.4000"]
    assert [row[5] for row in table] == [
        "-0.3000 / +0.2000",
        "+0.1000 / +0.1000",
        "-0.1000 / +0.1500",
    ]

    # Without one seed of the best peer, no gap or mean may be made from what is left.
    table = accuracy_rows(rows[:-1], ["b", "a"])
    assert [row[4:6] for row in table[::2]] == [["", ""], ["", ""]]
    assert table[1][5] == "+0.1000 / +0.1000"
    assert accuracy_rows([], ["a"])[0] == ["a", *[""] * 6]


def test_peers_get_ids_as_written_and_quantities_in_buckets(tmp_path):
    (tmp_path / "rows.csv").write_text(
        "y,ad,price,tags,leak\n1,07,1,a|b,1\n0,7,,b,0\n0,NA,2,,0\n1,,2,a,1\n"
    )
    columns = Columns("y", ["price"], ["tags"], ["leak"])
    rows, labels = columns.read(tmp_path / "rows.csv")
    assert labels.tolist() == [1, 0, 0, 1]
    assert rows["ad"].tolist() == ["07", "7", "NA", ""]
    ads, prices, tags = np.split(
        peers.one_hot(rows, columns).fit_transform(rows).toarray(), [4, 7], 1
    )
    assert ads.sum(axis=0).tolist() == [1, 1, 1, 1]
    assert prices.argmax(axis=1).tolist() == [1, 0, 2, 2]
    assert tags.tolist() == [[1, 1], [0, 1], [0, 0], [1, 0]]


def test_a_result_is_kept_until_the_rows_or_our_source_change(tmp_path, monkeypatch):
    source = tmp_path / "ads"
    source.mkdir()
    (source / "columns.json").write_text('{"label": "y"}')
    for name in ("train.csv", "test.csv"):
        (source / name).write_text("y,ad\n1,a\n0,b\n")
    for method in ("_ours", "_peer"):
        monkeypatch.setattr(runs.Run, method, lambda *_: (np.array([0.9, 0.3]), {"seconds": 1}))

    def both():
        data = runs.DataSet.split(source, find_sets(tmp_path)["ads"], tmp_path)
        return [runs.Run(data, model, 0, tmp_path / "results") for model in ("fwfm", "catboost")]

    measured = [run.measure(sys.executable) for run in both()]
    loss = -np.log(0.9 * 0.7) / 2
    assert measured[0] == pytest.approx(
        {"seconds": 1, "auc": 1, "log_loss": loss, "calibration": 1.2}
    )
    assert [run.result() for run in both()] == measured
    monkeypatch.setattr(runs, "_source_digest", lambda: "edited")
    assert [run.result() for run in both()] == [None, measured[1]]
    (source / "test.csv").write_text("y,ad\n0,a\n1,b\n")
    assert [run.result() for run in both()] == [None, None]

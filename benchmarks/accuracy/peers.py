"""Trains one peer and scores the test rows. This runs in the peers' own environment.

Each peer imports its library itself, so that its CPU time includes no other.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.accuracy.columns import Columns

CATBOOST_FILE = "model.cbm"
OUTPUT_FILE = "output.npz"
_PATIENCE = 50
_BUCKETS = 16

Predict = Callable[[pd.DataFrame], np.ndarray]


def catboost(
    rows: pd.DataFrame, labels: pd.Series, columns: Columns, seed: int, folder: Path
) -> Predict:
    from catboost import CatBoostClassifier

    held = _every_tenth(len(rows), seed)
    model = CatBoostClassifier(
        cat_features=[name for name in rows if name not in columns.numbers],
        early_stopping_rounds=_PATIENCE,
        thread_count=1,
        random_seed=seed,
        verbose=False,
        allow_writing_files=False,
    )
    model.fit(rows[~held], labels[~held], eval_set=(rows[held], labels[held]))
    model.save_model(str(folder / CATBOOST_FILE))
    return lambda test: model.predict_proba(test)[:, 1]


def lightgbm(
    rows: pd.DataFrame, labels: pd.Series, columns: Columns, seed: int, folder: Path
) -> Predict:
    import lightgbm

    held = _every_tenth(len(rows), seed)
    # When it predicts, LightGBM maps pandas' categories to those that it was trained with.
    categories = {name: "category" for name in rows if name not in columns.numbers}
    rows = rows.astype(categories)
    model = lightgbm.train(
        {"objective": "binary", "learning_rate": 0.05, "seed": seed, "n_jobs": 1, "verbose": -1},
        lightgbm.Dataset(rows[~held], labels[~held]),
        num_boost_round=2000,
        valid_sets=[lightgbm.Dataset(rows[held], labels[held])],
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
    )
    return lambda test: np.asarray(model.predict(test.astype(categories)))


def regression(
    rows: pd.DataFrame, labels: pd.Series, columns: Columns, seed: int, folder: Path
) -> Predict:
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.model_selection import StratifiedKFold
    from sklearn.pipeline import make_pipeline
    from threadpoolctl import threadpool_limits

    search = LogisticRegressionCV(
        Cs=np.geomspace(0.003, 30, 9),
        l1_ratios=[0],
        cv=StratifiedKFold(3, shuffle=True, random_state=seed),
        scoring="neg_log_loss",
        solver="newton-cg",
        tol=1e-6,  # The loss is a mean over the rows, so a rare id has a tiny gradient.
        use_legacy_attributes=False,
    )
    with threadpool_limits(1):
        model = make_pipeline(one_hot(rows, columns), search).fit(rows, labels)
    return lambda test: model.predict_proba(test)[:, 1]


def one_hot(rows: pd.DataFrame, columns: Columns) -> Any:
    """A transformer with an indicator for each id, item of a list and quantile bucket."""
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

    def encoder(name: str) -> tuple[Any, str | list[str]]:
        if name in columns.lists:
            return CountVectorizer(token_pattern=r"[^|]+", lowercase=False, binary=True), name
        indicators = OneHotEncoder(handle_unknown="ignore")
        if name not in columns.numbers:
            return indicators, [name]
        edges = np.unique(rows[name].quantile(np.arange(1, _BUCKETS) / _BUCKETS))
        buckets = FunctionTransformer(
            lambda numbers: np.where(numbers.isna(), -1, np.searchsorted(edges, numbers))
        )
        return make_pipeline(buckets, indicators), [name]

    return make_column_transformer(*map(encoder, rows), sparse_threshold=1)


def _every_tenth(count: int, seed: int) -> np.ndarray:
    """The rows for early stopping. The seed shifts them, as LightGBM has little else to draw."""
    return np.arange(count) % 10 == seed % 10


PEERS = {"catboost": catboost, "lightgbm": lightgbm, "regression": regression}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("columns", type=Columns.from_json)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("seed", type=int)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    rows, labels = args.columns.read(args.train)
    predict = PEERS[args.peer](rows, labels, args.columns, args.seed, args.folder)
    seconds = time.process_time()  # User and system time of all threads since Python started.
    predictions = predict(args.columns.read(args.test)[0])
    np.savez(args.folder / OUTPUT_FILE, predictions=predictions, seconds=seconds)


if __name__ == "__main__":
    main()

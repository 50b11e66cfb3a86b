"""Times CatBoost's `predict` on raw values. This runs in the peers' own environment."""

import argparse
import json
from functools import partial
from pathlib import Path

from catboost import CatBoostClassifier

from benchmarks.accuracy.columns import Columns
from benchmarks.timing import latencies, slices


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("columns", type=Columns.from_json)
    parser.add_argument("test", type=Path)
    parser.add_argument("size", type=int)
    parser.add_argument("seconds", type=float)
    args = parser.parse_args()
    predict = partial(
        CatBoostClassifier().load_model(args.model).predict, prediction_type="Probability"
    )
    rows = args.columns.read(args.test)[0]
    frames = [rows[part] for part in slices(len(rows), args.size)]
    # Which input and thread count are fastest depends on the request's size, so all are tried.
    ways = [
        [partial(predict, request, thread_count=threads) for request in requests]
        for requests in (frames, [frame.to_numpy(object).tolist() for frame in frames])
        for threads in (1, -1)
    ]
    fastest = min((latencies([way], args.seconds)[0] for way in ways), key=lambda pair: pair[0])
    print(json.dumps(fastest.tolist()))


if __name__ == "__main__":
    main()

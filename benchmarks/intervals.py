"""How often the 95% confidence intervals hold the true value, on simulated logs.

    python -m benchmarks.intervals --repeats 2000

The true value of a metric is its value on a very large log of the same kind. An undefined interval
counts as a miss.
"""

import argparse
import dataclasses

import numpy as np
import pandas as pd
from scipy import special

from fwfm_keras import tasks
from fwfm_keras.analysis.outcomes import Outcomes


@dataclasses.dataclass(frozen=True)
class Log:
    """A kind of log, which two imperfect models have scored."""

    rows: int
    task: str = "binary"
    bias: float = -1.8  # About 20% of the rows are clicks. At -5.3, about 1% are.
    group_size: int = 0  # the mean; a group's rows share an effect that no model knows
    weight_spread: float = 0  # of the weights' logarithms
    keep_negatives: float = 1  # The non-clicks that remain are weighted up.
    repeated: float = 0  # the fraction of rows that were delivered twice
    distinct: int = 0  # the number of combinations of values, if they are few

    def draw(self, rows: int, random: np.random.Generator) -> tuple[Outcomes, np.ndarray]:
        """Returns the outcomes, and the two models' scores."""
        groups, keys = None, np.arange(rows)
        signal, *errors = random.normal(size=(3, rows))
        if self.distinct:
            keys = random.integers(0, self.distinct, rows)
            signal, *errors = np.random.default_rng(0).normal(size=(3, self.distinct))[:, keys]
        hidden = random.normal(0, 0.5, rows)
        if self.group_size:
            groups = np.cumsum(random.random(rows) < 1 / self.group_size)
            known, unknown = random.normal(size=(2, groups[-1] + 1))[:, groups]
            signal, hidden = 0.8 * signal + 0.6 * known, unknown
        labels = self.bias + signal + hidden
        scores = self.bias + signal + np.array([[0.2], [0.4]]) * errors
        weights = random.lognormal(0, self.weight_spread, rows)
        if self.task == "binary":
            labels, scores = (
                1.0 * (random.random(rows) < special.expit(labels)),
                special.expit(scores),
            )
            weights /= np.where(labels, 1, self.keep_negatives)
        else:
            labels += random.normal(size=rows)
        kept = np.flatnonzero((labels == 1) | (random.random(rows) < self.keep_negatives))
        kept = np.r_[kept, kept[random.random(len(kept)) < self.repeated]]
        outcomes = Outcomes(tasks.get(self.task), labels, weights, groups, groups).take(kept)
        return outcomes.with_copies(keys[kept], scores[0, kept]), scores[:, kept]


LOGS = {
    "300 rows": Log(300),
    "3,000 rows": Log(3000),
    "30,000 rows": Log(30_000),
    "1% clicks, 3,000 rows": Log(3000, bias=-5.3),
    "0.2% clicks, 30,000 rows": Log(30_000, bias=-6.9),
    "weights": Log(3000, weight_spread=1),
    "sampled non-clicks": Log(30_000, bias=-5.3, keep_negatives=0.05),
    "600 groups of 5": Log(3000, group_size=5),
    "60 groups of 50": Log(3000, group_size=50),
    "groups, weights, 1% clicks": Log(20_000, bias=-5.3, group_size=10, weight_spread=0.5),
    "half the rows twice": Log(3000, repeated=0.5),
    "every row twice": Log(3000, repeated=1),
    "50 distinct rows": Log(3000, distinct=50),
    "2,000 distinct rows": Log(3000, distinct=2000),
    "regression, 300 rows": Log(300, "regression"),
    "regression, groups, weights": Log(3000, "regression", group_size=10, weight_spread=0.5),
    "regression, every row twice": Log(1000, "regression", repeated=1),
}

# Too little evidence for any interval to be exact.
SCARCE = {
    "10 clicks": Log(1000, bias=-5.3),
    "5 clicks": Log(500, bias=-5.3),
    "15 groups": Log(1500, group_size=100),
}


def coverage(log: Log, repeats: int, truth_rows: int, seed: int = 0) -> dict[str, float]:
    """Returns the fraction of intervals that hold the truth, for each metric and difference."""
    random = np.random.default_rng(seed)

    def estimates(rows: int) -> dict:
        outcomes, scores = log.draw(rows, random)
        own, other = map(outcomes.measure, scores)
        found = own.estimates | {f"Δ {name}": gap for name, gap in own.minus(other).items()}
        return {name: value for name, value in found.items() if "skipped" not in name}

    truth = estimates(truth_rows)
    hits = [
        {name: low <= truth[name].value <= high for name, (_, low, high) in found.items()}
        for found in (estimates(log.rows) for _ in range(repeats))
    ]
    return pd.DataFrame(hits).mean().to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2000)
    parser.add_argument("--truth-rows", type=int, default=3_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scarce", action="store_true", help="few clicks or few groups")
    options = vars(parser.parse_args())
    logs = SCARCE if options.pop("scarce") else LOGS
    table = 100 * pd.DataFrame({name: coverage(log, **options) for name, log in logs.items()}).T
    print(table.to_string(float_format="{:.1f}".format, na_rep=""))
    print(f"\n{table.count().sum()} kinds of interval cover", end=" ")
    print(f"{table.min().min():.1f}% to {table.max().max():.1f}% of the time.")


if __name__ == "__main__":
    main()

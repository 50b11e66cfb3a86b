import numpy as np
import pytest

from benchmarks import intervals
from fwfm_keras import tasks
from fwfm_keras.analysis import confidence_intervals, metrics
from fwfm_keras.analysis.copies import find_copies


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_influences_are_the_metrics_derivatives(task):
    random, task = np.random.default_rng(0), tasks.get(task)
    labels, scores = 1.0 * (random.random(40) < 0.4), random.choice([0.1, 0.3, 0.4, 0.8], 40)
    weights, groups = random.uniform(0.5, 2, 40), np.arange(40) // 4
    before = task.metrics(labels, scores, weights, groups)
    influences = task.influences(labels, scores, weights, groups)
    assert set(influences) == set(before) - {"skipped_groups"}
    for chosen in (groups == number for number in range(10)):
        after = task.metrics(labels, scores, weights * (1 + 1e-6 * chosen), groups)
        for name, own in influences.items():
            assert (after[name] - before[name]) / 1e-6 == pytest.approx(own[chosen].sum(), abs=1e-5)


def test_a_paired_interval_is_as_wide_as_a_bootstrap_of_the_groups():
    random = np.random.default_rng(0)
    rows, (own, other) = intervals.Log(1500, group_size=5, weight_spread=0.3).draw(1500, random)
    found = confidence_intervals(rows.labels, own, "binary", rows.weights, rows.groups, other)
    count, gaps = rows.groups.max() + 1, []
    for drawn in random.multinomial(count, np.full(count, 1 / count), 400):
        weights = rows.weights * drawn[rows.groups]
        first, second = (metrics(rows.labels, scores, weights=weights) for scores in (own, other))
        gaps.append([first[name] - second[name] for name in ("auc", "log_loss")])
    widths = [found[name].high - found[name].low for name in ("auc", "log_loss")]
    assert widths == pytest.approx(2 * 1.96 * np.std(gaps, axis=0), rel=0.12)


@pytest.mark.parametrize(
    "log",
    [
        intervals.Log(1000, bias=-4),
        intervals.Log(600, group_size=10, weight_spread=0.5),
        intervals.Log(300, repeated=1),
        intervals.Log(300, "regression", group_size=5),
    ],
)
def test_intervals_cover_the_truth(log):
    covered = list(intervals.coverage(log, repeats=250, truth_rows=200_000).values())
    assert 0.92 < np.mean(covered) < 0.98
    assert min(covered) > 0.89  # One figure from so few repeats is off by up to 0.04.


@pytest.mark.parametrize("distinct", [5, 1000, 100_000])
def test_rows_that_are_equal_by_chance_are_no_copies(distinct):
    random = np.random.default_rng(0)
    keys, labels = random.integers(0, distinct, 3000), 1.0 * (random.random(3000) < 0.2)
    assert find_copies(keys, labels, np.full(3000, 0.16)) is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("labels", [[0] * 8, [1] * 8, [0] * 4 + [1] * 4, [0, 1]])
def test_too_little_evidence_gives_no_interval(labels):
    auc = confidence_intervals(labels, np.linspace(0.1, 0.9, len(labels)))["auc"]
    assert np.isnan([auc.low, auc.high]).all()


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("grouped", [False, True])
def test_counted_rows_have_the_intervals_of_their_expansion(task, grouped):
    random = np.random.default_rng(0)
    labels, counts = 1.0 * (random.random(60) < 0.3), random.integers(0, 9, 60)
    own, other = random.uniform(0.1, 0.6, (2, 60))
    groups, rows = np.arange(60) // 6, np.repeat(np.arange(60), counts)

    def measure(which, paired, **options):
        options |= {"groups": groups[which] if grouped else None}
        options |= {"baseline": other[which] if paired else None}
        found = confidence_intervals(labels[which], own[which], task, **options)
        return np.array(list(found.values()))

    for paired in (False, True):
        counted = measure(slice(None), paired, weights=counts, counts_rows=True)
        np.testing.assert_allclose(counted, measure(rows, paired), rtol=1e-9)

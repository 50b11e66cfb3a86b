import numpy as np
import pytest
from scipy.special import expit

from fwfm_keras.analysis import diagnose, metrics

RANDOM = np.random.default_rng(0)
LOGITS = RANDOM.normal(-1, 0.7, 5000)
CLICKS = RANDOM.random(5000) < expit(LOGITS)
RATINGS = LOGITS + RANDOM.normal(size=5000)


def test_a_healthy_model_has_no_problem():
    assert diagnose(metrics(CLICKS, expit(LOGITS), groups=np.arange(5000) // 5)) == []
    assert diagnose(metrics(RATINGS, LOGITS, "regression"), "regression") == []


@pytest.mark.parametrize(
    ("task", "labels", "scores", "cause"),
    [
        ("binary", ~CLICKS, expit(LOGITS), "may mean the opposite"),
        ("binary", CLICKS, expit(LOGITS[::-1]), "say little about the label"),
        ("binary", CLICKS, expit(LOGITS + 2), "another rate"),
        ("binary", CLICKS, expit(5 * LOGITS + 3), "overfitted"),
        ("regression", RATINGS, LOGITS[::-1], "say little about the label"),
        ("regression", RATINGS + 10, LOGITS, "another unit or mean"),
    ],
)
def test_a_model_that_loses_to_the_base_rate_gets_its_cause(task, labels, scores, cause):
    [problem] = diagnose(metrics(labels, scores, task), task)
    assert "does not beat the base rate" in problem
    assert cause in problem


@pytest.mark.parametrize(
    ("task", "labels", "groups", "cause"),
    [
        ("binary", [0, 0], "aa", "none of these rows is positive"),
        ("binary", [1, 1], "aa", "every one of these rows is positive"),
        ("binary", [0, 1], "ab", "no group has both"),
        ("regression", [0.1, 0.1], "ab", "the same label"),
    ],
)
def test_an_undefined_metric_gets_its_cause(task, labels, groups, cause):
    [problem] = diagnose(metrics(labels, [0.2, 0.8], task, groups=list(groups)), task)
    assert "undefined" in problem
    assert cause in problem


def test_fields_that_do_not_fit_replace_the_guessed_cause():
    metrics = {"auc": 0.7, "calibration": 3.0, "normalized_entropy": 1.25}
    [problem] = diagnose(metrics, rows_fit=False)
    assert problem.endswith("label. The likely cause is that some fields do not fit these rows.")
    assert "1.250 times" in problem

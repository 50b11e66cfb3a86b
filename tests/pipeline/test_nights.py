"""A short form of `python -m benchmarks.nights`."""

import pytest

from benchmarks import nights

# Each kind of night, whether a model is pushed, and what the run must say.
SCRIPT = [
    ("healthy", True, "blessed"),
    ("a late file of shuffled labels", True, "(in logs/2025-01-01.late.csv)"),
    ("40% of labels shuffled", False, "max_loss_jump: "),
    ("3% of the rows", False, "min_rows_ratio: "),
    ("a field taken out", False, "`fields.site` was removed"),
    ("rows delivered three times", True, "(baseline "),
    ("no new day", False, "max_age_hours: "),
    ("the last file again, reordered", False, "2025-01-08.csv is a copy of logs/2025-01-06.csv"),
    ("healthy", True, "(baseline "),
]


@pytest.mark.slow
def test_bad_nights_are_named_and_never_make_the_served_model_worse():
    results = nights.simulate([kind for kind, *_ in SCRIPT], rows=6000, seed=0, train={"epochs": 8})
    for night, (_, is_pushed, said) in zip(results, SCRIPT, strict=True):
        assert (night.is_pushed, said in night.said) == (is_pushed, True), night
        assert night.change <= nights.MOST_WORSE, night

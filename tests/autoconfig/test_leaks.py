import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk

ROWS = 3000
RANDOM = np.random.default_rng(0)
LOG = fk.data.generate_clicks(ROWS, num_fields=2).assign(noise=RANDOM.random(ROWS))
CLICK = LOG["click"].to_numpy() == 1
SOME = RANDOM.random(ROWS) < 0.2


def reasons(label="click", **columns):
    draft = fk.config.infer(LOG.assign(**columns), label)
    return {one.name: (one.field is not None, one.reason) for one in draft.columns}


@pytest.mark.parametrize(
    "nothing", [["0"], ["NA"], ["\\N"], ["0.00", "", "null", "-"], ["no sale"], ["$0.00"]]
)
def test_a_column_that_is_set_only_after_a_click(nothing):
    amounts = RANDOM.choice(["9.99", "25", "3.5"], ROWS)
    is_kept, reason = reasons(x=np.where(CLICK & SOME, amounts, RANDOM.choice(nothing, ROWS)))["x"]
    assert not is_kept
    assert "only where the label is positive" in reason


def test_a_rare_value_may_meet_only_clicks_by_chance():
    assert reasons(x=CLICK & (np.cumsum(CLICK) < 4))["x"][0]


def test_a_second_label_is_left_out_and_a_precondition_is_kept():
    found = reasons(is_like=SOME, converted=SOME & CLICK, logged_in=SOME | CLICK, bot=SOME & ~CLICK)
    assert [name for name, (is_kept, _) in found.items() if not is_kept] == ["is_like", "converted"]
    assert found["is_like"][1].startswith("it is named like another label")
    assert "always set where the label is positive" in found["logged_in"][1]
    assert "never set where the label is positive" in found["bot"][1]


def test_the_clicks_of_a_click_through_rate():
    shown = RANDOM.integers(200, 5000, ROWS)
    hits = RANDOM.binomial(shown, 0.05)
    found = reasons("ctr", shown=shown, hits=hits, ctr=(100 * hits / shown).round(2))
    assert found["hits"] == (
        False,
        "it gives the label away: divided by 'shown', it gives the label",
    )
    assert found["shown"][0]


def test_copies_make_no_leak():
    log = LOG.assign(user=RANDOM.integers(10 * ROWS, size=ROWS).astype(str))
    assert fk.config.infer(pd.concat([log] * 3), "click").left_out == {}


def test_a_log_of_few_distinct_rows_still_shows_a_leak():
    log = {"click": CLICK, "side": SOME, "paid": CLICK}
    assert list(fk.config.infer(log, "click").left_out) == ["paid"]

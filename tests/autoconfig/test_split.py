import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk

ROWS = 3000
START = 1_700_000_000


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def log():
    return fk.data.generate_clicks(ROWS, num_fields=2)


def dates(seconds):
    return pd.to_datetime(seconds, unit="s").strftime("%Y-%m-%d %H:%M:%S")


def shuffled(log):
    return log.sample(frac=1, random_state=0)


def decisions(log, **options):
    draft = fk.config.infer(log, "click", **options)
    return draft.time, draft.group, draft.fields


def test_the_time_is_that_of_the_event(log, random):
    user = random.integers(300, size=ROWS)
    log = log.assign(
        a=dates(START + 10**7 + random.integers(10**7, size=300)[user]),
        who=user,
        birth_date=dates(random.integers(8 * 10**8, 9 * 10**8, ROWS)),
        b=dates(START + random.integers(10**6, size=ROWS)),
        c=dates(START + 10**6 + random.integers(10**6, size=ROWS)).str[:10],
    )
    assert decisions(log)[0] == "b"
    assert decisions(log.drop(columns=["b", "c"]))[0] is None
    by_sign_up = log.drop(columns=["b", "c"]).rename(columns={"who": "user"}).sort_values("a")
    assert decisions(by_sign_up)[0] is None


@pytest.mark.parametrize(
    ("name", "count", "is_sorted", "is_time"),
    [
        ("day", 7, True, True),
        ("day", 200, False, True),
        ("day", 31, False, False),
        ("hour", 24, True, False),
        ("time", 500, False, False),
        ("shop", 50, True, False),
    ],
)
def test_a_number_that_counts_time(log, random, name, count, is_sorted, is_time):
    numbers = random.integers(count, size=ROWS)
    time, _, fields = decisions(log.assign(**{name: np.sort(numbers) if is_sorted else numbers}))
    assert (time == name, name in fields) == (is_time, not is_time)


def test_sessions_are_found_by_name_by_place_or_by_time(log):
    session = np.arange(ROWS) // 8
    ids = [f"s{n}" for n in session]
    timed = log.assign(c3=ids, at=START + 2000 * session + np.arange(ROWS) % 8)
    for rows, name in [
        (shuffled(log.assign(sessionId=ids)), "sessionId"),
        (log.assign(c3=ids), "c3"),
        (shuffled(timed), "c3"),
    ]:
        _, group, fields = decisions(rows)
        assert group == name
        assert name not in fields


def test_the_widest_group_is_chosen(log):
    _, group, fields = decisions(log.assign(request=log.index // 2, session=log.index // 8))
    assert (group, list(fields)) == ("session", ["site", "ad"])


def test_users_are_no_groups_even_if_the_file_is_sorted_by_them(log, random):
    some_are_busy = np.repeat(np.arange(ROWS), np.ceil(random.pareto(1.2, ROWS)).astype(int))[:ROWS]
    times = START + random.integers(10**7, size=ROWS)
    for columns in [
        {"user_id": log.index // 8},
        {"c3": some_are_busy},
        {"c3": log.index // 8, "at": times},
    ]:
        _, group, fields = decisions(log.assign(**columns))
        assert group is None
        assert set(columns) <= set(fields)


@pytest.mark.parametrize("sampled", [10 * ROWS, ROWS // 2])
@pytest.mark.parametrize("fraction", [0.1, 1])
def test_copies_of_rows_change_nothing(log, random, monkeypatch, fraction, sampled):
    monkeypatch.setattr("fwfm_keras.autoconfig.survey.SAMPLE_ROWS", sampled)
    log = log.assign(
        row=[f"r{n}" for n in log.index],
        c3=[f"s{n // 4}" for n in log.index],
        price=random.random(ROWS),
        user=random.integers(2000, size=ROWS),
    )
    clean = decisions(log)
    assert (clean[1], list(clean[2])) == ("c3", ["site", "ad", "price", "user"])
    assert decisions(pd.concat([log, log.sample(frac=fraction, random_state=0)])) == clean


def test_the_caller_may_choose(log):
    log = log.assign(session=log.index // 8, at=START + 500 * log.index, n=log.index // 100)
    assert decisions(log)[:2] == ("at", "session")
    time, group, fields = decisions(log, time="", group="")
    assert (time, group, "session" in fields) == (None, None, True)
    assert decisions(log, time="N", group="site")[:2] == ("n", "site")
    with pytest.raises(fk.InputError, match="Column 'site': text"):
        decisions(log, time="site")
    with pytest.raises(fk.InputError, match="no column 'click'"):
        decisions(log, group="click")


def test_a_query_that_comes_again_in_other_sessions_is_a_field():
    random = np.random.default_rng(0)
    query = random.integers(0, 80, 800).repeat(5)
    log = pd.DataFrame({"session_id": np.arange(4000) // 5, "query_id": query})
    log = log.assign(position=np.arange(4000) % 5, click=random.random(4000) < query / 100)
    draft = fk.config.infer(log, "click")
    assert (draft.group, list(draft.fields)) == ("session_id", ["query_id", "position"])

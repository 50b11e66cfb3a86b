"""Which rows are held out, on logs as they really come."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fwfm_keras as fk
from fwfm_keras.data import planning, units
from fwfm_keras.data.fingerprints import scramble
from fwfm_keras.data.holdout import Holdout, every_nth


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def rich(random):
    """Makes rows that never repeat by chance."""

    def rows(count=4000):
        values = {name: random.integers(0, 10**6, count).astype(str) for name in ("user", "ad")}
        return pd.DataFrame(values).assign(click=(random.random(count) < 0.2) * 1)

    return rows


@pytest.fixture
def split(tmp_path):
    """Returns the training and the validation rows of a DataFrame, or of a file."""

    def split(rows, fields=None, **data):
        if isinstance(rows, pd.DataFrame):
            rows.to_csv(tmp_path / "log.csv", index=False)
            rows = tmp_path / "log.csv"
        fields = fields or {"user": fk.Categorical(), "ad": fk.Categorical()}
        data = {"train": rows, "label": "click", **data}
        log = fk.data.ClickLog(fk.config.Config(name="ads", data=data, fields=fields))
        sides = (pa.Table.from_batches(log.batches(side)) for side in ("train", "validation"))
        return [side.to_pandas() for side in sides]

    return split


def in_common(train, validation, columns=("user", "ad")):
    return len(train[list(columns)].drop_duplicates().merge(validation))


def fraction(train, validation):
    return len(validation) / (len(train) + len(validation))


@pytest.mark.parametrize("repeated", [0.1, 0.5, 1, 11])
def test_a_copy_is_never_on_the_other_side(rich, split, repeated):
    rows = rich()
    copies = rows.sample(frac=repeated, replace=repeated > 1, random_state=0)
    train, validation = split(pd.concat([rows, copies]))
    assert in_common(train, validation) == 0
    for side, clean in zip((train, validation), split(rows), strict=True):
        assert side.equals(clean)


def test_a_second_delivery_corrects_the_labels_of_the_first(rich, split):
    rows = rich()
    early = rows.assign(click=rows["click"].mask(rows.index % 5 == 0, 0))
    assert pd.concat(split(pd.concat([early, rows])))["click"].sum() == rows["click"].sum()


def test_a_file_that_comes_twice_is_learned_from_once(rich, split, tmp_path):
    rows = rich().assign(ts=np.arange(4000), session=np.arange(4000) // 4)
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path in paths:
        rows.to_csv(path, index=False)
    train, _ = split(paths, time="ts", group="session")
    assert sorted(train["ts"].astype(int)) == list(range(3600))


@pytest.mark.parametrize("rate", [0.02, 0.3])
def test_rows_that_repeat_by_chance_all_count(split, random, rate):
    user = random.integers(0, 8000, 20_000)
    click = random.random(20_000) < rate * random.uniform(0, 2, 8000)[user]
    assert sum(map(len, split(pd.DataFrame({"user": user, "ad": 1, "click": click})))) == 20_000


@pytest.mark.parametrize("labels", ["drawn", "fixed"])
def test_few_distinct_rows_are_on_both_sides(split, random, labels):
    user = np.repeat(np.arange(50), 100)
    click = random.random(5000) < 0.02 if labels == "drawn" else user % 3 == 0
    train, validation = split(pd.DataFrame({"user": user, "ad": 1, "click": click}))
    assert set(validation["user"].value_counts()) == {10}
    assert (train["user"].nunique(), validation["user"].nunique()) == (50, 50)


def test_common_rows_are_shared_while_copies_of_rare_ones_are_not(rich, split, random):
    common = rich(6000).assign(user="anonymous", ad=random.integers(0, 20, 6000).astype(str))
    rare = rich(2000)
    train, validation = split(pd.concat([common, rare, rare]))
    is_common = validation["user"] == "anonymous"
    assert validation["ad"][is_common].nunique() == 20
    assert in_common(train, validation[~is_common]) == 0
    assert is_common.mean() == pytest.approx(0.75, abs=0.05)


def test_a_storm_of_one_row_stays_out_of_validation(rich, split):
    rows = rich()
    held = split(rows)[1]
    storm = held.iloc[[0] * 1000].astype({"click": int})
    assert split(pd.concat([rows, storm]))[1].equals(held.iloc[1:].reset_index(drop=True))


def test_the_split_survives_renaming_shuffling_growing_and_another_format(rich, split, tmp_path):
    rows = rich()
    before = set(split(rows)[1]["user"])
    grown = pd.concat([rich(), rows]).sample(frac=1, random_state=0).astype({"ad": int})
    grown[["click", "ad", "user"]].to_parquet(tmp_path / "other.parquet")
    fields = {"ad": fk.Hashed(10), "user": fk.Categorical()}
    after = split(tmp_path / "other.parquet", fields)[1]
    assert set(after.merge(rows, on=["user", "ad"])["user"]) == before


def test_a_group_stays_on_one_side(rich, split, random):
    session = random.integers(0, 500, 4000).astype(str)
    session[:1000], session[1000:2000] = "", "unknown"
    train, validation = split(rich().assign(session=session), group="session")
    assert set(train["session"]) & set(validation["session"]) == {""}
    assert "unknown" not in set(validation["session"])
    assert 0.05 < fraction(train, validation) < 0.125


def test_a_lasting_group_that_is_a_field_is_learned_and_validated(rich, split):
    rows = rich().assign(ad=np.arange(4000) % 5)
    train, validation = split(pd.concat([rows, rows]), group="ad")
    assert (train["ad"].nunique(), validation["ad"].nunique()) == (5, 5)
    assert in_common(train, validation) == 0
    sessions = rich().assign(ad=np.arange(4000) // 8)
    assert in_common(*split(sessions, group="ad"), ["ad"]) == 0


def test_even_three_groups_are_split(rich, split):
    train, validation = split(rich(300).assign(shop=np.arange(300) % 3), group="shop")
    assert (len(train), len(validation)) == (200, 100)
    with pytest.raises(fk.InputError, match="too few groups"):
        split(rich(300).assign(shop=1), group="shop")


SECONDS = pd.to_datetime(1_740_000_000 + 61 * np.arange(4000), unit="s")
TIMES = {
    "iso": (SECONDS.strftime("%Y-%m-%d %H:%M:%S"), None),
    "epoch": (1_740_000_000_000 + np.arange(4000), None),
    "counter": (np.arange(4000), None),
    "day first": (SECONDS.strftime("%d.%m.%Y %H:%M"), fk.Timestamp("%d.%m.%Y %H:%M")),
    "a number field": (np.arange(4000) / 7, fk.Bucketized()),
}


@pytest.mark.parametrize("form", TIMES)
def test_the_latest_rows_validate(rich, split, form):
    times, field = TIMES[form]
    rows = rich().assign(ts=times)
    fields = {"user": fk.Categorical()} | ({"ts": field} if field else {})
    _, validation = split(rows.sample(frac=1, random_state=0), fields, time="ts")
    assert sorted(validation["user"]) == sorted(rows["user"][-400:])


@pytest.mark.parametrize(("days", "expected"), [(1, 0.1), (2, 0.1), (5, 0.2), (40, 0.1)])
def test_a_whole_day_validates_unless_it_is_too_much(rich, split, days, expected):
    rows = rich().assign(day=1 + np.arange(4000) % days)
    train, validation = split(pd.concat([rows, rows]), time="day")
    assert len(validation) / 4000 == pytest.approx(expected, abs=0.02)
    assert train["day"].astype(int).max() <= validation["day"].astype(int).min()
    assert in_common(train, validation) == 0


def test_rows_that_come_again_with_a_later_time_do_not_validate(rich, split):
    rows = rich().assign(day=1 + np.arange(4000) // 400)
    train, validation = split(pd.concat([rows, rows[-800:-400].assign(day=11)]), time="day")
    assert in_common(train, validation) == 0
    assert set(validation["day"]) <= {"9", "10", "11"}
    assert len(train) + len(validation) == 4000


def test_rows_that_recur_by_chance_validate_by_their_time(rich, split, random):
    rows = rich().assign(user=random.integers(0, 2000, 4000), ad=1, ts=np.arange(4000))
    assert split(rows, time="ts")[1]["ts"].tolist() == [str(n) for n in range(3600, 4000)]


def test_sessions_stay_whole_at_the_cut_but_returning_users_do_not(rich, split, random):
    rows = rich().assign(ts=np.arange(4000), visitor=random.integers(0, 100, 4000))
    rows["session"] = (rows["ts"] + random.integers(0, 50, 4000)) // 8
    train, validation = split(rows, time="ts", group="session")
    assert in_common(train, validation, ["session"]) == 0
    assert validation["ts"].astype(int).min() > 3500
    assert split(rows, time="ts", group="visitor")[1]["ts"].astype(int).min() == 3600


def test_blank_times_train_and_bad_ones_are_refused(rich, split):
    rows = rich().assign(ts=TIMES["iso"][0])
    rows.loc[[3998, 3999], "ts"] = ["", "NA"]
    assert {"", "NA"} < set(split(rows, time="ts")[0]["ts"])
    rows.loc[3999, "ts"] = "5th of May"
    with pytest.raises(fk.InputError, match=r"line 4001, column 'ts'.*'5th of May' is not a time"):
        split(rows, time="ts")
    with pytest.raises(fk.InputError, match="most rows have no time"):
        split(rows.assign(ts="Monday"), time="ts")


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 2**31), st.integers(1, 3000), st.sampled_from([1, 3, 500]), st.booleans())
def test_the_plan_is_the_same_on_disk_and_parts_no_unit(seed, distinct, moments, grouped):
    random = np.random.default_rng(seed)
    hashes, which = random.integers(0, 2**64, distinct, np.uint64), random.zipf(1.2, 2000)
    which %= distinct
    # A unit's rows are close in time and have one label, as copies and short sessions do.
    time = random.integers(0, moments, distinct)[which] + random.integers(0, 2, 2000) * (
        moments > 3
    )
    marks = pa.record_batch({"unit": hashes[which], "time": 1.0 * time, "label": 1.0 * (which % 2)})
    marks = marks.append_column("place", pa.array(range(2000)))
    batches = [marks[start : start + 300] for start in range(0, 2000, 300)]
    in_memory = units.Units(batches)
    holdout = planning.plan(in_memory, 0.1, grouped)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(units, "ROWS_IN_MEMORY", 700)
        patch.setattr(units, "_BUCKETS", 8)
        assert planning.plan(units.Units(batches), 0.1, grouped) == holdout
    assert Holdout.model_validate_json(holdout.model_dump_json()) == holdout
    held = holdout.mask(marks, 0, "")
    if in_memory.distinct > planning.FEW_UNITS:
        assert held.any()
        assert not set(which[held]) & set(which[~held])


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 2**31), st.sampled_from([3, 200, 2**62]))
def test_units_are_described_as_a_plain_grouping_would(seed, distinct):
    random = np.random.default_rng(seed)
    hashes = scramble(random.integers(0, distinct, 200, np.uint64))
    rows = pd.DataFrame({"unit": hashes, "time": random.random(200), "place": range(200)})
    rows["label"] = 1.0 * (random.random(200) < 0.3)
    by_unit = rows.groupby("unit")
    expected = by_unit["time"].agg(rows="size", first="min", last="max")
    expected["mixed"] = mixed = by_unit["label"].nunique() > 1
    expected["pick"] = by_unit["place"].last().where(mixed, by_unit["place"].first())
    found = units.Units([pa.record_batch(rows)])
    pd.testing.assert_frame_equal(pd.concat(found).set_index("unit").sort_index(), expected)
    pd.testing.assert_frame_equal(found.sample, rows.join(expected, on="unit"))


@settings(derandomize=True, deadline=None)
@given(share=st.floats(0.001, 0.5), cut=st.integers(0, 3000), key=st.text(max_size=3))
def test_the_choice_by_position_is_exact_in_any_batches(share, cut, key):
    whole = every_nth(0, 3000, share, key)
    assert abs(whole.sum() - 3000 * share) <= 1
    pieces = [every_nth(0, cut, share, key), every_nth(cut, 3000 - cut, share, key)]
    np.testing.assert_array_equal(np.concatenate(pieces), whole)


def test_the_choice_by_position_follows_no_period():
    places = np.flatnonzero(every_nth(0, 100_000, 0.1, "")) % 10
    np.testing.assert_allclose(np.bincount(places), 1000, rtol=0.12)

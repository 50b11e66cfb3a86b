import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk
from fwfm_keras.autoconfig import evidence

ROWS = 6000
RANDOM = np.random.default_rng(1)
LEVEL, SHOP = RANDOM.normal(size=ROWS), RANDOM.integers(400, size=ROWS)
CLICK = RANDOM.random(ROWS) < 1 / (1 + np.exp(1 - LEVEL - RANDOM.normal(size=400)[SHOP]))
SECONDS = 1_709_251_200 + np.sort(RANDOM.integers(40 * 86_400, size=ROWS))
TIMES = pd.to_datetime(SECONDS, unit="s")
NOISE = RANDOM.normal(size=ROWS)


def joined(separator, low, high, most):
    lengths = RANDOM.integers(1, most + 1, ROWS)
    return [separator.join(RANDOM.integers(low, high, n).astype(str)) for n in lengths]


def first_is(cell, cells):
    return [cell, *map(str, cells[1:])]


# No name says what a column is.
QUANTITIES = {
    "seldom_repeats": np.exp(7 + NOISE).astype(int),
    "eleven_digits": np.exp(21 + 1.5 * LEVEL).astype(np.int64),
    "bell": (1990 + 9 * NOISE).astype(int),
    "even_with_a_trend": np.argsort(np.argsort(LEVEL)) // 60,
    "dollars": [f"${n:,}" for n in np.exp(7 + NOISE).astype(int)],
    "percent": [f"{n}%" for n in RANDOM.integers(20, size=ROWS)],
    "time_of_day": TIMES.strftime("%H:%M:%S"),
    "formula_error": first_is("#DIV/0!", NOISE.round(2)),
}
IDS = {
    "like_epochs": RANDOM.integers(15 * 10**8, 17 * 10**8, 400)[SHOP],
    "from_zero": SHOP,
    "by_popularity": np.minimum(RANDOM.zipf(1.2, 400), 10**4)[SHOP] * 400 + SHOP,
    "addresses": [f"10.2.{n // 20}.{n % 20}" for n in SHOP],
    "agents": [f"Android {n % 20}; Model {n // 20}" for n in SHOP],
    "places": [f"{40 + n % 40 / 77:.4f}, {-74 + n % 40 / 91:.4f}" for n in SHOP],
    "one_fixed_word": [f"JPY {n}" for n in np.exp(8 + NOISE).astype(int)],
    "titles": [f"The {n % 20} of {n // 20}" for n in SHOP],
}
LISTS = {
    "like_thousands": (joined(",", 100, 999, 3), ","),
    "carets": (joined("^", 1, 500, 6), "^"),
    "rare_items": (joined(" ", 1, 20_000, 12), " "),
    "printed": ([str(cell.split()) for cell in joined(" ", 1, 50, 3)], "|"),
    "slashes": (
        [f"{c}/{'ab'[int(z > 0)]}" for c, z in zip(joined("/", 1, 900, 3), LEVEL, strict=True)],
        "/",
    ),
}
FORMATS = {
    "%m/%d/%Y %I:%M %p": 60,
    "%d %b %Y": 86_400,
    "%d-%b-%y": 86_400,
    "%y-%m-%d": 86_400,
    "%d.%m.%Y %H:%M:%S": 1,
    "%d/%b/%Y:%H:%M:%S +0000": 1,
    "%Y%m%d%H": 3600,
    "[%d/%b/%Y:%H:%M:%S +0000]": 1,
    "%Y年%m月%d日 %H:%M": 60,
    "%Y-%m-%d %H:%M:%S.000 Europe/London": 1,
}
# Each column of times, and the seconds that it is rounded down to.
CLOCKS = {
    **{f"as_text_{n}": (TIMES.strftime(f), FORMATS[f]) for n, f in enumerate(FORMATS)},
    "zero_date": (first_is("0000-00-00", TIMES), 1),
    "zero_milliseconds": (first_is("0", SECONDS * 1000), 1),
    "serial_date": (SECONDS / 86_400 + 25_569, 1),
}
LEFT_OUT = {
    "spoilt_whole": (first_is("ask", QUANTITIES["seldom_repeats"]), "'ask' is not a number"),
    "weighed": ([f"{x:.1f} kg" for x in 50 + 9 * NOISE], "unit cannot be read"),
    "spoilt_times": (first_is("soon", TIMES), "'soon' is not one"),
    "currency_code": ([f"EUR {x:,.2f}" for x in np.exp(6 + NOISE)], "unit cannot be read"),
    "other_mark": (
        [f"R$ {x:_.2f}".replace(".", ",").replace("_", ".") for x in np.exp(6 + NOISE)],
        "the file's decimal mark is '.'",
    ),
    "zone_names": (
        TIMES.tz_localize("UTC").tz_convert("America/New_York").strftime("%F %T %Z"),
        "the zone name 'E",
    ),
    "odd_times": (TIMES.strftime("%Y/%m/%d (%a) at %H:%M"), "times, but"),
    "Unnamed: 0": (np.arange(ROWS) % 2000, "index of a DataFrame"),
    "ten_digit_counter": (1_600_000_000 + np.arange(ROWS), "row id"),
}
VECTORS = {
    "vector": ([str(row) for row in RANDOM.normal(size=(ROWS, 3)).round(3).tolist()], 3),
    "spaced_vector": ([f"{x:.3f} {y:.3f}" for x, y in RANDOM.normal(size=(ROWS, 2))], 2),
}


@pytest.fixture(scope="module")
def draft(tmp_path_factory):
    path = tmp_path_factory.mktemp("readings") / "log.csv"
    others = {name: cells for name, (cells, _) in (LISTS | CLOCKS | LEFT_OUT | VECTORS).items()}
    pd.DataFrame({"click": CLICK, **QUANTITIES, **IDS, **others}).to_csv(path, index=False)
    return fk.config.infer(path, "click", group="")


@pytest.mark.parametrize("name", [*QUANTITIES, *IDS])
def test_quantities_and_ids(draft, name):
    assert draft.fields[name] == (fk.Categorical() if name in IDS else fk.Spline())


@pytest.mark.parametrize("name", LISTS)
def test_lists(draft, name):
    assert draft.fields[name] == fk.MultiCategorical(separator=LISTS[name][1])


@pytest.mark.parametrize("name", VECTORS)
def test_vectors(draft, name):
    assert draft.fields[name] == fk.Vector(VECTORS[name][1])


@pytest.mark.parametrize("name", CLOCKS)
def test_times_are_read_as_the_right_instants(draft, name):
    cells, unit = CLOCKS[name]
    [batch] = fk.data.to_batches({name: list(cells)}, {name: "token"})
    seconds = draft.fields[name].seconds(batch[name])
    np.testing.assert_array_equal(seconds[1:], (SECONDS // unit * unit)[1:])


@pytest.mark.parametrize("name", LEFT_OUT)
def test_what_cannot_be_read_is_left_out_with_the_cause(draft, name):
    assert LEFT_OUT[name][1] in draft.left_out[name]


def test_typed_columns(tmp_path):
    log = pd.DataFrame(
        {
            "click": CLICK,
            "half": NOISE.astype(np.float16),
            "image": list(RANDOM.normal(size=(ROWS, 4))),
            "tags": [["a|b", f"t{n % 9}"] for n in SHOP],
            "wait": pd.to_timedelta(SECONDS % 1000, "s"),
            "year": 2020 + SHOP % 5,
        },
        index=SHOP,
    )
    log.to_parquet(tmp_path / "log.parquet")
    draft = fk.config.infer(tmp_path / "log.parquet", "click")
    assert draft.fields == {
        "half": fk.Spline(),
        "image": fk.Vector(4),
        "tags": fk.MultiCategorical(separator="^"),
        "wait": fk.Spline(),
        "year": fk.Spline(),
    }


def test_a_name_that_only_ends_like_an_id():
    gap = np.exp(9 + 2 * LEVEL).astype(int)
    quantities = {
        "days_since_last_visit": gap // 1000,
        "pages_per_session": SHOP % 60,
        "since_last_visit": (1000 * np.exp(9 + 2 * LEVEL)).astype(int),
        "gap_last_visit": gap,
    }
    log = {"click": CLICK, "visit": np.arange(ROWS) // 3, **quantities}
    draft = fk.config.infer(log, "click")
    assert {name: field.kind for name, field in draft.fields.items()} == dict.fromkeys(
        quantities, "spline"
    )
    assert draft.group == "visit"


def test_amounts_and_small_counts_are_told_from_ids_that_are_numbered_by_popularity():
    random = np.random.default_rng(0)
    count, rank = random.geometric(0.3, (2, 20_000)).clip(max=20) - 1
    popular = (1000 ** random.random(20_000)).astype(int)
    balance = (np.exp(random.normal(6, 0.8, 20_000)) - np.exp(random.normal(5, 1, 20_000))) // 1
    logits = 0.5 * np.log1p(count) + random.normal(size=20)[rank]
    logits += random.normal(size=1000)[popular] + random.normal(size=50)[balance.astype(int) % 50]
    log = {"click": logits > random.logistic(size=20_000), "a": count, "b": balance}
    fields = fk.config.infer(log | {"c": rank, "d": popular}, "click").fields
    assert [field.column_type for field in fields.values()] == ["number"] * 2 + ["token"] * 2


def test_versions_are_ids_and_keep_their_last_zero():
    versions = ["17.1", "17.10", "16.4", "17.0"]
    log = {"click": CLICK, "os_version": np.array(versions)[SHOP % 4]}
    encoder = fk.FieldEncoder(fk.config.infer(log, "click").fields)
    encoder.adapt(log)
    assert sorted(encoder.encode({"os_version": versions}).ravel()) == [2, 3, 4, 5]


def test_large_floats_in_lists_of_one_are_amounts_but_no_ids():
    floats = {"revenue": np.exp(12 + 3 * NOISE), "user_id": 2**25 + 4 * SHOP}
    log = {name: list(cells.astype(np.float32)[:, None]) for name, cells in floats.items()}
    draft = fk.config.infer({"click": CLICK, **log}, "click")
    assert draft.fields == {"revenue": fk.Spline()}
    assert "too large" in draft.left_out["user_id"]


def test_a_bad_cell_is_found_after_the_distinct_values_are_too_many(monkeypatch):
    monkeypatch.setattr("fwfm_keras.autoconfig.survey.MOST_DISTINCT", 100)
    monkeypatch.setattr("fwfm_keras.autoconfig.survey.SAMPLE_ROWS", 300)
    log = pd.DataFrame({"click": CLICK, "shop": SHOP % 5, "x": first_is("ask", NOISE)[::-1]})
    draft = fk.config.infer([log[:3000], log[3000:]], "click")
    assert "'ask' is not a number" in draft.left_out["x"]


def test_a_prediction_never_uses_its_own_row():
    codes, labels = SHOP[:200] % 7, CLICK[:200].astype(float)
    before = evidence.predict(codes, labels)
    # Swapping the labels of two rows with other codes keeps the mean.
    other = np.flatnonzero((codes != codes[0]) & (labels != labels[0]))[0]
    labels[[0, other]] = labels[[other, 0]]
    after = evidence.predict(codes, labels)
    assert after[0] == pytest.approx(before[0])
    assert not np.allclose(after, before)

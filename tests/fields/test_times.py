import datetime
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.tseries.api import guess_datetime_format

import fwfm_keras as fk

zones = st.integers(-48, 56).map(lambda n: datetime.timezone(datetime.timedelta(minutes=15 * n)))
times = st.datetimes(
    datetime.datetime(1974, 1, 1), datetime.datetime(2068, 12, 30), timezones=zones
)
WEEK = pd.Series(pd.date_range("2024-01-01", periods=168, freq="h"))


def utc(time):
    return time.astimezone(datetime.UTC)


def ids(moments):
    return [[2 + moment.hour, 2 + moment.weekday()] for moment in moments]


def encode(encoder, texts):
    return encoder.encode({"x": texts}).tolist()


@pytest.fixture(scope="module")
def whole_week(adapted):
    return adapted(fk.Timestamp(), WEEK)


@settings(derandomize=True, max_examples=10, deadline=None)
@given(moments=st.lists(times, min_size=1, max_size=30))
def test_one_instant_has_one_hour_and_weekday(whole_week, moments):
    def micros(time):
        return pd.Timestamp(time).value // 1000

    exact = [
        str,
        datetime.datetime.isoformat,
        lambda time: f"{utc(time):%Y-%m-%dT%H:%M:%S.%f}Z",
        lambda time: f"{utc(time):%Y-%m-%d %H:%M:%S,%f} UTC",
        lambda time: f" {time:%Y/%m/%d %H:%M:%S.%f %z} CEST",
        lambda time: f"{time.isoformat()}[Europe/Paris]",
        lambda time: str(time.timestamp()),
        lambda time: f"{micros(time) / 1000:.16e}",
        lambda time: str(micros(time)),
        lambda time: f"{micros(time)}999",
    ]
    whole = [lambda time: str(micros(time) // 1000), lambda time: str(micros(time) // 10**6)]
    texts = [form(moment) for form in exact + whole for moment in moments]
    assert encode(whole_week, texts) == ids(map(utc, moments)) * len(exact + whole)
    seconds = fk.Timestamp().seconds(pa.array(texts)).reshape(-1, len(moments))
    assert np.abs(seconds[: len(exact)] - [time.timestamp() for time in moments]).max() < 1e-6


def test_the_last_nanosecond_of_a_day_is_in_that_day(whole_week):
    texts = ["2024-01-01 23:59:59.999999999", "1704153599999999999", "2024-01-01 23:59:60"]
    assert encode(whole_week, texts) == [[2 + 23, 2]] * 3


@pytest.mark.parametrize(
    "format",
    ["%y%m%d%H%M%S", "%H.%M.%S (%d/%m/%Y)", "%d/%b/%Y:%H:%M:%S %z", "%A, %B %d, %Y %I:%M:%S.%f %p"],
)
@settings(derandomize=True, max_examples=4, deadline=None)
@given(moments=st.lists(times, min_size=1, max_size=30))
def test_declared_formats(format, moments):
    moments = [time if "%z" in format else utc(time) for time in moments]
    seconds = fk.Timestamp(format).seconds(pa.array([time.strftime(format) for time in moments]))
    assert np.floor(seconds).tolist() == [time.timestamp() // 1 for time in moments]


@pytest.mark.parametrize(
    "text",
    [
        "3/4/2020 5:06",
        "5/17/2024 9:30:00 AM",
        "05/17/2024 12:30 PM",
        "17-May-2024 21:30:05.250",
        "Fri, 17 May 2024 21:30:05 GMT",
        "2024-05-17 21:30:05 UTC+00:00",
        "Fri May  3 21:30:05 2024",
        "September 7, 2024",
        "20240517T213005Z",
        "17.05.2024 21:30:05 UTC",
    ],
)
@pytest.mark.filterwarnings("ignore:Parsing dates in")
def test_formats_that_pandas_guesses(text):
    seconds = fk.Timestamp(guess_datetime_format(text)).seconds(pa.array([text]))
    assert seconds.tolist() == [pd.to_datetime(text, utc=True).timestamp()]


def test_a_field_with_a_format_reads_a_typed_column_too(adapted):
    encoder = adapted(fk.Timestamp("%d/%m/%Y %H:%M"), WEEK.dt.strftime("%d/%m/%Y %H:%M"))
    assert encode(encoder, WEEK) == ids(WEEK)


def test_local_takes_the_hour_as_it_is_written(adapted):
    encoder = adapted(fk.Timestamp(local=True), WEEK)
    assert encode(encoder, ["2024-01-01T01:00+09:00", "2024-01-01T01:00-05:00"]) == [[3, 2]] * 2


def test_a_date_is_its_midnight(whole_week):
    assert encode(whole_week, ["2024-01-02", "2024-01-02 00:00:00"]) == [[2, 3]] * 2


def test_a_spreadsheets_dates(adapted):
    with pytest.raises(fk.InputError, match=r"'45292\.5'.*`format: spreadsheet`"):
        adapted(fk.Timestamp(), ["45292.5"])
    serials = (45292 + np.arange(168) / 24).round(6)
    assert encode(adapted(fk.Timestamp("spreadsheet"), serials), serials) == ids(WEEK)


def test_placeholders_are_blank(adapted):
    blanks = ["", "NaT", "0", "-1", "0000-00-00", "0000-00-00 00:00:00", "0001-01-01T00:00:00Z"]
    blanks += ["1970-01-01 01:00:00+01:00", "9999-12-31"]
    encoder = adapted(fk.Timestamp(), [*blanks, "2024-01-02"])
    assert encode(encoder, blanks) == [[1, 1]] * len(blanks)
    assert np.isnan(fk.Timestamp().seconds(pa.array([*blanks, None, "2024-13-01"]))).all()


def test_training_on_unreadable_times_is_refused(adapted):
    with pytest.raises(fk.InputError, match=r"'x' holds 2 values.*'14102100'.*format"):
        adapted(fk.Timestamp(), ["14102100", "14102100", "2024-01-01"])


@pytest.mark.parametrize(
    ("format", "reason"),
    [
        *((format, "needs %Y or %y") for format in ["YYMMDDHH", "%Y-%m", "%Y%y%m%d", "%Y%m%b%d"]),
        ("%Y%m%d %U", "%U, which is not supported"),
        ("%Y%m%d %I", "needs %p"),
    ],
)
def test_a_format_that_cannot_work_is_refused(format, reason):
    with pytest.raises(ValueError, match=reason):
        fk.Timestamp(format)


THURSDAY_AND_FRIDAY = ["2025-03-06 09:00"] * 300 + ["2025-03-07 17:00"] * 200


def test_a_time_that_training_did_not_see_gets_trained_ids(adapted):
    encoder = adapted(fk.Timestamp(), [*THURSDAY_AND_FRIDAY, "2025-03-08 00:00"])
    thursday, friday = encode(encoder, ["2025-03-06 09:00", "2025-03-07 17:00"])
    assert encode(encoder, ["2025-03-08 00:00", "2025-03-05 10:00"]) == [friday, thursday]
    assert encode(encoder, ["", "soon"]) == [thursday, thursday]


def test_an_encoder_of_format_version_1_gives_the_ids_that_it_always_did(tmp_path):
    entry = {"name": "x", "field": {"format": None, "kind": "timestamp"}}
    (tmp_path / "e.json").write_text(json.dumps({"format_version": 1, "fields": [entry]}))
    fk.FieldEncoder.load(tmp_path / "e.json").save(tmp_path / "again.json")
    texts = ["2024-01-02T01:00+09:00", "2024-01-02", "1970-01-01 00:00", "1704153600", "", "0"]
    found = encode(fk.FieldEncoder.load(tmp_path / "again.json"), texts)
    assert found == [[3, 3], [1, 3], [2, 5], [2, 3], [1, 1], [0, 0]]


def test_a_typed_column_has_the_same_ids_in_any_zone(whole_week):
    times = WEEK.dt.tz_localize("UTC")
    for zone in ("UTC", "America/New_York", "Asia/Kolkata"):
        assert encode(whole_week, times.dt.tz_convert(zone)) == ids(WEEK)


def test_a_warm_start_keeps_the_times_that_earlier_rows_trained(adapted):
    old = adapted(fk.Timestamp(), THURSDAY_AND_FRIDAY)
    new = fk.FieldEncoder(old.fields)
    new.adapt({"x": ["2025-03-08 23:00"]}, base=old)
    days = pd.to_datetime(["2025-03-06 09:00", "2025-03-07 17:00", "2025-03-08 23:00"])
    assert encode(new, days) == ids(days)


def test_a_time_that_training_did_not_see_is_reported(adapted):
    encoder = adapted(fk.Timestamp(), THURSDAY_AND_FRIDAY)
    found = encoder.coverage({"x": ["2025-03-08 09:00", "2025-03-07 17:00", "1 Mar 2025", ""]})
    assert found["unseen"].to_dict() == {"x.hour": 0.25, "x.weekday": 0.5}
    assert found["blank"].tolist() == [0.25, 0.25]


def test_a_new_weekday_starts_from_the_one_that_stood_in_for_it(adapted):
    old, saturday = adapted(fk.Timestamp(), THURSDAY_AND_FRIDAY), {"x": ["2025-03-08 23:00"]}
    new = fk.FieldEncoder(old.fields)
    new.adapt(saturday, base=old)
    before, after = fk.models.FM(old.layout), fk.models.FM(new.layout)
    for weight in before.weights:
        weight.assign(np.random.default_rng(0).normal(0, 0.3, weight.shape))
    fk.warm_start(after, new, before, old)
    assert new.encode(saturday).tolist() != old.encode(saturday).tolist()
    np.testing.assert_allclose(after(new.encode(saturday)), before(old.encode(saturday)))

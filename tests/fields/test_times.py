import datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fwfm_keras as fk

times = st.datetimes(datetime.datetime(1974, 1, 1), datetime.datetime(2068, 12, 31))


def epoch(time):
    return time.replace(tzinfo=datetime.UTC).timestamp()


def assert_read(encoder, texts, moments):
    expected = [[2 + moment.hour, 2 + moment.weekday()] for moment in moments]
    assert encoder.encode({"x": texts}).tolist() == expected


@settings(derandomize=True, max_examples=10, deadline=None)
@given(moments=st.lists(times, min_size=1, max_size=30))
def test_usual_forms_need_no_format(adapted, moments):
    forms = [
        str,
        datetime.datetime.isoformat,
        lambda time: f"{time:%Y-%m-%dT%H:%M}Z",
        lambda time: f" {time:%Y/%m/%d %H:%M:%S}+05:30",
        lambda time: str(epoch(time)),
        lambda time: str(int(epoch(time))),
        lambda time: str(int(epoch(time) * 1000)),
    ]
    texts = [form(moment) for form in forms for moment in moments]
    assert_read(adapted(fk.Timestamp(), texts), texts, moments * len(forms))


@pytest.mark.parametrize("format", ["%y%m%d%H", "%Y%m%d%H%M%S", "%H.%M (%d/%m/%Y)"])
@settings(derandomize=True, max_examples=5, deadline=None)
@given(moments=st.lists(times, min_size=1, max_size=30))
def test_declared_formats(adapted, format, moments):
    texts = [moment.strftime(format) for moment in moments]
    assert_read(adapted(fk.Timestamp(format), texts), texts, moments)


def test_separators_make_leading_zeros_optional(adapted):
    encoder = adapted(fk.Timestamp("%m/%d/%Y %H:%M"), [""])
    assert_read(encoder, ["3/4/2020 5:06"], [datetime.datetime(2020, 3, 4, 5)])


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_pandas_time_column_is_read_by_its_own_clock(adapted, zone):
    column = pd.Series(pd.date_range("2024-02-28", periods=5, freq="11h", tz=zone))
    assert_read(adapted(fk.Timestamp(), column), column, column)


@pytest.mark.parametrize(("format", "date"), [(None, "2024-01-02"), ("%d.%m.%y", "02.01.24")])
def test_dates_blanks_and_nonsense(adapted, format, date):
    encoder = adapted(fk.Timestamp(format), [date, "", "NaT"])
    assert encoder.layout.names == ("x.hour", "x.weekday")
    found = encoder.encode({"x": [date, "", "NA", "2024-13-01", "1,2,3"]})
    assert found.tolist() == [[1, 3], [1, 1], [1, 1], [0, 0], [0, 0]]


def test_training_on_unreadable_times_is_refused(adapted):
    with pytest.raises(fk.InputError, match=r"'x' holds 2 values.*'14102100'.*format"):
        adapted(fk.Timestamp(), ["14102100", "14102100", "2024-01-01"])


@pytest.mark.parametrize("format", ["YYMMDDHH", "%Y-%m", "%Y%y%m%d", "%Y %b %d", "%Y%m%d%"])
def test_a_format_that_cannot_work_is_refused(format):
    with pytest.raises(ValueError, match="needs %Y or %y"):
        fk.Timestamp(format)

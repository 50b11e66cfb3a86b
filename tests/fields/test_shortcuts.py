"""The encoder's shortcuts give what the long way gives."""

import datetime

import numpy as np
import pyarrow as pa
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import fwfm_keras as fk
from fwfm_keras.data.spellings import canonical, canonical_column
from fwfm_keras.fields import times

FRACTIONS = ["", ".5", ".000", "." + "9" * 9, "." + "9" * 20]
ZONES = ["", "Z", " UTC", "+02", " +0530", "-03:17", "+01:00[Europe/Paris]", " ", "+2", "x"]
ODD = ["", "NA", "1970-01-01 00:00:05", "2024-13-01 10:00:07", "2024-02-31 23:59:60", "7.50", "a"]


@st.composite
def time_texts(draw):
    moment = draw(st.datetimes(datetime.datetime(1995, 1, 1), datetime.datetime(2105, 1, 1)))
    written = moment.isoformat(draw(st.sampled_from("T ")), "seconds")
    epoch = str(int(moment.replace(tzinfo=datetime.UTC).timestamp()))
    # The last second of an hour is where a shortcut could slip into the next one.
    last = str(int(epoch) // 3600 * 3600 - 1)
    return [
        *(written + fraction + zone for fraction in FRACTIONS for zone in ZONES),
        *(start + "9" * digits for start in (epoch, last) for digits in (0, 1, 3, 6, 9)),
        *ODD,
    ]


@settings(derandomize=True, deadline=None, max_examples=10)
@given(time_texts())
def test_a_column_of_times_reads_as_each_of_its_texts_does(texts):
    column, tensor = pa.chunked_array([texts, texts[::-1]]), tf.constant(texts + texts[::-1])
    expected = [text.decode() for text in canonical(tensor).numpy()]
    assert canonical_column(column.combine_chunks()).to_pylist() == expected

    clock, offset = times.read(tf.strings.strip(tensor), None)
    np.testing.assert_allclose(fk.Timestamp().seconds(column), clock - offset, atol=1e-6, rtol=0)

    for field in (fk.Timestamp(), fk.Timestamp(local=True), fk.Timestamp("%Y-%m-%d %H:%M:%S")):
        distinct, places = field.distinct(column)
        keys, _ = field.keys(tf.constant(distinct.to_pylist()))
        np.testing.assert_array_equal(keys.numpy()[places], field.keys(tensor)[0])


def test_a_busy_minute_is_read_once():
    written = [f"2024-05-17T09:30:{second:02}.25+02:00" for second in range(60)]
    epochs = [str(1_715_938_200_000 + tick) for tick in range(0, 60_000, 700)]
    distinct, _ = fk.Timestamp().distinct(pa.chunked_array([written + epochs]))
    assert distinct.to_pylist() == ["2024-05-17T09:30+02:00", "1715938200"]

import numpy as np
import pandas as pd
import pyarrow as pa

import fwfm_keras as fk
from fwfm_keras.analysis.slicing import slices_of


def sizes(cells, field=None):
    return {name: len(rows) for name, rows in slices_of(pa.chunked_array([list(cells)]), field)}


def test_values_come_by_frequency_and_the_rarest_share_a_slice():
    assert list(sizes(["a", "", "b", "b"]).items()) == [("b", 2), ("a", 1), ("(blank)", 1)]
    campaigns = sizes(str(n % 60) for n in range(1200))
    assert (campaigns["7"], campaigns["(other)"], len(campaigns)) == (20, 200, 51)


def test_quantities_are_cut_into_ranges():
    prices = sizes([*(f"{n}.5" for n in range(100)), ""])
    assert (prices["0.5 to 19.5"], prices["(blank)"], len(prices)) == (20, 1, 6)
    assert sizes([1.0, 1.0, 3.0, np.nan]) == {"1": 2, "3": 1, "(blank)": 1}


def test_times_are_cut_by_their_span():
    def times(step):
        return pd.date_range("2024-01-01", periods=72, freq=step).astype(str)

    assert sizes(times("min")) == {"2024-01-01 00:00": 60, "2024-01-01 01:00": 12}
    assert sizes(times("D")) == {"2024-01": 31, "2024-02": 29, "2024-03": 12}
    days = sizes(["01.02.2024", "02.02.2024", ""], fk.Timestamp(format="%d.%m.%Y"))
    assert days == {"2024-02-01": 1, "2024-02-02": 1, "(blank)": 1}


def test_a_list_is_in_the_slice_of_each_item():
    assert sizes(["a|b", "a|a", ""], fk.MultiCategorical()) == {"a": 2, "b": 1, "(blank)": 1}

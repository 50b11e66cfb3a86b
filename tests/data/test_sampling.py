import numpy as np
import pyarrow as pa
import pytest

from fwfm_keras.data import reservoir
from fwfm_keras.data.sampling import SEED


@pytest.mark.parametrize("batch_rows", [7, 100, 1000])
@pytest.mark.parametrize("size", [1, 50, 2000])
def test_the_rows_with_the_lowest_draws_are_kept_in_order(batch_rows, size):
    batches = pa.table({"row": range(1000)}).to_batches(batch_rows)
    sample, total = reservoir(batches, size)
    lowest = np.random.default_rng(SEED).random(1000).argsort()[:size]
    assert (sample["row"].to_pylist(), total) == (sorted(lowest), 1000)


def test_no_batches_give_no_rows():
    sample, total = reservoir([], 5)
    assert (len(sample), total) == (0, 0)

"""A number for each row that follows from its values alone."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def fingerprints(batch: pa.RecordBatch, names: Iterable[str]) -> np.ndarray:
    """Returns a 64-bit hash of the named columns of each row, in a batch from `fk.data.read`.

    The hash does not depend on the file's format, on the order of its rows or columns, or on the
    machine.
    """
    columns = [batch[name] for name in sorted(names)]
    hashes = np.zeros(len(batch), np.uint64)
    if tokens := [column for column in columns if not pa.types.is_floating(column.type)]:
        joined = pc.binary_join_element_wise(*tokens, "\x1f").cast(pa.binary())
        hashes = pd.util.hash_array(joined.to_numpy(zero_copy_only=False), categorize=False)
    for column in columns:
        if pa.types.is_floating(column.type):
            # Adding zero turns -0 into 0, and NaN has many bit patterns.
            numbers = np.nan_to_num(column.to_numpy().astype(np.float32) + 0, nan=np.inf)
            hashes = scramble(hashes ^ numbers.view(np.uint32))
    return hashes


def scramble(numbers: np.ndarray) -> np.ndarray:
    """Hashes uint64 numbers with SplitMix64. NumPy's generators may change between versions."""
    bits = (numbers + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))

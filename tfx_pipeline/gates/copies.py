"""The gate that finds files whose rows have been delivered before, in any order or format."""

from collections.abc import Iterator, Mapping

import numpy as np

from fwfm_keras.data.seen import RowSample
from tfx_pipeline.state.source import File

# A file is a copy if more than this fraction of its rows are.
MOST_COPIED = 0.9


def find_copies(
    old: Mapping[File, RowSample], new: Mapping[File, RowSample]
) -> Iterator[tuple[File, File]]:
    """Yields each new file that repeats the files before it, with the one that it repeats most."""
    originals, together = dict(old), RowSample().merged(*old.values())
    for file, sample in new.items():
        # In a log of few values only equal bytes show a copy. A Hive partition's bytes do not.
        twins = [
            other
            for other in originals
            if other.digest == file.digest and np.isin(sample.hashes, originals[other].hashes).any()
        ]
        if twins:
            yield file, twins[0]
        elif together.fraction_of(sample) > MOST_COPIED:
            yield file, max(originals, key=lambda other: originals[other].fraction_of(sample))
        else:
            originals[file], together = sample, together.merged(sample)

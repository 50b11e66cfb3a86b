"""Which evaluation rows can compare a candidate with the served model fairly."""

import numpy as np

from fwfm_keras.store import Lineage
from tfx_pipeline.state.source import Source
from tfx_pipeline.state.version import Version

_FEWEST_ROWS = 100


def comparable_rows(
    candidate: Version, baseline: Version, source: Source, hashes: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, str]:
    """Returns a mask of the rows to compare on, and a note if that needs explaining.

    Args:
        candidate: the new model.
        baseline: the served model.
        source: the candidate's files.
        hashes: the evaluation rows' hashes, if the baseline has a record of its rows.
        counts: how many observations each row is.
    """
    everything, lineage = np.ones(len(hashes), bool), Lineage.of(baseline.path)
    learned = lineage.data if lineage else []
    if baseline.seen:
        unseen = baseline.seen.unseen(hashes)
    elif learned:
        names = {name for file in learned for name in (file.path, file.digest)}
        evaluated = (file for file in source.newest.files if file.held_out)
        unseen = everything & all(names.isdisjoint((f.path, f.digest)) for f in evaluated)
    else:
        return everything, "the served model has no record of its rows, so it may know these"
    if unseen.all():
        return everything, ""
    if (rows := round(counts @ unseen)) >= _FEWEST_ROWS:
        return unseen, f"compared on the {rows:,} rows that the served model has not learned"
    has_all_its_data = sum(f.size for f in source.files) >= sum(f.size for f in learned)
    if has_all_its_data and baseline.settings_changed_in(candidate) == []:
        note = "not compared with the served model, which learned these rows with the same settings"
        return ~everything, note
    # A candidate that passes in spite of this is safe to serve.
    return everything, (
        "the served model has learned these rows, which favours it; new rows will compare fairly"
    )

"""Chooses a log's `Holdout`, so that validation is like the rows that the model will be asked."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fwfm_keras.data.holdout import EARLIEST, Copies, Holdout, packed
from fwfm_keras.data.units import Units

# A log of so few distinct rows cannot spare any of them for validation alone.
FEW_UNITS = 256
# Below this many repeats, a copy would be too large a part of what is known about a row.
FREQUENT = 8
LONGEST_SESSION, FEWEST_SESSIONS = 100, 100
MOST_LISTED = 2**22
# Fewer copies than this fraction of the rows do no harm, and are hard to tell from chance.
HARMLESS = 0.01
# The same for the rows in which a later label is positive.
MANY_UPDATES = 0.1
# An aggregated log has copies if so many rows with clicks repeat, and few of them change.
FEWEST_TOTALS, MOST_CHANGED = 20, 0.2

Choice = Callable[[pd.DataFrame], pd.Series]


def plan(units: Units, share: float, grouped: bool) -> Holdout:
    """Returns the rule that holds out about `share` of the rows.

    Args:
        units: the log's units.
        share: the fraction of the rows to hold out.
        grouped: whether the units are the groups of `data.group`, or else repeated rows.
    """
    if not units.rows:
        return Holdout(time=EARLIEST, last_unit=0)
    sample = units.sample
    traits = _Traits(units, share, grouped)
    times = sample["time"].mask(traits.is_whole(sample), sample["first"])
    time, fraction = _cut(times[~traits.is_giant(sample)].to_numpy(), share)
    tied = sample[(times == time) & ~traits.is_scattered(sample) & ~traits.is_giant(sample)]

    def is_kept(table: pd.DataFrame) -> pd.Series:
        # A unit that begins at the cut and goes on after it must not be parted there.
        is_drawn = table["unit"] <= np.uint64(last_unit)
        trains = (table["first"] < time) | (table["first"] == time) & ~is_drawn
        is_parted = trains & (table["last"] >= time) & (table["first"] < table["last"])
        return traits.is_giant(table) | is_parted & traits.is_whole(table)

    last_unit = _last_unit(tied["unit"].to_numpy(), fraction)
    scattered, kept = (packed(t["unit"]) for t in _listed(units, traits.is_scattered, is_kept))
    return Holdout(
        time=time, last_unit=last_unit, scattered=scattered, fraction=fraction, kept=kept
    )


def are_lasting(groups: Units) -> bool:
    """Whether groups are too few or too large to be requests or sessions, as sites would be."""
    is_typical = groups.rows and groups.sample["rows"].median() <= LONGEST_SESSION
    return not is_typical or groups.distinct < FEWEST_SESSIONS


def find_copies(units: Units, by_time: bool) -> Copies:
    """Returns the repeats among rows that are alike in all but the label, if they are copies.

    The last label counts, whichever it is. So a correction replaces what it corrects. And if some
    repeats are there by chance after all, leaving them out loses rows but biases no score.
    """
    if not units.rows:
        return Copies()
    traits = _Traits(units, 0.1, grouped=False)

    def is_repeated(table: pd.DataFrame) -> pd.Series:
        return (table["rows"] > 1) & ~traits.is_scattered(table)

    sample = units.sample
    repeated = is_repeated(sample)
    # Conversions are rare, so the rows that bring them late may be few and still matter.
    are_updates = "progress" in sample and repeated[sample["progress"] > 0].mean() >= MANY_UPDATES
    if (repeated.mean() < HARMLESS and not are_updates) or _are_independent(sample, repeated):
        return Copies()
    if "trials" in sample and not _are_repeated_totals(sample[repeated]):
        return Copies()
    [found] = _listed(units, is_repeated)
    return Copies(
        contents=packed(found["unit"]),
        picks=packed(found["pick"]),
        count=int(found["rows"].sum()) - len(found),
        changed=int(found["mixed"].sum()),
        by_time=by_time,
    )


class _Traits:
    """Judges from the sample how a log's units behave. Its methods take a table of units."""

    def __init__(self, units: Units, share: float, grouped: bool) -> None:
        sample = units.sample
        self.grouped = grouped
        self.are_few = not grouped and units.distinct <= min(FEW_UNITS, units.rows / 4)
        is_frequent = sample["rows"] >= FREQUENT
        # An aggregated log says itself that a cell's rows are separate trials.
        self.are_trials = not grouped and units.are_totals
        by_chance = self.are_trials or _are_independent(sample, is_frequent)
        self.repeat_by_chance = not grouped and by_chance
        if grouped:
            # Users come back, and so they will when the model is used. Sessions do not.
            cut = sample["time"].quantile(1 - share, interpolation="higher")
            self.stay_whole = (sample["first"][sample["time"] >= cut] < cut).mean() <= 0.5
        else:
            # A row that is delivered again may get the time of its delivery.
            recurs = (sample["first"] < sample["last"]) & ~is_frequent
            self.stay_whole = not (self.are_trials or _are_independent(sample, recurs))
        self.most_rows = share * units.rows / 2
        if self.are_trials or (~self.is_giant(sample)).mean() < share:
            self.most_rows = np.inf

    def is_scattered(self, units: pd.DataFrame) -> pd.Series:
        """Finds the units whose rows are no copies, and too many to put on one side."""
        return (units["rows"] >= FREQUENT) & self.repeat_by_chance | self.are_few

    def is_whole(self, units: pd.DataFrame) -> pd.Series:
        """Finds the units whose later rows must follow their first one."""
        return ~self.is_scattered(units) & self.stay_whole

    def is_giant(self, units: pd.DataFrame) -> pd.Series:
        """Finds the units that would swamp the validation rows, such as a storm of retries."""
        is_one_event = self.stay_whole if self.grouped else ~units["mixed"] & (not self.are_few)
        return (units["rows"] > max(self.most_rows, 1)) & is_one_event


def _are_independent(sample: pd.DataFrame, repeated: pd.Series) -> bool:
    """Tells chance repeats from copies: the labels of copies never differ."""
    two_rows_differ = 1 - (sample["label"][repeated].value_counts(normalize=True) ** 2).sum()
    return bool(sample["mixed"][repeated].mean() > two_rows_differ / 2)


def _are_repeated_totals(repeated: pd.DataFrame) -> bool:
    """Asks for equal totals that have clicks, because small ones with none are equal by nature."""
    mixed = repeated["mixed"][repeated["label"] > 0]
    return len(mixed) >= FEWEST_TOTALS and mixed.mean() < MOST_CHANGED


def _cut(times: np.ndarray, share: float) -> tuple[float, float]:
    """Returns the time at which validation starts, and the fraction of its rows to hold out."""
    time = np.sort(times)[-max(1, round(share * len(times)))]
    later, tied = (times > time).mean(), (times == time).mean()
    # A whole day or hour is the better test, unless it leaves too little to train on.
    fits = later + tied <= min(2.5 * share, 0.5)
    return float(time), 1.0 if fits else max(float((share - later) / tied), 0.0)


def _last_unit(units: np.ndarray, fraction: float) -> int:
    """Returns the hash up to which units are held out."""
    # A fixed limit keeps each row on its side when the log grows. Few units may miss it by far.
    limit = min(int(fraction * 2**64), 2**64 - 1)
    wanted = fraction * len(units)
    if abs((units <= np.uint64(limit)).sum() - wanted) <= wanted / 4:
        return limit
    return int(np.sort(units)[round(wanted) - 1]) if round(wanted) else 0


def _listed(units: Units, *choices: Choice) -> list[pd.DataFrame]:
    """Returns the units of each choice, or the largest ones if they are too many."""
    found: list[pd.DataFrame | None] = [None] * len(choices)
    for table in units:
        for at, choice in enumerate(choices):
            both = pd.concat(
                [found[at], table.loc[choice(table), ["unit", "rows", "mixed", "pick"]]]
            )
            found[at] = both.nlargest(MOST_LISTED, "rows") if len(both) > MOST_LISTED else both
    return [table for table in found if table is not None]

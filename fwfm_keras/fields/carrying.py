"""Carries the counts of target statistics over to a warm start."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from fwfm_keras.fields.base import Field, Fitted
from fwfm_keras.fields.cells import Cells
from fwfm_keras.fields.counting import Counts
from fwfm_keras.fields.folds import CountedRows
from fwfm_keras.fields.kinds.target_stats import FittedTargetStats
from fwfm_keras.fields.repeats import LabelSample
from fwfm_keras.fields.roles import serving_columns
from fwfm_keras.fields.targets import statistics


class Carried(NamedTuple):
    """What the target statistics of an earlier encoder have counted."""

    rows: CountedRows
    cells: dict[str, Cells]

    @classmethod
    def of(
        cls, earlier: Sequence[Fitted], rows: CountedRows | None, fields: Mapping[str, Field]
    ) -> Self | None:
        """Returns the counts that `fields` can go on from, if there are any."""
        old = {own.name: own for own in earlier if isinstance(own, FittedTargetStats)}
        if not (old and (new := statistics(fields))):
            return None
        # With other columns, the rows would have other hashes, and so other folds.
        declared = {own.name: own.field for own in earlier}
        is_alike = serving_columns(declared) == serving_columns(fields)
        if not is_alike or not all(
            name in old
            and (set(old[name].sources), old[name].field.label) == (set(own.reads(name)), own.label)
            for name, own in new.items()
        ):
            reason = "it has other columns or other statistics"
        elif rows is None:
            reason = "it is an export's encoder, and only the training state's has the counts"
        else:
            return cls(rows, {name: old[name].counted() for name in new})
        message = f"Target statistics do not carry over from the earlier encoder, because {reason}."
        warnings.warn(message, stacklevel=4)
        return None

    @property
    def skipped(self) -> CountedRows | None:
        """The rows to leave out if they come again. A full record cannot say which those are."""
        return None if self.rows.is_full else self.rows

    def added_to(self, counts: Counts) -> Counts:
        """Adds the earlier counts to new ones.

        If the new counts may have earlier rows in them, then they replace the earlier counts in
        each fold of each key that they have. A row is always in the same fold, so it counts once.
        """
        assert counts.counted
        sample, earlier = LabelSample.of(counts.counted), LabelSample.of(self.rows)
        if len(sample.cells.cells):  # `adapt` has left out what came again, if it could.
            overlap = self.rows.is_full and sample.repeats(earlier)
        else:
            overlap = self.rows.is_full or bool(self.rows.has(counts.counted.hashes).any())
        tables = dict(counts.tables)
        for name, old in self.cells.items():
            new = Cells.of_table(tables[name])
            tables[name] = new.plus(old.without_folds_of(new) if overlap else old).to_table()
        rows = sample.after(earlier).stored_in(self.rows.plus(counts.counted.hashes))
        return Counts(counts.rows, tables, rows)

"""Applies the data gates to each new file, so that the blame falls on the file at fault."""

import collections
import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from fwfm_keras.config import Config
from fwfm_keras.data.seen import RowSample
from tfx_pipeline.components import records, sampling, statistics
from tfx_pipeline.components.witness import Witness, testimony
from tfx_pipeline.gates import copies
from tfx_pipeline.gates.ageing import allowing_for
from tfx_pipeline.gates.data import check_rows, check_statistics, check_unseen, ignored
from tfx_pipeline.state.contents import Contents
from tfx_pipeline.state.model_artifact import ModelArtifact
from tfx_pipeline.state.source import Day, File, Source
from tfx_pipeline.state.version import Version

Group = tuple[File, ...]  # files that are judged together


@dataclass(frozen=True)
class Fault:
    """A reason to refuse some files. `original` is the file that they repeat, if that is why."""

    files: Group
    reason: str
    original: File | None = None


@dataclass
class Screening:
    """Judges the files of one run.

    A bad model may have been pushed, and healthy rows must not be refused for being unlike it. So
    there are two references and two witnesses where possible, and both must object.

    Attributes:
        examples: the location of ExampleGen's artifact.
        statistics: the location of StatisticsGen's artifact.
        references: earlier models of the pipeline, with whose data the rows are compared.
        versions: the witnesses, which score the rows, starting with the served one.
    """

    config: Config
    examples: str
    statistics: str
    references: list[ModelArtifact]
    versions: list[Version]
    source: Source = field(init=False)
    contents: Contents = field(init=False)

    def __post_init__(self) -> None:
        self.source, self.contents = Source.of(self.examples), Contents.of(self.examples)

    def faults(self) -> list[Fault]:
        """Returns what is wrong with single files, or with the new files of a day together."""
        known = self.references[0].lineage().source if self.references else None
        new = self.source.new_files(known)
        faults = list(self._copies(new))
        for find in (self._odd_lengths, self._changes, self._misfits):
            blamed = {file for fault in faults for file in fault.files}
            faults += find(new - blamed, blamed)
        return faults

    def too_few_rows(self) -> Iterator[str]:
        """Compares the newest day's size with the smallest of several ideas of a usual day."""
        *earlier, newest = (self.contents.rows(day.files) for day in self.source.days)
        usual = [reference.lineage().source.newest_rows for reference in self.references]
        usual += [int(np.median(earlier))] if earlier else []
        if usual and self.source.newest.verdict() != "passed":
            for reason in check_rows(self.config, newest, min(usual)):
                yield _in(reason, self.source.newest.files)

    def _copies(self, new: set[File]) -> Iterator[Fault]:
        samples = {file: self._sample(file) for file in self.source.files}
        # Files of evaluation rows come last, and are never trusted, because they cause leaks.
        suspects = {f: own for f, own in samples.items() if f in new or f.held_out == 1}
        old = {file: own for file, own in samples.items() if file not in suspects}
        for file, original in list(copies.find_copies(old, suspects)):
            how = f"is a copy of {original.path}"
            how = "is also trained on" if file.path == original.path else how
            yield Fault((file,), f"leak: {file.path} {how}, so its rows are not new", original)
            del suspects[file]
        # The window may have moved past the original, but the model remembers its rows.
        if not (self.references and (seen := self.references[0].version.seen)):
            return
        last = self.references[0].lineage().source.newest.span
        for file in (file for day in self.source.days if day.span > last for file in day.files):
            if file in suspects and seen.fraction_of(samples[file]) > copies.MOST_COPIED:
                yield Fault((file,), f"leak: an earlier model has learned the rows of {file.path}")

    def _sample(self, file: File) -> RowSample:
        """Prefers the training rows, because the earlier days have no others here."""
        pieces = self.contents.pieces_of([file])
        trained = [piece for piece in pieces if piece.split != records.EVAL]
        return RowSample().merged(*(piece.sample for piece in trained or pieces))

    def _odd_lengths(self, new: set[File], blamed: set[File]) -> Iterator[Fault]:
        """Finds the files whose vectors are not as long as the rest of the window's."""
        pieces = [piece for piece in self.contents.pieces if piece.file not in blamed]
        for column in pieces[0].lengths if pieces else ():
            filled = [piece for piece in pieces if piece.lengths[column]]
            rows: collections.Counter[int] = collections.Counter()
            for piece in [own for own in filled if own.file not in new] or filled:
                rows[piece.lengths[column][0]] += piece.rows
            usual = max(rows, key=rows.__getitem__, default=0)
            odd = {own.file: n for own in filled for n in own.lengths[column] if n != usual}
            for file, length in odd.items():
                reason = (
                    f"schema: {column!r} has vectors of length {length:,}, where the others have "
                    f"{usual:,}. To change the length, set the field's `size`"
                )
                yield Fault((file,), _in(reason, [file]))

    def _changes(self, new: set[File], blamed: set[File]) -> Iterator[Fault]:
        """Judges whole days, because a healthy file may hold one hour or one country."""
        for day in self.source.days if self.references else ():
            own, suspects = _without(day, blamed), [file for file in day.files if file in new]
            if not suspects:
                continue
            is_whole = day is self.source.newest and len(own) == len(day.files)
            if not (changes := self._compare(day, own, is_whole)):
                continue
            culprits = []
            for file in suspects if len(own) > 1 else ():
                found = self._compare(day, (file,), False)
                culprits += [
                    Fault((file,), _in(found[key], [file])) for key in changes if key in found
                ]
            yield from culprits or (
                Fault(tuple(suspects), _in(reason, suspects)) for reason in changes.values()
            )

    def _compare(self, day: Day, files: Group, is_newest_day: bool) -> dict[str, str]:
        """Returns a key and a reason for each gate that the rows fail against every reference."""
        rows, is_older = (
            sampling.sample(self.contents.shards(files), self.config),
            self._is_older(day),
        )
        if is_newest_day:
            splits = statistics.SPLITS
            now = {key: statistics.read_statistics(self.statistics, key) for key in splits}
        else:
            now = {records.TRAIN: statistics.describe(rows.to_batches())}
        reasons: dict[str, str] = {}
        for reference in self.references:
            found: dict[str, str] = {}
            for split, own in now.items():
                before = statistics.read_statistics(reference.statistics, split)
                where = ", in the evaluation rows" * (split == records.EVAL)
                both = own.datasets[0], before.datasets[0]
                for key, reason in check_statistics(self.config, *both, is_older):
                    found.setdefault(key, reason + where)
            lineage = reference.lineage()
            shares = statistics.unseen_shares(self.config, reference.encoder(), rows)
            shares = {name: shares[name] for name in sorted(shares.keys() - ignored(self.config))}
            counts = len(rows), lineage.source.rows[records.EVAL]
            gates = allowing_for(self.config.pipeline.gates, self._age(reference.version), None)
            bias = [name for name, own in self.config.fields.items() if own.is_bias]
            found |= check_unseen(gates, shares, lineage.unseen, counts, bias)
            is_first = reference is self.references[0]
            reasons = found if is_first else {k: own for k, own in reasons.items() if k in found}
            if not reasons:
                break
        return reasons

    def _is_older(self, day: Day) -> bool:
        """Whether a day is being judged later than in its first night."""
        served = self.versions[0].lineage if self.versions else None
        was_served = served and 0 < day.span <= served.source.newest.span
        return day is not self.source.newest or bool(was_served)

    def _misfits(self, new: set[File], blamed: set[File]) -> Iterator[Fault]:
        gates = self.config.pipeline.gates
        if gates.data.max_loss_jump is None or not self.versions:
            return
        with contextlib.ExitStack() as stack:
            witnesses = [
                stack.enter_context(Witness(self.config, version, gates, self._age(version)))
                for version in self.versions
            ]

            def objection(files: Collection[File]) -> str | None:
                return testimony(self.config, witnesses, self.contents.shards(files))

            for day in self.source.days:
                is_by_label = self._is_by_label(day)
                rest = [file for file in day.files if file in new]
                for file in [] if is_by_label or len(rest) == 1 else list(rest):
                    if reason := objection([file]):
                        yield Fault((file,), _in(reason, [file]))
                        rest.remove(file)
                # Small files may show together what none of them shows alone.
                together = _without(day, blamed) if is_by_label else rest
                if rest and (reason := objection(together)):
                    yield Fault(tuple(rest), _in(reason, rest))

    def _is_by_label(self, day: Day) -> bool:
        """Whether the labels decide which file a row is in, so that no file is a fair sample."""
        is_mixed = any(piece.is_mixed for piece in self.contents.pieces_of(day.files))
        return len(day.files) > 1 and (not is_mixed or self.contents.has_updates(day.files))

    def _age(self, version: Version) -> int:
        return self.source.days_since(version.lineage.source if version.lineage else None)


def _in(reason: str, files: Sequence[File]) -> str:
    others = f" and {len(files) - 1} more" if files[1:] else ""
    return f"{reason} (in {files[0].path}{others})"


def _without(day: Day, blamed: set[File]) -> Group:
    return tuple(file for file in day.files if file not in blamed)

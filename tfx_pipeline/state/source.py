"""Which files a run reads: the window of days, and the verdicts that leave some of them out."""

import contextlib
import datetime
import os
import re
from collections.abc import Collection
from typing import Literal, Self

import pydantic

from fwfm_keras import InputError
from fwfm_keras.config import Config
from fwfm_keras.data import ClickLog, Part
from fwfm_keras.store import files
from fwfm_keras.store.documents import Document
from fwfm_keras.store.lineage import DataFile

Verdict = Literal["passed", "refused", "rolled back"]

_FILE_NAME = "source.json"


class File(DataFile, frozen=True):
    """One input file. `held_out` is 0 for training, 1 for evaluation, or a fraction for both."""

    key: str
    held_out: float


class _Rejection(Document):
    """The verdict on one file. That on a copy stands only as long as its `original` exists."""

    verdict: Verdict
    original: str | None = None


class Day(pydantic.BaseModel):
    """The files of one day. Without `pipeline.days`, all files are one day with no name."""

    name: str
    files: list[File]
    verdict_path: str

    @classmethod
    def of(cls, name: str, own: list[File], root: str) -> Self:
        """A verdict belongs to the files' contents, so a corrected day has no verdict yet."""
        contents = files.digest(*(file.digest for file in own))
        path = os.path.join(root, "days", f"{_span(name)}-{contents}")
        return cls(name=name, files=own, verdict_path=path)

    @property
    def span(self) -> int:
        return _span(self.name)

    def verdict(self) -> str | None:
        if files.exists(self.verdict_path):
            return files.read_bytes(self.verdict_path).decode()
        return None

    def record(self, verdict: Verdict) -> None:
        """Once a day has given a good model, a refusal is a fault of the settings, not the day."""
        if not (verdict == "refused" and self.verdict()):
            files.write_bytes(self.verdict_path, verdict.encode())


class Source(Document):
    """The days to train on, oldest first. The last one gives the evaluation rows too.

    Attributes:
        left_out: days and files of the window that are not trained on, each with the reason.
        rows: how many rows each split got, or how many trials if the log is aggregated.
        evaluated: how many of the evaluation rows count for each label after the first.
        held_out_from: with `data.time`, the time from which all rows are evaluation rows.
    """

    days: list[Day]
    left_out: dict[str, str] = pydantic.Field(default_factory=dict)
    rows: dict[str, int] = pydantic.Field(default_factory=dict)
    evaluated: dict[str, int] = pydantic.Field(default_factory=dict)
    held_out_from: float | None = None

    @classmethod
    def find(cls, config: Config, root: str) -> Self:
        """Looks at the files as they are now, and leaves out those with a verdict against them."""
        source, window = cls(days=[]), _window(config)
        for name, own in window.items():
            is_newest = name == list(window)[-1]
            rejected = {file: found for file in own if (found := _rejection(root, file))}
            kept = [file for file in own if file not in rejected]
            if can_train_and_evaluate(kept):
                source.left_out |= {file.path: found for file, found in rejected.items()}
                day = Day.of(name, kept, root)
                verdict = day.verdict()
            else:
                day, verdict = Day.of(name, own, root), next(iter(rejected.values()))
            # The newest day is judged again, so that the run says what is wrong with it.
            if is_newest or verdict in (None, "passed"):
                source.days.append(day)
            else:
                source.left_out[name] = str(verdict)
        return source

    @classmethod
    def pardon(cls, config: Config, root: str) -> None:
        """Forgets the verdicts on the newest day's files, because the user accepts them."""
        for file in list(_window(config).values())[-1]:
            files.remove(_rejection_path(root, file))

    @classmethod
    def of(cls, examples_uri: str) -> Self:
        return cls.read(os.path.join(examples_uri, _FILE_NAME))

    def save(self, examples_uri: str) -> None:
        self.write(os.path.join(examples_uri, _FILE_NAME))

    @property
    def newest(self) -> Day:
        return self.days[-1]

    @property
    def newest_rows(self) -> int:
        return self.rows["train"] + self.rows["eval"]

    def evaluation_rows(self, label: str | None) -> int:
        return self.evaluated.get(label or "", self.rows["eval"])

    @property
    def files(self) -> list[File]:
        return [file for day in self.days for file in day.files]

    def days_since(self, earlier: Self | None) -> int:
        """Returns the days from an earlier source's newest to this one's."""
        spans = [str(source.newest.span) for source in (self, earlier) if source]
        if len(spans) == 2 and all(len(span) == 8 for span in spans):
            with contextlib.suppress(ValueError):
                now, then = map(datetime.date.fromisoformat, spans)
                return (now - then).days
        return 1 + len(self.left_out)  # Without dates, each refusal stands for a missed day.

    @property
    def fingerprint(self) -> str:
        return files.digest(*(file.digest for file in self.files))

    def files_since(self, known: Self | None) -> set[File]:
        """Returns the files that an earlier source lacks. A renamed file is the same file."""
        paths = {file.path for file in self.files}
        # The key of a file whose name is gone matches any name.
        old = {
            (day.span, file.digest, file.path if file.path in paths else None)
            for day in (known.days if known else ())
            for file in day.files
        }
        return {
            file
            for day in self.days
            for file in day.files
            if old.isdisjoint((day.span, file.digest, path) for path in (file.path, None))
        }

    def new_files(self, known: Self | None) -> set[File]:
        """As `files_since`, without the days that have given a pushed model already."""
        passed = (file for day in self.days if day.verdict() == "passed" for file in day.files)
        return self.files_since(known).difference(passed)

    def accept(self) -> None:
        """Records that these files gave a model that passed."""
        self.newest.record("passed")
        for file in self.files:
            files.remove(_rejection_path(self._root, file))

    def blame(self, verdict: Verdict, known: Self | None) -> None:
        """Records a verdict on all that has arrived since the model of `known`."""
        arrived = self.files_since(known) if known else set()
        if verdict == "refused":  # The newest day gets another chance if the rest of it arrives.
            arrived &= self.new_files(known) - set(self.newest.files)
        for file in arrived:
            self.reject(file, verdict)
        self.newest.record(verdict)

    def reject(self, file: File, verdict: Verdict, original: File | None = None) -> None:
        """Leaves a file out of later runs, until its name or its content changes."""
        rejection = _Rejection(verdict=verdict, original=original.path if original else None)
        rejection.write(_rejection_path(self._root, file))

    def describe(self) -> str:
        """Such as `days 2025-03-01 to 2025-03-04`, or the first file's name."""
        names = [day.name or os.path.basename(day.files[0].path) for day in self.days]
        if self.newest.name:
            return f"days {names[0]} to {names[-1]}" if names[1:] else f"day {names[0]}"
        others = len(self.newest.files) - 1
        return names[0] + (f" and {others} more" if others else "")

    @property
    def _root(self) -> str:
        return os.path.dirname(os.path.dirname(self.newest.verdict_path))


def can_train_and_evaluate(own: Collection[File]) -> bool:
    return any(file.held_out < 1 for file in own) and any(file.held_out > 0 for file in own)


def _window(config: Config) -> dict[str, list[File]]:
    """Returns the files of each day in the window, oldest day first."""
    log, series = ClickLog(config), config.pipeline.days
    parts = log.parts("train")
    if config.data.validation:
        return {"": _describe(parts, 0) + _describe(log.parts("validation"), 1)}
    days = (
        list(_by_day(parts, series.pattern).items())[-series.window :] if series else [("", parts)]
    )
    return {name: _describe(own, config.data.validation_share) for name, own in days}


def _rejection(root: str, file: File) -> Verdict | None:
    if not files.exists(path := _rejection_path(root, file)):
        return None
    found = _Rejection.read(path)
    return None if found.original and not files.exists(found.original) else found.verdict


def _rejection_path(root: str, file: File) -> str:
    return os.path.join(root, "files", files.digest(file.path, file.digest, file.held_out == 1))


def _span(day: str) -> int:
    return int(re.sub(r"\D", "", day) or 0)


def _by_day(parts: list[Part], pattern: re.Pattern[str]) -> dict[str, list[Part]]:
    """Each day's files, oldest day first."""
    names: dict[int, str] = {}
    groups: dict[int, list[Part]] = {}
    for part in parts:
        match = pattern.search(part.key or os.path.basename(part.path))
        if not match or not re.search(r"\d", match[0]):
            raise InputError(
                f"{part.path} has no day in its name. Move it, narrow `data.train`, or change "
                f"`pipeline.days.pattern`, which is {pattern.pattern}"
            )
        names.setdefault(_span(match[0]), match[0])
        groups.setdefault(_span(match[0]), []).append(part)
    return {names[span]: groups[span] for span in sorted(groups)}


def _describe(parts: list[Part], held_out: float) -> list[File]:
    return [File.at(part.path, key=part.key, held_out=held_out) for part in parts]

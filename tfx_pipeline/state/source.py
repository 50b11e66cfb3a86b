"""Which files a run reads: the window of days, and whether a model has trained on them."""

import os
import re
from collections.abc import Iterable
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
    """One input file. `held_out` is its fraction of evaluation rows, and `key` chooses them."""

    key: str
    held_out: float

    def may_leak_into(self, model_file: Self) -> bool:
        """Whether this file's evaluation rows may be among those trained on in the other."""
        if self.path != model_file.path and self.digest != model_file.digest:
            return False
        if (self.key, self.held_out) != (model_file.key, model_file.held_out):
            return True
        # Rows are held out by position, so a file that has only grown keeps its split.
        same = self.digest == model_file.digest
        return not (same or files.file_digest(self.path, model_file.size) == model_file.digest)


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
        left_out: days of the window that are not trained on, each with the reason.
        rows: how many rows each split got.
    """

    days: list[Day]
    left_out: dict[str, str] = pydantic.Field(default_factory=dict)
    rows: dict[str, int] = pydantic.Field(default_factory=dict)

    @classmethod
    def find(cls, config: Config, root: str) -> Self:
        """Looks at the files as they are now. The verdicts on days are kept under `root`."""
        log, share = ClickLog(config), config.data.validation_share
        parts, series = log.parts("train"), config.pipeline.days
        if config.data.validation:
            own = _describe(parts, 0) + _describe(log.parts("validation"), 1)
            return cls(days=[Day.of("", own, root)])
        groups = list(_by_day(parts, series.pattern).items())[-series.window :] if series else []
        days = [Day.of(name, _describe(own, share), root) for name, own in groups or [("", parts)]]
        verdicts = {day.name: day.verdict() for day in days[:-1]}
        left_out = {name: text for name, text in verdicts.items() if text and text != "passed"}
        return cls(days=[day for day in days if day.name not in left_out], left_out=left_out)

    @classmethod
    def of(cls, examples_uri: str) -> Self:
        return cls.read(os.path.join(examples_uri, _FILE_NAME))

    def save(self, examples_uri: str) -> None:
        self.write(os.path.join(examples_uri, _FILE_NAME))

    @property
    def newest(self) -> Day:
        return self.days[-1]

    @property
    def fingerprint(self) -> str:
        return files.digest(*(file.digest for day in self.days for file in day.files))

    @property
    def trained_files(self) -> list[File]:
        return [file for day in self.days for file in day.files if file.held_out < 1]

    def find_leak(self, trained_files: Iterable[File]) -> tuple[File, File] | None:
        """A file of evaluation rows, and a file in which a model may have trained on them."""
        evaluated: dict[str, list[File]] = {}
        for file in self.newest.files:
            for name in (file.path, file.digest) if file.held_out else ():
                evaluated.setdefault(name, []).append(file)
        for trained in trained_files:
            for file in evaluated.get(trained.path, []) + evaluated.get(trained.digest, []):
                if file.may_leak_into(trained):
                    return file, trained
        return None

    def describe(self) -> str:
        """Such as `days 2025-03-01 to 2025-03-04`, or the first file's name."""
        names = [day.name or os.path.basename(day.files[0].path) for day in self.days]
        if self.newest.name:
            return f"days {names[0]} to {names[-1]}" if names[1:] else f"day {names[0]}"
        others = len(self.newest.files) - 1
        return names[0] + (f" and {others} more" if others else "")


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

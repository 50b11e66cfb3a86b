"""The owner of a TF Serving model folder."""

import contextlib
import os
import re
import shutil
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from fwfm_keras.errors import FwfmError, InputError
from fwfm_keras.store import checksums, files, lock
from fwfm_keras.store.files import Location
from fwfm_keras.store.lineage import PIPELINE_FILE, Lineage

# Each is written last, so a version or a training state that has its file is complete.
SAVED_MODEL, TRAINING_RECORD = "saved_model.pb", "training.json"

# TF Serving ignores these names, because they are not numbers.
_DRAFT, _UPLOAD = ".draft-", ".upload-"
_ABANDONED_SECONDS = 6 * 3600


class ModelStore:
    """Owns a model folder: its versions, lock, training state, reports and retention.

    The methods return a `Path` if the folder was given as a path, and a string if it is a URL.

    Args:
        location: the folder, as a path or a URL. It need not exist.
        keep_versions: how many versions remain after a new one is added. None keeps them all.

    Example:
        >>> store = fk.store.ModelStore("saved_models/ads")
        >>> with store.draft() as draft:
        ...     _ = (draft / "saved_model.pb").write_bytes(b"a model")
        ...     print(store.add(draft))
        saved_models/ads/1
        >>> list(store.versions())
        [1]
    """

    def __init__(self, location: Location, keep_versions: int | None = None) -> None:
        if keep_versions is not None and keep_versions < 1:
            raise InputError(f"`keep_versions` must be at least 1, not {keep_versions}.")
        self.location, self.keep_versions = os.fspath(location), keep_versions
        self._local = files.local_path(location)

    def versions(self) -> dict[int, Path | str]:
        """Returns the complete versions by number. The first is the newest, which is served."""
        return dict(self._complete(SAVED_MODEL))

    def newest(self) -> Path | str | None:
        """Returns the version that TF Serving serves by default, or None if there is none."""
        return next((version for _, version in self._complete(SAVED_MODEL)), None)

    def lineage(self, number: int) -> Lineage | None:
        """Returns the record of how a version was made, or None if it has none."""
        return Lineage.of(self._at(str(number)))

    def is_guarded(self) -> bool:
        """Returns whether the pipeline made any of the versions, and so decides what is served."""
        return any(self._complete(PIPELINE_FILE))

    def report(self, version: Location) -> Path | str:
        """Returns the location of a version's HTML report, which need not exist."""
        return self._at("reports", f"{files.name(version)}.html")

    def training_state(self) -> Path | str | None:
        """Returns the folder that the next warm start reads, or None if there is none."""
        return next((state for _, state in self._complete(TRAINING_RECORD, "training")), None)

    def save_training_state(self, version: Location, save: Callable[[Location], None]) -> None:
        """Calls `save` with the folder for a version's training state, and deletes older states."""
        with self.locked():
            save(self._at("training", files.name(version)))
            for _, state in list(self._complete(TRAINING_RECORD, "training"))[1:]:
                _delete(state, first=TRAINING_RECORD)

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Holds the folder's lock for a block. It is not re-entrant, and `add` takes it too."""
        return lock.locked(self.location)

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """Gives an empty local folder in which to write a version. It is gone after the block."""
        try:
            for old in self._local.glob(f"{_DRAFT}*") if self._local else ():
                with contextlib.suppress(OSError):  # Its writer has just finished.
                    if time.time() - old.stat().st_mtime > _ABANDONED_SECONDS:
                        shutil.rmtree(old)
            with draft_in(self._local) if self._local else tempfile.TemporaryDirectory() as draft:
                yield Path(draft)
        except OSError as error:
            raise FwfmError(f"Cannot write a model to {self.location}: {error}") from error

    def add(self, draft: Path) -> Path | str:
        """Makes a finished draft the next version, and returns its location."""
        if not (draft / checksums.FILE).exists():
            checksums.write(draft)
        if self._local:
            files.flush(*draft.rglob("*"), draft)
        with self.locked():
            version = self._rename(draft, self._local) if self._local else self._upload(draft)
            try:
                self._tidy()
            except OSError as error:  # The version is served by now, so this is no failure.
                warnings.warn(f"Added {version}, but old files remain: {error}", stacklevel=2)
        return version

    def publish(self, source: Location, amend: Callable[[Path], None] | None = None) -> Path | str:
        """Copies a SavedModel in as the next version, if its checksums hold.

        `amend` is called with the verified copy, and may change its records.
        """
        if not files.exists(os.path.join(source, SAVED_MODEL)):
            raise InputError(f"{source} is not a SavedModel: it has no {SAVED_MODEL}.")
        with self.draft() as draft:
            files.copy(source, draft)
            checksums.verify(draft, origin=source)
            if amend:
                amend(draft)
                checksums.write(draft)
            return self.add(draft)

    def _at(self, *names: str) -> Path | str:
        return as_given(os.path.join(self.location, *names))

    def _numbered(self, *folder: str, prefix: str = "") -> dict[int, Path | str]:
        """Returns the entries whose name is the prefix and a number, the highest first."""
        names = map(files.name, files.children(self._at(*folder)))
        found = filter(None, (re.fullmatch(f"{re.escape(prefix)}([0-9]+)", name) for name in names))
        ordered = sorted(found, key=lambda match: -int(match[1]))
        return {int(match[1]): self._at(*folder, match[0]) for match in ordered}

    def _complete(self, last_file: str, *folder: str) -> Iterator[tuple[int, Path | str]]:
        for number, location in self._numbered(*folder).items():
            if files.exists(os.path.join(location, last_file)):
                yield number, location

    def _rename(self, draft: Path, folder: Path) -> Path | str:
        while True:
            name = str(1 + max(self._numbered(), default=0))
            try:
                draft.rename(folder / name)
                break
            except OSError:
                # A writer that does not share our lock, on another machine, may have taken it.
                if not (folder / name).exists():
                    raise
        files.flush(folder)
        return self._at(name)

    def _upload(self, draft: Path) -> Path | str:
        """Writes a version in place, because an object store cannot rename a folder atomically.

        A marker says that the number is ours, so that the next writer may delete what a killed one
        left. It also stops the number from being used again: a server may have given up on it.
        """
        markers = self._numbered(prefix=_UPLOAD)
        number = 1 + max([0, *self._numbered(), *markers])
        for earlier in markers:
            if not files.exists(self._at(str(earlier), SAVED_MODEL)):
                files.remove(self._at(str(earlier)))
        version = self._at(str(number))
        files.write_bytes(self._at(f"{_UPLOAD}{number}"), b"")
        try:
            files.copy(draft, version, last=SAVED_MODEL)
        except BaseException:
            with contextlib.suppress(OSError):  # Then the next writer deletes it.
                _delete(version, first=SAVED_MODEL)
            raise
        return version

    def _tidy(self) -> None:
        for marker in self._numbered(prefix=_UPLOAD).values():
            files.remove(marker)
        if self.keep_versions:
            oldest_kept = list(self.versions())[: self.keep_versions][-1]
            for number, version in self._numbered().items():
                if number < oldest_kept:
                    files.remove(self.report(version))
                    _delete(version, first=SAVED_MODEL)


def as_given(location: Location) -> Path | str:
    """Returns a URL as a string, and anything else as a `Path`."""
    return os.fspath(location) if files.is_url(location) else Path(location)


def find_version(location: Location) -> Path | str:
    """Returns the newest version in a model folder, or the location itself if it is a version."""
    if files.exists(os.path.join(location, SAVED_MODEL)):
        return as_given(location)
    if not (version := ModelStore(location).newest()):
        raise InputError(f"{location} holds no exported model. `fwfm train` writes one.")
    return version


def folder_of(version: Location) -> str:
    """Returns the model folder that holds a version."""
    if files.is_url(version):
        return os.path.dirname(os.fspath(version).rstrip("/"))
    return str(Path(version).resolve().parent)


@contextlib.contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """Gives a new hidden folder inside `folder`. After a failure, neither is left behind."""
    draft, existed = folder / f"{_DRAFT}{uuid.uuid4().hex}", folder.exists()
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if not existed:
            with contextlib.suppress(OSError):  # It holds a version or another draft by now.
                folder.rmdir()


def _delete(folder: Location, first: str) -> None:
    """Deletes the file that marks a folder as complete, and then the rest."""
    if (path := files.local_path(folder)) and path.is_symlink():
        path.unlink()  # What it points to is not ours.
    else:
        files.remove(os.path.join(folder, first))
        files.remove(folder)

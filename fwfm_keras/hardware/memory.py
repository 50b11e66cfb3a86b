"""Refuses a table that cannot fit, before the system kills the process for it."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

import psutil

from fwfm_keras.errors import InputError

# Making or loading a table takes the table and its source.
_copies = ContextVar("copies", default=2)

_ROOT = Path("/")
# For version 2 and version 1 of control groups: the controller's name, the files of the limit and
# of the memory in use, and the prefix of the statistics that count subgroups too.
_CGROUPS = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


@contextlib.contextmanager
def for_training() -> Iterator[None]:
    """A block in which a new table must fit in memory six times.

    Training holds the table, its moving average, its best values and three temporary copies.
    """
    token = _copies.set(6)
    try:
        yield
    finally:
        _copies.reset(token)


def check_table_fits(rows: int, width: int) -> None:
    size, free = rows * width * 4 / 2**30, available_bytes() / 2**30
    if (needed := size * _copies.get()) > free:
        raise InputError(
            f"An embedding table of {rows:,} rows by {width:,} takes {size:,.1f} GiB, and about "
            f"{needed:,.1f} GiB with the copies that training needs, but {free:,.1f} GiB are free. "
            "Lower `embedding_dim`, raise the fields' `min_count`, give them a `max_size` or fewer "
            "hash buckets, or use FwFM in place of FFM, whose rows grow with the number of fields."
        )


def available_bytes() -> int:
    """The machine's free memory, or less if a container or another control group limits it."""
    return min([psutil.virtual_memory().available, *_room_in_cgroups()])


def _room_in_cgroups() -> Iterator[int]:
    membership = _ROOT / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, own = line.split(":", 2)
        if controller not in _CGROUPS:
            continue
        limit_file, usage_file, prefix = _CGROUPS[controller]
        # Each enclosing group has a limit of its own. A container may see only the outermost.
        group = Path(own.lstrip("/"))
        for folder in (_ROOT / "sys/fs/cgroup" / controller / g for g in (group, *group.parents)):
            with contextlib.suppress(OSError, ValueError):  # no such group, or the limit "max"
                limit, used = (
                    int((folder / name).read_text()) for name in (limit_file, usage_file)
                )
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                # Cached files count as used, but the system drops them when it needs room.
                cached = (
                    statistics.get(f"{prefix}{kind}_file", 0) for kind in ("active", "inactive")
                )
                yield max(0, limit - used + sum(map(int, cached)))

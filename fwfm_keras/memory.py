"""Refuses a table that cannot fit, before the system kills the process for it."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import psutil

from fwfm_keras.errors import InputError

# Making or loading a table takes the table and its source.
_copies = ContextVar("copies", default=2)


@contextlib.contextmanager
def for_the_recipe() -> Iterator[None]:
    """Tables made here need room for their average, their best values and three working copies."""
    token = _copies.set(6)
    try:
        yield
    finally:
        _copies.reset(token)


def check_table_fits(rows: int, width: int) -> None:
    size, free = rows * width * 4 / 2**30, psutil.virtual_memory().available / 2**30
    if (needed := size * _copies.get()) > free:
        raise InputError(
            f"A table of {rows:,} rows by {width:,} takes {size:,.1f} GiB, and about "
            f"{needed:,.1f} GiB with its working copies, but {free:,.1f} GiB are free. "
            "Lower `embedding_dim`, raise the fields' `min_count`, give them a `max_size` or fewer "
            "hash buckets, or use FwFM in place of FFM, whose rows grow with the number of fields."
        )

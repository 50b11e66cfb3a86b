"""Refuses a table that cannot fit, before the system kills the process for it."""

import psutil

from fwfm_keras.errors import InputError

# Training holds the table, its running average, its best values, and three more while it averages.
COPIES = 6


def check_table_fits(rows: int, width: int) -> None:
    size, free = rows * width * 4, psutil.virtual_memory().available
    if size * COPIES > free:
        raise InputError(
            f"A table of {rows:,} rows by {width:,} takes {size / 2**30:,.1f} GiB, and about "
            f"{size * COPIES / 2**30:,.1f} GiB to train, but {free / 2**30:,.1f} GiB are free. "
            "Lower `embedding_dim`, raise the fields' `min_count`, give them a `max_size` or fewer "
            "hash buckets, or use FwFM in place of FFM, whose rows grow with the number of fields."
        )

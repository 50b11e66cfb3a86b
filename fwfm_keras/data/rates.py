"""Tells a log of rates from a log of weighted clicks, which have the same configuration."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from typing import Any, TypeVar

import pyarrow as pa

from fwfm_keras.data.batches import to_batches
from fwfm_keras.data.click_log import ClickLog
from fwfm_keras.data.columns import BadCell, Columns
from fwfm_keras.data.files import find_files
from fwfm_keras.data.numbers import find_decimal_mark, to_numbers
from fwfm_keras.data.reader import read_file
from fwfm_keras.errors import InputError

_BATCHES_READ = 16

Settings = TypeVar("Settings", bound=Any)


def find_rates(config: Settings, source: Any = None) -> Settings:
    """Sets `data.rates` if the log has a weight, and a label between 0 and 1 in its first rows.

    The weights then count as trials in vocabularies, in validation and in intervals. Without that
    key they are sample weights, which give the same loss. Every command calls this first.

    Args:
        config: a configuration. It is returned as it is if its log has no rates.
        source: a path or a table to look at, in place of `data.train`.

    Example:
        >>> with open("totals.csv", "w") as file:
        ...     print("ad,ctr,shown", "a7,0.25,8", sep="\\n", file=file)
        >>> data = {"train": "totals.csv", "label": "ctr", "weight": "shown"}
        >>> fields = {"ad": fk.Categorical()}
        >>> config = fk.config.parse({"name": "ads", "data": data, "fields": fields})
        >>> fk.data.find_rates(config).data.counts_rows
        True
    """
    if not config.may_have_rates:
        return config
    data = config.data
    # Whatever is wrong with the files, the run that reads them will say it in its own place.
    with contextlib.suppress(InputError, BadCell):
        for batch in itertools.islice(_label_cells(config, source), _BATCHES_READ):
            cells = [column.unique() for column in batch.columns]
            decimal = data.decimal or find_decimal_mark(cells)
            labels = (to_numbers(own, decimal).to_numpy() for own in cells)
            if any(((own > 0) & (own < 1)).any() for own in labels):
                return config.model_copy(update={"data": data.model_copy(update={"rates": True})})
    return config


def _label_cells(config: Any, source: Any) -> Iterator[pa.RecordBatch]:
    columns: Columns = dict.fromkeys(config.data.labels, "token")
    if source is None:
        paths = [part.path for part in ClickLog(config).parts("train")]
    elif isinstance(source, str | os.PathLike):
        paths = find_files(source)
    else:
        return iter(to_batches(source, columns))
    return (batch for path in paths for batch, _ in read_file(path, columns, config.data))

"""Tells a log of rates from a log of weighted clicks, which have the same configuration."""

import contextlib
import itertools
from typing import Any, TypeVar

from fwfm_keras.data.click_log import ClickLog
from fwfm_keras.data.columns import BadCell
from fwfm_keras.data.numbers import find_decimal_mark, to_numbers
from fwfm_keras.data.reader import read_file
from fwfm_keras.errors import InputError

_BATCHES_READ = 16

Settings = TypeVar("Settings", bound=Any)


def find_rates(config: Settings) -> Settings:
    """Sets `data.rates` if the log has a weight, and a label between 0 and 1 in its first rows.

    The weights then count as trials in vocabularies, in validation and in intervals. Without that
    key they are sample weights, which give the same loss. Every command calls this first.

    Args:
        config: a configuration. It is returned as it is if its log has no rates.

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
        columns: Any = dict.fromkeys(data.labels, "token")
        paths = (part.path for part in ClickLog(config).parts("train"))
        batches = (batch for path in paths for batch, _ in read_file(path, columns, data))
        for batch in itertools.islice(batches, _BATCHES_READ):
            cells = [column.unique() for column in batch.columns]
            decimal = data.decimal or find_decimal_mark(cells)
            labels = (to_numbers(own, decimal).to_numpy() for own in cells)
            if any(((own > 0) & (own < 1)).any() for own in labels):
                return config.model_copy(update={"data": data.model_copy(update={"rates": True})})
    return config

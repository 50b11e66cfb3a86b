"""A shortcut for long columns of times, whose texts are slow to read and seldom repeat."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Each spelling of a time stops short of the next second, which float64 could round it up to.
LAST_SECOND = 59.999999
# Only valid times of this century, so that neither a bad cell nor a placeholder is changed.
_WITH_SECONDS = (
    r"^(?P<minute>20\d\d-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])[T ](?:[01]\d|2[0-3]):[0-5]\d)"
    r":(?P<second>[0-5]\d(?:\.\d{1,9})?)"
    r"(?P<zone> ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)|)$"
)
# The seconds since 1970 from 2001 on, or the same in milli-, micro- or nanoseconds.
_EPOCH = r"^[1-9]\d{9}(?:\d{3}){0,3}$"


def split_seconds(tokens: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Takes the seconds out of ISO 8601 times, so that each minute needs to be read only once.

    Returns:
        The tokens without their seconds, and the seconds. Any other token stays, and has 0.
    """
    minute, second, zone = pc.extract_regex(tokens, _WITH_SECONDS).flatten()
    minutes = pc.binary_join_element_wise(minute, zone, pa.scalar("", tokens.type))
    seconds = second.cast(pa.float64()).fill_null(0).to_numpy()
    return pc.coalesce(minutes, tokens), np.minimum(seconds, LAST_SECOND)


def split_epochs(tokens: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """As `split_seconds`, for counts since 1970. They are cut to whole hundreds of seconds."""
    epochs = pc.if_else(pc.match_substring_regex(tokens, _EPOCH), tokens, None)
    hundreds = pc.binary_replace_slice(epochs, start=8, stop=19, replacement="00")
    microseconds = pc.ascii_rpad(pc.utf8_slice_codeunits(epochs, 8, 16), 8, "0").cast(pa.int64())
    return pc.coalesce(hundreds, tokens), microseconds.fill_null(0).to_numpy() / 1e6

"""Columns of many types and spellings. `encoder-0.2.0.json` holds what that release made of them.

It wrote the file by running this module, so these columns and fields never change.
"""

import json
import tempfile
import uuid
import warnings
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa

import fwfm_keras as fk

FILE = Path(__file__).with_name("encoder-0.2.0.json")
TIMES = pa.array(pd.date_range("2024-03-09 20:00", periods=6, freq="7h", tz="America/New_York"))
DURATIONS = pa.array([0, 1500, 90_000, 90_000, 86_400_000, None], pa.duration("ms"))
TOKENS = {
    "boolean": [True, False, None, True, True, False],
    "words": ["true", "True", "TRUE", "f", "\\N", "NA"],
    "decimal": pa.array(map(Decimal, ["0", "2.5", "7", "1e-7", "2.5", "0"]), pa.decimal128(38, 18)),
    "number": ["2.50", "2.5", "1e+05", "100000", "7.0", "7.00"],
    "uuid": [case(str(uuid.UUID(int=10**n))) for n in (7, 8, 9) for case in (str, str.upper)],
    "duration": DURATIONS,
    "clock": pa.array([0, 1500, 90_000, 90_000, 3_600_000, None], pa.time32("ms")),
    "instant": TIMES,
}
COLUMNS = {
    **{name: (fk.Categorical(1), cells) for name, cells in TOKENS.items()},
    **{f"hashed {name}": (fk.Hashed(1000), cells) for name, cells in TOKENS.items()},
    "zoned": (fk.Timestamp(), TIMES),
    "zoned text": (fk.Timestamp(), [str(time) for time in TIMES.to_pylist()]),
    "seconds": (fk.Bucketized(), DURATIONS),
    "scaled seconds": (fk.Numeric(), DURATIONS),
    "long": (fk.MultiCategorical(2, min_count=1), ["a|b|c|d", "d|c|b|a", "c", "", "a|d", "b"]),
    "brackets": (fk.MultiCategorical(min_count=1), ["['a', 'b']", "{a}", "[]", "a", "[a|b]", ""]),
    "waits": (
        fk.MultiCategorical(min_count=1),
        pa.array([[1, 2], None] * 3, pa.list_(DURATIONS.type)),
    ),
}
FIELDS = {name: field for name, (field, _) in COLUMNS.items()}
ROWS = pa.table({name: cells for name, (_, cells) in COLUMNS.items()})

if __name__ == "__main__":
    encoder = fk.FieldEncoder(FIELDS)
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        encoder.adapt(ROWS[:5])  # The last row has values that are out-of-vocabulary.
        encoder.save(saved := Path(folder, "encoder.json"))
        inputs = {name: array.tolist() for name, array in encoder.encode(ROWS).items()}
        FILE.write_text(json.dumps(json.loads(saved.read_text()) | {"expected": inputs}) + "\n")

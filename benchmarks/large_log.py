"""A generated click log of any size, with a long tail of ids and a known click probability.

`fk.data.generate_clicks` has a few thousand ids and no time, and it holds all its rows in memory.
"""

import functools
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

LABEL = "click"
_TRAINING_DAYS, _TEST_DAYS = 30, 3
_FIRST_SECOND, _DAY = 1_704_067_200, 86_400
_PIECE_ROWS, _RANK, _TRAIT_BITS = 250_000, 4, 16
_BIAS = -2.7

# Each field's main effect and each pair's interaction, as a standard deviation of the logit.
_EFFECTS = {
    "user": 0.45,
    "country": 0.15,
    "device": 0.15,
    "browser": 0.05,
    "ad": 0.35,
    "campaign": 0.3,
    "advertiser": 0.25,
    "site": 0.4,
    "topic": 0.2,
    "slot": 0.25,
}
_PAIRS = {
    ("user", "advertiser"): 0.4,
    ("site", "campaign"): 0.35,
    ("topic", "advertiser"): 0.35,
    ("ad", "device"): 0.2,
    ("country", "topic"): 0.2,
    ("slot", "device"): 0.15,
}


def write(folder: Path, rows: int, seed: int = 0, suffix: str = "parquet") -> None:
    """Writes 30 days as `train`, and the next 3 as `test`, in files that end in `suffix`.

    `truth.parquet` has each test row's label and true click probability.
    """
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    training = _pieces(rows, 0, _TRAINING_DAYS, random)
    _write(folder / f"train.{suffix}", (piece.drop_columns("probability") for piece in training))
    test = list(_pieces(rows * _TEST_DAYS // _TRAINING_DAYS, _TRAINING_DAYS, _TEST_DAYS, random))
    _write(folder / f"test.{suffix}", (piece.drop_columns("probability") for piece in test))
    _write(folder / "truth.parquet", (piece.select([LABEL, "probability"]) for piece in test))


def _write(path: Path, pieces: Iterator[pa.Table]) -> None:
    first = next(pieces)
    if path.suffix == ".csv":
        unquoted = pyarrow.csv.WriteOptions(quoting_style="none")
        writer = pyarrow.csv.CSVWriter(path, first.schema, write_options=unquoted)
    else:
        writer = pyarrow.parquet.ParquetWriter(path, first.schema)
    with writer:
        writer.write_table(first)
        for piece in pieces:
            writer.write_table(piece)


def _pieces(
    rows: int, first_day: int, days: int, random: np.random.Generator
) -> Iterator[pa.Table]:
    for start in range(0, rows, _PIECE_ROWS):
        positions = np.arange(start, min(start + _PIECE_ROWS, rows))
        yield _draw(first_day + days * positions / rows, random)


def _draw(day: np.ndarray, random: np.random.Generator) -> pa.Table:
    """Draws one row for each time in `day`, with its label and its `probability`."""
    ids = _draw_ids(day, random)
    numbers = {
        "age": 18 + _hash("age", ids["user"]) % 60,
        "price": np.exp(2 + _traits("price", ids["ad"])[:, 0], dtype="float64").round(2),
        "visits": np.exp(random.normal(1, 1.2, len(day))).astype(np.int64),
    }
    probability = 1 / (1 + np.exp(-_logit(ids, numbers, day)))
    tokens = {
        name: pc.binary_join_element_wise(name[0], pa.array(values).cast(pa.string()), "")
        for name, values in ids.items()
    }
    columns = {
        LABEL: (random.random(len(day)) < probability).astype(np.int8),
        "time": (_FIRST_SECOND + day * _DAY).astype(np.int64),
        **tokens,
        **numbers,
        "age": pa.array(numbers["age"], mask=_hash("no age", ids["user"]) % 10 == 0),
        "probability": probability,
    }
    return pa.table(columns)


def _draw_ids(day: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    def zipf(size: int, head: int) -> np.ndarray:
        """Rank k is as frequent as 1 / (k + head)."""
        return (head * (1 + size / head) ** random.random(len(day)) - head).astype(np.int64)

    def renewed(name: str, size: int, head: int, lifetime: float) -> np.ndarray:
        """A new id takes over each rank once in `lifetime` days."""
        ranks = zipf(size, head)
        phase = _hash(f"{name} phase", ranks) / 2**32
        return ranks + size * (day / lifetime + phase).astype(np.int64)

    user = renewed("user", 30_000_000, head=300, lifetime=90)
    ad = renewed("ad", 2_000_000, head=30, lifetime=20)
    site = zipf(1_000_000, head=5)
    campaign = _owner("campaign", ad, 20_000)
    return {
        "user": user,
        "country": _owner("country", user, 60),
        "device": _owner("device", user, 5),
        "browser": zipf(20, head=1),
        "ad": ad,
        "campaign": campaign,
        "advertiser": _owner("advertiser", campaign, 1500),
        "site": site,
        "topic": _owner("topic", site, 40),
        "slot": zipf(8, head=2),
    }


def _logit(
    ids: dict[str, np.ndarray], numbers: dict[str, np.ndarray], day: np.ndarray
) -> np.ndarray:
    traits = {name: _traits(name, values) for name, values in ids.items()}
    logit = np.full(len(day), _BIAS)
    for name, strength in _EFFECTS.items():
        logit += strength * traits[name][:, 0]
    for (left, right), strength in _PAIRS.items():
        products = np.einsum("ij,ij->i", traits[left][:, 1:], traits[right][:, 1:])
        logit += strength * products / _RANK**0.5

    age = (numbers["age"] - 45) / 15
    logit += 0.3 * np.exp(-(age**2)) + 0.15 * age * traits["topic"][:, 1]
    logit += 0.3 * np.tanh(np.log1p(numbers["visits"]) - 1.5) - 0.15 * np.log1p(numbers["price"])

    # A daily cycle, a slow fall of the click-through rate, and campaigns that rise or fall.
    month = day / _TRAINING_DAYS
    trend = _traits("campaign trend", ids["campaign"])[:, 0]
    return logit + 0.15 * np.sin(2 * np.pi * day) - 0.15 * month + 0.3 * trend * (month - 0.5)


def _owner(name: str, ids: np.ndarray, size: int) -> np.ndarray:
    """Gives each id a lasting value below `size`. Low values are the most frequent."""
    return ((size + 1) ** (_hash(name, ids) / 2**32) - 1).astype(np.int64)


def _traits(name: str, ids: np.ndarray) -> np.ndarray:
    """Returns each id's main effect, followed by its vector for interactions."""
    return _all_traits().take(_hash(f"{name} traits", ids) % 2**_TRAIT_BITS, axis=0)


@functools.cache
def _all_traits() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((2**_TRAIT_BITS, 1 + _RANK), np.float32)


def _hash(name: str, ids: np.ndarray) -> np.ndarray:
    """Returns 32 bits for each id, which are unrelated to those for another name."""
    bits = ids.astype(np.uint64) + np.uint64(zlib.crc32(name.encode()) << 32)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return (bits >> np.uint64(32)).astype(np.int64)

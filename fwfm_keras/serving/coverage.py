"""How well the fields cover some rows, and whether new rows fit as the validation rows did."""

import collections
import math
import reprlib
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from fwfm_keras.data import VectorColumn, reservoir, to_batches
from fwfm_keras.data.tensors import to_tensor
from fwfm_keras.fields import MISSING, UNSEEN, FieldEncoder, Fitted, Part, Timestamp
from fwfm_keras.fields.inputs import watched
from fwfm_keras.fields.joint import Hashes

SAMPLE_ROWS = 10_000

_FEWEST_ROWS, _REQUEST_ROWS = 20, 1000
# Cohen's h. It is the step from 0% to 9%, from 20% to 48%, or from 80% to 99%.
_FAR, _SIGMAS = 0.6, 3
# An export with no record is warned about only when most values are unknown.
_UNRECORDED = {"unseen": 0.5}
# A range leaves out this fraction at each end. It is far off as if `_BEYOND` were usual, since one
# segment of the rows may well have many extreme numbers.
_TAIL, _BEYOND = 0.001, 0.1
_STATES = {"unseen": "out-of-vocabulary", "blank": "blank", "cut": "cut short"}


class Coverage(pydantic.BaseModel, frozen=True):
    """Records how often each field was out-of-vocabulary, blank or cut in some rows.

    It holds no token from the rows.

    Attributes:
        rows: the number of rows that were measured.
        fields: for each field of the layout but the bias fields, the fractions `unseen`, `blank`
            and `cut`.
        ranges: for each field of numbers, its 0.1% and 99.9% quantiles.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(1)})
        >>> encoder.adapt({"site": ["a", "b"]})
        >>> fk.serving.Coverage.of(encoder, {"site": ["a", "b", "new", ""]}).fields
        {'site': {'blank': 0.25, 'unseen': 0.25, 'cut': 0.0}}
    """

    rows: int
    fields: dict[str, dict[str, float]]
    ranges: dict[str, tuple[float, float]] = {}

    @classmethod
    def of(cls, encoder: FieldEncoder, data: Any) -> Self:
        """Measures a random sample of rows that the encoder was not adapted to."""
        encoder = encoder.for_serving()
        sample = _sample(encoder, data)
        ranges = {
            field.name: np.quantile(numbers, [_TAIL, 1 - _TAIL]).tolist()
            for field in _served(encoder)
            if len(numbers := _numbers(field, sample)) >= _FEWEST_ROWS
        }
        fields = encoder.coverage(sample).drop(list(encoder.layout.bias)).to_dict("index")
        return cls(rows=len(sample), fields=fields, ranges=ranges)


def misfits(encoder: FieldEncoder, expected: Coverage | None, data: Any) -> list[str]:
    """Returns a message for each column that is far worse covered than `expected` says."""
    sample = _sample(encoder, data)
    if len(sample) < _FEWEST_ROWS:
        return []
    rates, found = encoder.coverage(sample), {}
    noise = 1 / len(sample) + (1 / max(expected.rows, 1) if expected else 0)
    names = watched(encoder.fields)
    parts = [(own, part) for own in _served(encoder) if own.name in names for part in own.parts()]
    for field, part in parts:
        for state, usual in (expected.fields[part.name] if expected else _UNRECORDED).items():
            rate = rates.loc[part.name, state]
            if field.name in found or not _is_far(rate, usual, noise):
                continue
            values = _values(encoder, field, part, state, sample)
            # Where new values are normal, a few requests of new users are no surprise.
            are_few = len(sample) <= _REQUEST_ROWS and len(values) < min(
                _FEWEST_ROWS, part.size / 2
            )
            if state == "unseen" and usual > 0.01 and are_few:
                continue
            found[field.name] = (
                f"The field {part.name!r} is {_STATES[state]} in {rate:.0%} of these rows"
                + (f", against {usual:.0%} in validation." if expected else ".")
                + _examples(field, part, state, values)
            )
    for field in _served(encoder):
        if expected and (message := _out_of_range(field, expected, sample)):
            found.setdefault(field.name, message)
    return list(found.values())


def _served(encoder: FieldEncoder) -> list[Fitted]:
    return [own for own in encoder.fitted if not own.field.is_bias]


def _out_of_range(field: Fitted, expected: Coverage, sample: pa.Table) -> str | None:
    numbers, trained = _numbers(field, sample), field.usual_range()
    if not trained or field.name not in expected.ranges or len(numbers) < _FEWEST_ROWS:
        return None
    # The latest rows, which validate, may have only a part of what training had.
    ends = [*expected.ranges[field.name], *trained]
    low, high = min(ends), max(ends)
    beyond = numbers[(numbers < low) | (numbers > high)]
    rate = len(beyond) / len(numbers)
    if not _is_far(rate, _BEYOND, 1 / len(numbers) + 1 / expected.rows):
        return None
    return (
        f"The field {field.name!r} is out of its usual range in {rate:.0%} of the rows that have "
        f"it. It has values such as {_listed(beyond[:100].tolist())}. The model expects numbers "
        f"from {low:.4g} to {high:.4g}. Check the column's unit, and that it is not swapped or "
        "filled with a default."
    )


def _numbers(field: Fitted, sample: pa.Table) -> np.ndarray:
    """Returns a field's numbers without the blanks. A field of tokens has none."""
    if field.field.column_type != "number" or not len(sample):
        return np.empty(0)
    numbers = sample[field.sources[0]].to_numpy().astype(np.float64)
    return numbers[~np.isnan(numbers)]


def _sample(encoder: FieldEncoder, data: Any) -> pa.Table:
    return reservoir(to_batches(data, encoder.serving_columns), SAMPLE_ROWS)[0]


def _is_far(rate: float, usual: float, variance: float) -> bool:
    # On the arcsine scale, the variance of any rate is one over the number of rows.
    gap = 2 * (math.asin(math.sqrt(rate)) - math.asin(math.sqrt(usual)))
    return gap > _FAR + _SIGMAS * math.sqrt(variance)


def _values(
    encoder: FieldEncoder, field: Fitted, part: Part, state: str, sample: pa.Table
) -> list[Any]:
    """Returns the distinct cells that are in the state, the most telling ones first."""
    if field.field.is_joint:
        hashes = Hashes.of_table(sample, encoder.rules.to_hash([field]))
        ids, _ = encoder.rules.encode_joint([field.for_coverage()], hashes)
        is_new = ids.numpy()[:, 0] == UNSEEN
        cells = zip(*sample.filter(is_new).select(field.sources).to_pydict().values(), strict=True)
        return [own if own[1:] else own[0] for own, _ in collections.Counter(cells).most_common()]
    if isinstance(field.column_type, VectorColumn):  # A vector can only be blank.
        return []
    distinct, counts = pc.value_counts(sample[field.sources[0]]).flatten()
    distinct = distinct.take(pc.array_sort_indices(counts, order="descending"))
    if state == "cut":
        return [max(distinct.to_pylist(), key=len)]
    ids, values = encoder.rules.encode([field.for_coverage()], to_tensor(distinct)[:, None])
    found = ids.numpy() == (MISSING if state == "blank" else UNSEEN)
    if values is not None and state == "unseen":
        found &= values.numpy() != 0  # A list's padding has the same id.
    slots = [own == part for own in field.parts() for _ in range(own.length)]
    return distinct.filter(found[:, slots].any(axis=1)).to_pylist()


def _examples(field: Fitted, part: Part, state: str, values: list[Any]) -> str:
    # A blank is not worth showing, but text that was read as one is.
    shown = [value for value in values if state != "blank" or (isinstance(value, str) and value)]
    seen = f" It has values such as {_listed(shown)}." if shown else ""
    if state == "cut":
        return f"{seen} The model takes {part.length} items."
    kind, known = field.field, field.samples()
    if isinstance(kind, Timestamp) and not np.isnan(kind.seconds(pa.array(values[:1]))).all():
        return f"{seen} The training rows had no such times."
    if kind.column_type == "number":
        return f"{seen} The model expects numbers such as {_listed(known[-3:])}."
    # A hashed field does not know the values that it was trained on.
    if known and field.names_values:
        return f"{seen} The model expects values such as {_listed(known)}."
    return seen


def _listed(values: list[Any]) -> str:
    shown = (f"{v:.4g}" if isinstance(v, float) else reprlib.repr(v) for v in values[:100])
    return ", ".join(list(dict.fromkeys(shown))[:3])

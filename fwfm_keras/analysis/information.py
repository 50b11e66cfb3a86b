"""Measures the mutual information of field pairs with the label (Pan et al. 2018, eq. 6)."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fwfm_keras.analysis.choosing import chosen
from fwfm_keras.analysis.rows import pieces, take
from fwfm_keras.analysis.scoring import numbers
from fwfm_keras.errors import InputError
from fwfm_keras.layout import RESERVED_IDS, FieldLayout

_QUANTILES = 16
_ROWS_AT_A_TIME, _SLOTS_AT_A_TIME = 2**15, 2**21
_POWER_STEPS = 20
_MAX_THREADS = 8  # Each thread holds a few whole columns in memory.
_MAX_COUNTERS = 2**19  # Sorting is quicker than counting in a table that outgrows the cache.


class MutualInformation(NamedTuple):
    """The result of `mutual_information`: two symmetric tables indexed by field name, in nats.

    The diagonal holds the mutual information of each field alone.

    Attributes:
        raw: The paper's measure. It grows with a field's number of values, even if they are noise.
        corrected: `raw` minus the same measure for shuffled labels, and at least 0.

    Example:
        >>> layout = FieldLayout({"site": 2})
        >>> raw, corrected = mutual_information(layout, np.array([[0], [1]]), [0, 1])
        >>> raw.round(2).to_dict(), corrected.to_dict()  # Two rows prove nothing.
        ({'site': {'site': 0.69}}, {'site': {'site': 0.0}})
    """

    raw: pd.DataFrame
    corrected: pd.DataFrame


def mutual_information(
    layout: FieldLayout,
    inputs: Any,
    labels: ArrayLike | Mapping[str, ArrayLike] | None = None,
    *,
    fields: Sequence[str] | None = None,
    label: str | None = None,
) -> MutualInformation:
    """Computes the mutual information of each field pair with the label, from exact counts.

    A whole list counts as one value, whatever its order. Numbers and regression labels are put
    into bins at their 16-quantiles, and so is a dense vector's first principal component. The rows
    are read once and stored in a temporary folder, so only a few columns are in memory at a time.

    Args:
        layout: The layout that the rows were encoded for.
        inputs: Encoded rows or, without `labels`, an iterable of `(inputs, labels)` batches.
        labels: A number for each row, or a dict of those for several labels. In a dict, NaN marks
            the rows that do not count for a label.
        fields: The names of the fields to measure. The default is all but the bias fields.
        label: Which of several labels to measure.

    Returns:
        The raw and the corrected table, as a `MutualInformation`.

    Example:
        >>> ids = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        >>> mutual_information(FieldLayout({"a": 2, "b": 2}), ids, [0, 1, 1, 0]).raw.round(2)
              a     b
        a  0.00  0.69
        b  0.69  0.00
    """
    names = [n for n in layout.names if n not in layout.bias] if fields is None else list(fields)
    if strays := [name for name in names if name not in layout.names]:
        raise InputError(f"The layout has no field {strays[0]!r}.")
    if labels is None and (isinstance(inputs, dict) or hasattr(inputs, "shape")):
        raise InputError("Give `labels`, or an iterable of (inputs, labels) batches.")
    batches = _of_label(inputs if labels is None else [(inputs, labels)], label)
    tables = np.zeros((2, len(names), len(names)))
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as threads,
    ):
        columns = [_Column(layout, name, Path(folder, str(n))) for n, name in enumerate(names)]
        target = _Label(_spool(layout, batches, columns))
        list(threads.map(_Column.finish, columns))
        pairs = list(itertools.combinations_with_replacement(range(len(names)), 2))
        found = threads.map(lambda pair: target.information(*(columns[n] for n in pair)), pairs)
        for (first, second), values in zip(pairs, found, strict=True):
            tables[:, first, second] = tables[:, second, first] = values
    return MutualInformation(*(pd.DataFrame(table, names, names) for table in tables))


def _of_label(batches: Iterable[Any], label: str | None) -> Iterator[tuple[Any, Any]]:
    for inputs, targets, *_ in batches:
        if not isinstance(targets, Mapping):
            yield inputs, targets
            continue
        own = np.asarray(chosen(targets, label, "The data"), np.float64).ravel()
        for piece in pieces((inputs, own), _ROWS_AT_A_TIME):
            yield take(piece, ~np.isnan(piece[1]))


class _Column:
    """One field's rows on disk. `finish` replaces each distinct value with a number from 0."""

    def __init__(self, layout: FieldLayout, name: str, path: Path) -> None:
        position = layout.names.index(name)
        self.slots = np.flatnonzero(layout.slot_fields == position)
        self.ids, self.has_values, self.path = layout.sizes[position], layout.has_values, path
        self.is_dense, self.direction = name in layout.dense, np.zeros(len(self.slots), np.float32)
        key = ("key", np.uint64 if len(self.slots) > 1 else np.uint32)
        self.record = np.dtype([key, ("value", np.float32)] if layout.has_values else [key])

    def append(self, ids: np.ndarray, values: np.ndarray | None) -> None:
        # A dense vector's first id says whether it is missing, and the others are fixed.
        ids = ids[:, self.slots[:1] if self.is_dense else self.slots].astype(np.int64)
        keys = np.where((ids >= 0) & (ids < self.ids), ids, 0)  # as the models read them
        records = np.empty(len(ids), self.record)
        if values is not None and self.is_dense:
            records["value"] = self._component(values[:, self.slots], ids[:, 0] >= RESERVED_IDS)
        elif values is not None:
            values = values[:, self.slots]
            records["value"] = values.sum(axis=1).round(5)
            if len(self.slots) > 1:  # A sum of hashes ignores the items' order.
                keys = pd.util.hash_array(keys.ravel() + 1).reshape(keys.shape) * (values != 0)
        records["key"] = keys.sum(axis=1)
        with self.path.open("ab") as file:
            file.write(records.data)

    def _component(self, vectors: np.ndarray, is_given: np.ndarray) -> np.ndarray:
        """Projects vectors on the direction in which the first that differ vary most."""
        if not self.direction.any() and is_given.any():
            centred = vectors[is_given] - vectors[is_given].mean(axis=0)
            self.direction = centred[np.abs(centred).sum(axis=1).argmax()]
            for _ in range(_POWER_STEPS):
                self.direction = centred.T @ (centred @ self.direction)
                self.direction /= np.linalg.norm(self.direction) or 1
        # A matrix product may round equal rows differently, which would put them into two bins.
        return (vectors * self.direction).sum(axis=1)

    def finish(self) -> None:
        records = np.fromfile(self.path, self.record)
        codes = _numbered(records["key"])
        if self.has_values and np.ptp(records["value"]):
            codes = _numbered(codes * 2 * _QUANTILES + _ranges(records["value"]))
        self.size = int(codes.max()) + 1
        self.dtype = np.min_scalar_type(-self.size)
        codes.astype(self.dtype).tofile(self.path)

    def codes(self) -> np.ndarray:
        return np.fromfile(self.path, self.dtype)


class _Label:
    """With `S = Σ n log n` over counts, rows times MI is `S(x, y) - S(x) - S(y) + S(all)`."""

    def __init__(self, labels: np.ndarray) -> None:
        self.real = _numbered(_ranges(labels)).astype(np.int8)
        self.shuffled = np.random.default_rng(0).permutation(self.real)
        self.classes, self.rows = int(self.real.max()) + 1, len(labels)
        self.entropy = np.log(self.rows) - _n_log_n(self.real, self.classes) / self.rows

    def information(self, first: _Column, second: _Column) -> tuple[float, float]:
        bound = first.size * second.size * self.classes
        cells = first.codes().astype(np.int32 if bound < 2**31 else np.int64)
        cells = (cells * second.size + second.codes()) * self.classes
        alone, real, by_chance = (
            _n_log_n(cells + labels, bound) / self.rows for labels in (0, self.real, self.shuffled)
        )
        return max(self.entropy + real - alone, 0), max(real - by_chance, 0)


def _spool(layout: FieldLayout, batches: Iterable[Any], columns: Sequence[_Column]) -> np.ndarray:
    """Appends every batch to the columns, and returns all the labels."""
    labels, size = [], min(_ROWS_AT_A_TIME, _SLOTS_AT_A_TIME // layout.num_slots + 1)
    for inputs, targets in batches:
        for piece, part in pieces((inputs, numbers("labels", targets)), size):
            valued = isinstance(piece, dict)
            ids, values = (piece["ids"], piece["values"]) if valued else (piece, None)
            if valued != layout.has_values or ids.shape[1:] != (layout.num_slots,):
                raise InputError("These rows were not encoded for this layout.")
            for column in columns:
                column.append(ids, values)
            labels.append(part)
    if not labels:
        raise InputError("There are no rows to measure.")
    return np.concatenate(labels)


def _numbered(keys: np.ndarray) -> np.ndarray:
    return pd.factorize(keys)[0]


def _ranges(values: np.ndarray) -> np.ndarray:
    """Returns each value's quantile bin. A value that equals a quantile gets its own bin."""
    edges = np.quantile(values, np.arange(1, _QUANTILES) / _QUANTILES)
    return np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")


def _n_log_n(keys: np.ndarray, bound: int) -> float:
    """`Σ n log n` over the counts of the distinct keys, which are all under `bound`."""
    if bound <= min(len(keys), _MAX_COUNTERS):
        counts = np.bincount(keys)
    else:
        keys = np.sort(keys)
        counts = np.diff(np.flatnonzero(keys[1:] != keys[:-1]), prepend=-1, append=len(keys) - 1)
    counts = counts[counts > 1]
    return float(np.sum(counts * np.log(counts)))

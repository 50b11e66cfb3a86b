"""The encoder, which holds the fields and what they learned from the training rows."""

import copy
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pydantic
import tensorflow as tf

from fwfm_keras.data import ColumnType, version1
from fwfm_keras.data.limits import MAX_FIELDS
from fwfm_keras.errors import FwfmError, InputError
from fwfm_keras.fields import datasets, encoding, features, roles
from fwfm_keras.fields.base import Field, Fitted
from fwfm_keras.fields.carrying import Carried
from fwfm_keras.fields.counting import Counts, count_by_field, counted_columns, split_by_field
from fwfm_keras.fields.inputs import fitted_columns, input_columns
from fwfm_keras.fields.learning import learn_fields
from fwfm_keras.fields.migration import FORMAT_VERSION
from fwfm_keras.fields.padding import paddings, with_padding
from fwfm_keras.fields.rules import Rules
from fwfm_keras.fields.saving import Learned
from fwfm_keras.fields.sharing import link
from fwfm_keras.fields.slots import check_names, digests_of, keys_of_rows, layout_of, slots_of
from fwfm_keras.fields.tally import SCHEMA
from fwfm_keras.fields.targets import label_of, statistics, with_label
from fwfm_keras.layout import FieldLayout
from fwfm_keras.store.documents import reading, write_document

_CACHED = ("layout", "rules", "_serving")
_FIELDS = pydantic.TypeAdapter(dict[pydantic.StrictStr, Field])


class FieldEncoder:
    """Turns raw columns into a model's inputs.

    In every field, id 0 stands for an out-of-vocabulary (unseen or rare) value, and id 1 for a
    blank. The methods take `data` as a DataFrame, an Arrow table, a dict of arrays, an iterable
    of those, or a `tf.data` dataset. Columns are found by name, and other columns are ignored.
    To encode tensors, call the encoder itself, as `dataset.map(encoder)` does.

    Args:
        fields: each field's declaration, in the order that the model will see them. A field has
            the name of its column, unless its declaration names the columns.

    Example:
        >>> encoder = FieldEncoder({"site": fk.Categorical()})
        >>> encoder.adapt({"site": ["a", "a", "b", "b", "b"]})
        >>> encoder.encode({"site": ["a", "b", "new", ""]}).ravel().tolist()
        [3, 2, 0, 1]
    """

    _ordered = True  # See `out_of_fold`.

    def __init__(self, fields: Mapping[str, Field]) -> None:
        if not 1 <= len(fields) <= MAX_FIELDS:
            raise InputError(f"An encoder takes 1 to {MAX_FIELDS:,} fields, not {len(fields):,}.")
        try:
            self.fields: dict[str, Field] = _FIELDS.validate_python(fields)
        except pydantic.ValidationError as error:
            name = error.errors()[0]["loc"][0]
            raise InputError(
                f"`fields` must map column names to declarations such as `Categorical()`, "
                f"but it maps {name!r} to {fields.get(name)!r}."  # type: ignore[arg-type]
            ) from None
        input_columns(self.fields)  # This refuses a combination that cannot be read.
        roles.check_bias_columns(self.fields)
        self._learned = Learned([])

    @property
    def columns(self) -> dict[str, ColumnType]:
        """How each column must be read, in the form that `fk.data.read` takes."""
        fitted = self._learned.fitted
        columns = fitted_columns(fitted) if fitted else input_columns(self.fields)
        if self._learned.cells_version == 1:
            return {name: version1.mark(kind) for name, kind in columns.items()}
        return columns

    @property
    def serving_columns(self) -> dict[str, ColumnType]:
        """The columns that serving asks for: `columns` without those that only bias fields read."""
        columns = self.columns
        return {name: columns[name] for name in roles.serving_columns(self.fields)}

    @property
    def adapt_columns(self) -> dict[str, ColumnType]:
        """The columns that `adapt` needs: the inputs, and the label of any target statistics."""
        return counted_columns(self.fields)

    @property
    def fitted(self) -> list[Fitted]:
        """The fields with their vocabularies, edges and scales."""
        return self._adapted.fitted

    @functools.cached_property
    def layout(self) -> FieldLayout:
        """The names and sizes of the encoded fields. A model is built on this layout."""
        return layout_of(self.fitted, digests_of(self.fitted))

    @property
    def slots(self) -> dict[str, np.ndarray]:
        """Each field's columns in the matrix of ids."""
        return slots_of(self.fitted)

    @functools.cached_property
    def rules(self) -> Rules:
        """`encode` for a TensorFlow graph. Call it with a `(batch,)` tensor for each column."""
        return Rules(self.fitted, self._learned.counted, self._ordered)

    def adapt(
        self,
        data: Any,
        base: "FieldEncoder | None" = None,
        *,
        weight: str | None = None,
        padding: int | None = None,
    ) -> None:
        """Learns vocabularies, bucket edges and scales in one pass. Earlier ones are forgotten.

        Args:
            data: the training rows. A dataset must end. If it has `(features, label)` pairs, then
                target statistics count that label.
            base: an earlier encoder, for a warm start. A number field that has the same declaration
                there keeps its edges and scales, so that its weights keep their meaning. A token
                that has become rare or is absent keeps an id for as long as `keep_absent` says.
                Target statistics go on from its counts, and add the rows that are new to it.
            weight: a column that says how many times each row counts. An aggregated log then gives
                the encoder that its expanded rows would. In a dataset of `(features, label,
                weight)`, the third part has the name "sample_weight".
            padding: the integer that fills up lists of ids. It becomes the `padding` of each list
                field that declares none, so `encode` and the export drop it too.
        """
        self.fields = with_padding(self.fields, padding)
        fields = with_label(self.fields) if datasets.has_labels(data) else self.fields
        carried, columns = self._carried(base), counted_columns(fields, weight)
        batches = datasets.any_batches(data, columns, (), label_of(fields), paddings(fields))
        counts = count_by_field(fields, batches, carried.skipped if carried else None, weight)
        self._learn(counts, base, carried)

    @classmethod
    def from_counts(
        cls,
        fields: Mapping[str, Field],
        counts: pa.Table | Iterable[pa.Table] | Mapping[bytes, int],
        base: "FieldEncoder | None" = None,
    ) -> Self:
        """Builds the encoder that `adapt` would give, from counts that were gathered elsewhere.

        Args:
            fields: the declarations, in the order that they were counted in.
            counts: how often each key of `count_keys` occurred, or the table that `count_table`
                or `merge_counts` gives, or an iterable of such tables. Repeated keys are added up.
            base: as for `adapt`.
        """
        encoder = cls(fields)
        if isinstance(counts, Mapping):
            counts = pa.table([list(counts), list(counts.values())], schema=SCHEMA)
        shards = [counts] if isinstance(counts, pa.Table) else counts
        encoder._learn(split_by_field(encoder.fields, shards), base, encoder._carried(base))
        return encoder

    @classmethod
    def from_fitted(cls, fitted: Sequence[Fitted], cells_version: int = FORMAT_VERSION) -> Self:
        """Builds an encoder from fields that have learned already, such as some of `fitted`.

        It does not know their training rows, so it is like the result of `for_serving`.
        """
        return cls._of(Learned([field.for_serving() for field in fitted], None, cells_version))

    def for_serving(self) -> Self:
        """Returns the encoder that an export has, which takes every row to be a new one.

        It differs only if there are target statistics. These then come from all the counted rows,
        so never train on those rows with it.
        """
        return self._serving if self._learned.counted else self

    def out_of_fold(self) -> Self:
        """Returns the encoder for counted rows that will all be trained on, as in `fk.train`.

        It differs only if there are target statistics. A counted row then sees all the other folds,
        and not only those before its own. That is more accurate, but it does far more harm
        if any of those rows are used for validation.
        """
        if not self._learned.counted:
            return self
        encoder = copy.copy(self)
        encoder._ordered = False
        return encoder

    def recounted(self, data: Any, *, weight: str | None = None) -> Self:
        """Returns an encoder of the same ids, whose target statistics come from other rows.

        Cross-validation needs one for each fold, so that held-out labels reach no statistic.
        `weight` is as for `adapt`.
        """
        if not self._learned.counted:
            return self
        other = type(self)(self.fields)
        other.adapt(data, weight=weight)
        pairs = zip(self.fitted, other.fitted, strict=True)
        fitted = [new if new.name in statistics(self.fields) else old for old, new in pairs]
        return self._of(Learned(fitted, other._learned.counted))

    def encode(self, data: Any) -> Any:
        """Encodes rows as the inputs of a model on `layout`.

        A bias field is blank if the data lacks a column that only bias fields read.

        Returns:
            An int32 matrix of shape `(rows, slots)`. If the layout has values, it is a dict of two
            such matrices instead: int32 `ids` and float32 `values`.
        """
        rows = len(data) if isinstance(data, pd.DataFrame | pa.Table) else 0
        tables = encoding.encode_tables(self.rules, self.fitted, self._batches(data))
        return encoding.join_pieces(self.layout, (arrays for _, arrays in tables), rows)

    @tf.autograph.experimental.do_not_convert
    def __call__(self, inputs: Any, *labels: Any, padding: int | None = None) -> Any:
        """Does the work of `encode` on tensors, eagerly or in a graph such as `dataset.map`'s.

        Args:
            inputs: a dict of strings, integers, floats or booleans, for a batch or for one row. A
                batch has the shape `(rows,)` or `(rows, 1)`. Lists may be ragged, sparse or padded.
            *labels: the label and the weight, if the dataset has them. They are passed on.
            padding: the integer that fills up lists in a dense tensor, if their field has none.

        Returns:
            The model's inputs, or a tuple of them and the `labels`.
        """
        columns = self.columns
        found = features.select(inputs, columns, self._optional)
        fillers = paddings(self.fields, padding)
        encoded = features.encode_features(self.rules, found, columns, (inputs, labels), fillers)
        return (encoded, *labels) if labels else encoded

    def stream(self, data: Any) -> Iterator[Any]:
        """Yields the result of `encode` in pieces, for data that does not fit in memory."""
        tables = encoding.encode_tables(self.rules, self.fitted, self._batches(data))
        return (encoding.join_pieces(self.layout, [arrays], len(own)) for own, arrays in tables)

    def coverage(self, data: Any) -> pd.DataFrame:
        """Measures how well the fields cover some rows.

        Returns:
            A DataFrame with a row for each field of the layout. Its columns hold the fraction of
            rows that are `blank`, out-of-vocabulary (`unseen`) or truncated (`cut`). A value that
            was too rare for an id is out-of-vocabulary, and so is a list with any such item.
        """
        return encoding.measure_coverage(self.rules, self.fitted, self._batches(data))

    def row_keys(self, layout: FieldLayout | None = None) -> list[tuple[str, str | int]]:
        """Names each row of an embedding table on this layout.

        Args:
            layout: the table's own layout, if it differs. A field that shares another's embeddings
                has no rows, but linear weights are on `layout.unshared()`, where it has.

        Returns:
            A pair for each row: its field's name, and what the row stands for. That is a token or
            a range as a string, or a reserved id as an integer. Equal pairs have the same meaning
            in any two encoders, so weights can be carried from one to the other.
        """
        return keys_of_rows(self.fitted, layout or self.layout)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the encoder as one JSON file, which keeps any token and holds no code."""
        write_document(path, FORMAT_VERSION, self._adapted.to_content())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads an encoder that `save` wrote."""
        with reading(path, "an encoder", FORMAT_VERSION) as document:
            return cls._of(Learned.of_document(document, path))

    def to_json(self) -> str:
        """Returns what `save` writes, as a string."""
        return self._adapted.to_json()

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Reads an encoder from the result of `to_json`."""
        return cls._of(Learned.of_json(text))

    def __getstate__(self) -> dict[str, Any]:
        # A lookup table cannot be pickled, and is rebuilt when it is next needed.
        return {key: value for key, value in vars(self).items() if key not in _CACHED}

    @functools.cached_property
    def _serving(self) -> Self:
        return self.from_fitted(self.fitted, self._learned.cells_version)

    @classmethod
    def _of(cls, learned: Learned) -> Self:
        encoder = cls({field.name: field.field for field in learned.fitted})
        encoder._become(learned)
        return encoder

    @property
    def _adapted(self) -> Learned:
        if not self._learned.fitted:
            raise FwfmError("The encoder has seen no data yet. Call `adapt` first.")
        return self._learned

    @property
    def _optional(self) -> set[str]:
        return self.columns.keys() - self.serving_columns.keys()

    def _batches(self, data: Any) -> Iterator[pa.RecordBatch]:
        return datasets.any_batches(data, self.columns, self._optional, None, paddings(self.fields))

    def _carried(self, base: "FieldEncoder | None") -> Carried | None:
        return Carried.of(base.fitted, base._learned.counted, self.fields) if base else None

    def _learn(self, counts: Counts, base: "FieldEncoder | None", carried: Carried | None) -> None:
        rows, tables, counted = carried.added_to(counts) if carried else counts
        if not rows:
            raise InputError("There are no rows to adapt the encoder to.")
        fitted = learn_fields(self.fields, tables, base.fitted if base else ())
        self._become(Learned(fitted, counted))

    def _become(self, learned: Learned) -> None:
        learned = learned._replace(fitted=link(learned.fitted))
        check_names(learned.fitted)
        self._learned = learned
        for cached in _CACHED:
            self.__dict__.pop(cached, None)

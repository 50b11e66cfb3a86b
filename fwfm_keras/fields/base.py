"""What every kind of field must provide, and the registry of the kinds."""

import abc
import functools
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pydantic
import tensorflow as tf

from fwfm_keras.data import ColumnType
from fwfm_keras.data.tensors import as_read, in_pieces, to_arrow
from fwfm_keras.errors import InputError
from fwfm_keras.fields.tally import Tally, add_up

# Every field reserves its first two ids: one for out-of-vocabulary values, one for blanks.
UNSEEN, MISSING, FIRST_ID = 0, 1, 2

# Takes tokens, and the position of each one's field in the group. Returns their ids.
Lookup = Callable[[tf.Tensor, Any], tf.Tensor]


class Encoded(NamedTuple):
    """The result of encoding a group of columns.

    Attributes:
        ids: an int32 tensor of shape `(batch, slots)`.
        values: a float32 tensor of the same shape, or None if every value is 1.
    """

    ids: tf.Tensor
    values: tf.Tensor | None = None


class Part(NamedTuple):
    """One field of the layout. Most columns become one part, and a timestamp becomes two.

    Attributes:
        name: the field's name in the layout.
        size: the number of its ids, without the two reserved ones.
        length: the number of its slots, which is above 1 for a list, for example.
        bias: whether it only adds to the logit, and interacts with nothing.
        shares: the field whose embeddings it uses, if it has none of its own.
        attends: the field on which its slots are pooled by attention.
        dense: whether its slots hold all its ids in order, unless the first is blank. Only their
            values differ from row to row, so a layer can use a matrix product for them.
    """

    name: str
    size: int
    length: int = 1
    bias: bool = False
    shares: str | None = None
    attends: str | None = None
    dense: bool = False


class Kind(abc.ABC):
    """The base class of a field's declaration, which holds settings and nothing that is learned.

    A subclass is a frozen pydantic dataclass. Its attributes are the field's settings, and the
    last of them is `kind: Literal["name"] = "name"`. The manual has a complete example under
    "Adding a field kind".

    Attributes:
        kind: the kind's name in a configuration and in a saved encoder.
        main_settings: the settings that `fwfm init` writes even when they have their default.
        is_steady: whether the column should look alike from day to day. The pipeline checks only
            such columns for drift.
        is_joint: whether the field reads a combination of columns. `Fitted.encode` then gets an
            integer key in place of each raw value, and `lookup` finds it in `Fitted.entries`.
        takes_numbers: whether a kind of tokens can also read a column that another field reads as
            numbers. It then gets float32 in place of strings.
    """

    __pydantic_config__ = pydantic.ConfigDict(extra="forbid")

    kind: str
    main_settings: ClassVar[tuple[str, ...]] = ()
    is_steady: ClassVar[bool] = True
    is_joint: ClassVar[bool] = False
    takes_numbers: ClassVar[bool] = False

    @property
    def is_bias(self) -> bool:
        """Whether the field only adds to the logit in training."""
        return False

    @property
    def shares(self) -> str | None:
        """The field whose ids and embeddings this one uses, if it has none of its own."""
        return None

    def reads(self, name: str) -> tuple[str, ...]:
        """Returns the columns that a field of this name reads. Only a joint kind has several."""
        return (name,)

    @property
    def column_type(self) -> ColumnType:
        """How the column is read: "token", "number", a `ListColumn` or a `VectorColumn`."""
        return "token"

    @property
    def group(self) -> Hashable:
        """A key for the fields that one call of `Fitted.encode` can encode together."""
        return self.kind

    @property
    def example(self) -> str | float:
        """A valid raw value that comes from nobody's data, for sample requests."""
        return 1.0 if self.column_type == "number" else "example"

    def select(self, name: str, table: pa.Table) -> pa.ChunkedArray:
        """Returns the column that `count` takes, for a field of this name."""
        return table[self.reads(name)[0]]

    def select_tensor(self, name: str, columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """Returns the column that `keys` takes, for a field of this name."""
        return as_read(columns[self.reads(name)[0]])

    def keys(self, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the keys to count in a `(batch,)` column, and the row that each came from.

        Keys are strings or integers. By default there are none, and the field learns nothing.
        """
        return tf.zeros([0], tf.string), tf.range(0)

    def weighted_keys(self, column: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the keys, and how often each counts if the rows have these weights."""
        keys, rows = self.keys(column)
        return keys, tf.gather(weights, rows)

    def distinct(self, column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
        """Returns a column's distinct values, and each row's place among them.

        For speed, a kind may let one value stand for others that have the same keys and ids.
        """
        chunks = column.dictionary_encode().chunks
        places = np.concatenate([chunk.indices.to_numpy() for chunk in chunks], dtype=np.intp)
        return chunks[-1].dictionary, places

    def count(self, column: pa.ChunkedArray) -> pa.Table:
        """Returns each distinct `key` of a column with its `count`. Override it only for speed."""
        values, places = self.distinct(column)
        counts, tally = np.bincount(places), Tally()
        for piece, cells in in_pieces(values):
            keys, rows = self.keys(cells)
            own = pa.table({"key": to_arrow(keys), "count": counts[piece].take(rows.numpy())})
            tally.add(add_up([own]))
        return tally.total()

    def estimate_size(self, distinct: int) -> int:
        """Returns about how many ids a column with this many distinct values will need."""
        return distinct


def _as_text(name: Any) -> Any:
    return str(name) if type(name) is int else name  # YAML reads a name such as 7 as a number.


Name = Annotated[str, pydantic.BeforeValidator(_as_text), pydantic.Field(min_length=1)]


@pydantic.dataclasses.dataclass(frozen=True, kw_only=True)
class ColumnKind(Kind):
    """The base class of a kind that reads one column. Its two settings are given by keyword.

    Args:
        column: the column to read. The default is the column of the field's name.
        bias: whether the field only adds to the logit in training, as an ad's position should.
            It then interacts with nothing, and an export does not ask for its column.
    """

    column: Name | None = None
    bias: bool = False

    @property
    def is_bias(self) -> bool:
        return self.bias

    def reads(self, name: str) -> tuple[str, ...]:
        return (self.column or name,)


class Fitted(pydantic.BaseModel, abc.ABC):
    """The base class of a field together with what it has learned.

    A subclass annotates `field` with its declaration's class, and this registers the kind. So a
    program must import a kind's module before it opens a configuration, an encoder or an export
    that has this kind. TF Serving does not need the module.

    The subclass adds an attribute for each thing that it learns, and the encoder's file holds
    those attributes as JSON. All learning starts from exact counts of keys, so it streams, and its
    result is the same whether Arrow or tf.Transform did the counting.

    Attributes:
        name: the field's name, which for most kinds is its column's.
        field: the declaration.
        rules_version: the encoder format whose rules give this field's ids. It is 1 for a field
            that release 0.2.0 stored. The members of a group in `encode` all have the same one.
        has_values: whether `encode` returns values beside the ids.
        names_values: whether `labels` shows a reader which values have an id. If it does not,
            reports show raw values.
        is_inherited: whether trained weights depend on what was learned, as they do on bucket
            edges. If so, `adapt(base=...)` keeps it, and a warm start requires it unchanged.
    """

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: str
    field: Any
    rules_version: Literal[1, 2] = 2

    has_values: ClassVar[bool] = False
    names_values: ClassVar[bool] = True
    is_inherited: ClassVar[bool] = False

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if name := getattr(cls.model_fields["field"].annotation, "kind", None):
            # One module may define a kind again, as a notebook does when a cell runs twice.
            if (owner := KINDS.get(name, cls).__module__) != cls.__module__:
                raise InputError(f"The field kind {name!r} is already defined in {owner}.")
            KINDS[name] = cls
            _any_kind.cache_clear()

    def model_post_init(self, context: Any) -> None:
        if self.field.is_bias and not all(part.bias for part in self.parts()):
            raise InputError(
                f"The kind {self.field.kind!r} ignores `bias`. Make its parts with `self.part`."
            )

    @property
    def sources(self) -> tuple[str, ...]:
        """The columns that the field reads."""
        return self.field.reads(self.name)

    @property
    def column_type(self) -> ColumnType:
        """The declaration's `column_type`, with anything that was learned, such as a length."""
        return self.field.column_type

    @property
    def group(self) -> Hashable:
        """The declaration's `group`, unless what has been learned decides it too."""
        return self.field.group

    @property
    def owner(self) -> "Fitted":
        """The field whose vocabulary `lookup` searches, which is another one only with `share`."""
        return self

    def among(self, fitted: Mapping[str, "Fitted"]) -> Self:
        """Returns the field with what it needs to know about all the fields of its encoder."""
        return self

    @classmethod
    def learn(cls, name: str, field: Any, counts: pa.Table) -> Self:
        """Fits the field to a table of each distinct `key` and its `count`.

        The rows come in any order, and integer keys may come as strings.
        """
        return cls(name=name, field=field)

    @classmethod
    def learn_again(cls, old: Self, field: Any, counts: pa.Table) -> Self:
        """Does the work of `learn` for a warm start from `old`, whose ids keep their meaning."""
        if cls.is_inherited and old.field == field:
            return old
        fitted = cls.learn(old.name, field, counts)
        return fitted.model_copy(update={"rules_version": old.rules_version})

    @classmethod
    @abc.abstractmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        """Encodes columns of shape `(batch, len(group))`, using TensorFlow ops only.

        Blanks are `""` or NaN. `lookup(tokens, members)` finds each token in the `vocabulary` of
        the member of the group at that position.
        """

    @abc.abstractmethod
    def parts(self) -> list[Part]:
        """Returns the fields of the layout that this column becomes. `part` makes one."""

    def part(self, size: int, length: int = 1, suffix: str = "") -> Part:
        """Returns a part that has this field's name, and its settings `bias` and `share`."""
        return Part(self.name + suffix, size, length, self.field.is_bias, self.field.shares)

    @abc.abstractmethod
    def labels(self, part: Part) -> Sequence[str]:
        """Returns a distinct text for each id after the reserved ones, which says what it means."""

    @abc.abstractmethod
    def samples(self) -> list[Any]:
        """Returns a few raw values that reach trained ids. An export is checked on them."""

    def sample_rows(self) -> dict[str, list[Any]]:
        """Returns `samples` as a list for each column. A joint kind may give whole rows."""
        return {self.sources[0]: self.samples()}

    def vocabulary(self) -> Sequence[str]:
        """Returns the tokens that `lookup` should find, in the order of their ids."""
        return ()

    def aliases(self) -> Mapping[str, int]:
        """Returns other spellings that `lookup` should find, each with its id."""
        return {}

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """For a joint kind, returns distinct keys for `lookup` to find, and what it gives."""
        return np.empty(0, np.int64), np.empty(0, np.int32)

    def for_serving(self) -> Self:
        """Returns the same field without what only training needs."""
        return self

    def stand_ins(self, part: Part) -> Mapping[int, int]:
        """Returns each untrained id with the trained id that `encode` gives in its place."""
        return {}

    def for_coverage(self) -> Self:
        """Returns the same field without stand-ins, which shows what training did not cover."""
        return self

    def usual_range(self) -> tuple[float, float] | None:
        """Returns numbers between which most training values lay, if the field knows them."""
        return None

    def count_cut(self, column: pa.ChunkedArray) -> int:
        """Returns the number of rows that lose a part of their value when they are encoded."""
        return 0


# Each kind's name, with its `Fitted` class. The type of that class's `field` is the declaration.
KINDS: dict[str, type[Fitted]] = {}


@functools.cache
def _any_kind() -> pydantic.TypeAdapter:
    classes: list[Any] = [fitted.model_fields["field"].annotation for fitted in KINDS.values()]
    union: Any = functools.reduce(operator.or_, classes)
    return pydantic.TypeAdapter(Annotated[union, pydantic.Field(discriminator="kind")])


# A declaration of any kind. The union is looked up for each value, so it has the later kinds too.
Field = Annotated[Kind, pydantic.PlainValidator(lambda value: _any_kind().validate_python(value))]

"""What every kind of field must say: what to count, what it learns, and how it encodes."""

import abc
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import pyarrow as pa
import pydantic
import tensorflow as tf

# Tokens, and for each its field's position in the group, to ids.
Lookup = Callable[[tf.Tensor, Any], tf.Tensor]


class Encoded(NamedTuple):
    """Ids `(batch, slots)`, with values unless they are all 1."""

    ids: tf.Tensor
    values: tf.Tensor | None = None


class Part(NamedTuple):
    """One field of the layout. `size` leaves out the reserved ids."""

    name: str
    size: int
    length: int = 1


class Fitted(pydantic.BaseModel, abc.ABC):
    """A declared field with what it has learned.

    All learning starts from exact counts of keys. So it streams, and it comes out the same
    whether Arrow or tf.Transform did the counting.
    """

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: str
    field: Any

    has_values: ClassVar[bool] = False

    @staticmethod
    @abc.abstractmethod
    def keys(field: Any, column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The keys to count in a column, and the row that each came from."""

    @classmethod
    @abc.abstractmethod
    def learn(cls, name: str, field: Any, counts: pa.Table) -> Self:
        """Fit the field to a table of each distinct `key` and its `count`."""

    @classmethod
    @abc.abstractmethod
    def encode(cls, group: Sequence[Self], raw: tf.Tensor, lookup: Lookup) -> Encoded:
        """Encode the columns `(batch, len(group))`, in as many ops for many fields as for one."""

    @abc.abstractmethod
    def parts(self) -> list[Part]:
        """The fields of the layout that this column becomes."""

    @abc.abstractmethod
    def labels(self, part: Part) -> Sequence[str]:
        """What each id after the reserved ones stands for."""

    @abc.abstractmethod
    def samples(self) -> list[Any]:
        """A few raw values that reach trained ids."""

    @property
    def group(self) -> Hashable:
        """Fields that agree on this are encoded together."""
        return self.field.kind

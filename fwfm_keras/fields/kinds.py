"""The kinds of field. Each declares how one column becomes ids, and holds nothing learned."""

import re
from typing import Annotated, ClassVar, Literal

import pydantic
from pydantic.dataclasses import dataclass

from fwfm_keras.data import ColumnType, ListColumn

# Every field reserves its first two ids.
UNSEEN, MISSING, FIRST_ID = 0, 1, 2

MAX_LIST_LENGTH = 4096
MAX_BUCKETS = 4096

_STRICT = pydantic.ConfigDict(extra="forbid")


@dataclass(frozen=True, config=_STRICT)
class Categorical:
    """One token for each row, looked up in a vocabulary.

    Args:
        min_count: rarer tokens share the id of unseen ones, which is how that id gets trained.
        max_size: keep at most this many tokens, the most frequent first.
    """

    min_count: pydantic.PositiveInt = 2
    max_size: pydantic.PositiveInt | None = None
    kind: Literal["categorical"] = "categorical"
    column_type: ClassVar[ColumnType] = "token"


@dataclass(frozen=True, config=_STRICT)
class Hashed:
    """One token for each row, hashed into `buckets` ids. It needs no vocabulary."""

    buckets: pydantic.PositiveInt = 100_000
    kind: Literal["hashed"] = "hashed"
    column_type: ClassVar[ColumnType] = "token"


@dataclass(frozen=True, config=_STRICT)
class MultiCategorical:
    """A list of tokens in one string, such as `news|sport`.

    Args:
        max_length: longer lists lose their end. By default, the longest list that `adapt`
            sees, up to 64.
        separator: the text between items. Spaces around an item and empty items are dropped.
        weighted: items are `token:weight`. An item with no weight has the weight 1.
        pooling: "mean" divides the weights by their total. "sum" keeps them, as libFM does.
        min_count: as for `Categorical`.
        max_size: as for `Categorical`.
    """

    max_length: Annotated[int, pydantic.Field(ge=1, le=MAX_LIST_LENGTH)] | None = None
    separator: Annotated[str, pydantic.Field(min_length=1)] = "|"
    weighted: bool = False
    pooling: Literal["mean", "sum"] = "mean"
    min_count: pydantic.PositiveInt = 2
    max_size: pydantic.PositiveInt | None = None
    kind: Literal["multi_categorical"] = "multi_categorical"

    @property
    def column_type(self) -> ColumnType:
        return ListColumn(self.separator)


@dataclass(frozen=True, config=_STRICT)
class Numeric:
    """A number that scales one learned vector. It is standardised first.

    Args:
        log: take `sign(x) log(1 + |x|)` before standardising, which tames counts and prices.
    """

    log: bool = True
    kind: Literal["numeric"] = "numeric"
    column_type: ClassVar[ColumnType] = "number"


@dataclass(frozen=True, config=_STRICT)
class Bucketized:
    """A number, cut into at most `buckets` ranges that hold about as many rows each."""

    buckets: Annotated[int, pydantic.Field(ge=2, le=MAX_BUCKETS)] = 16
    kind: Literal["bucketized"] = "bucketized"
    column_type: ClassVar[ColumnType] = "number"


@dataclass(frozen=True, config=_STRICT)
class Timestamp:
    """A time, which becomes two fields of the layout: `<name>.hour` and `<name>.weekday`.

    Args:
        format: made of `%Y` or `%y`, `%m`, `%d`, `%H`, `%M`, `%S` and plain text, such as
            `%y%m%d%H`. By default, ISO 8601 or a count of seconds or milliseconds since 1970.
    """

    format: str | None = None
    kind: Literal["timestamp"] = "timestamp"
    column_type: ClassVar[ColumnType] = "token"

    @pydantic.field_validator("format")
    @classmethod
    def _check_format(cls, text: str | None) -> str | None:
        if text is None:
            return None
        codes = "".join(sorted(re.findall("%.?", text.replace("%y", "%Y"))))
        if not re.fullmatch("(%H)?(%M)?(%S)?%Y%d%m", codes):
            raise ValueError(
                f"{text!r} needs %Y or %y, %m and %d once each, and may have %H, %M and %S. "
                "For example, 14102109 is '%y%m%d%H'"
            )
        return text


Field = Annotated[
    Categorical | Hashed | MultiCategorical | Numeric | Bucketized | Timestamp,
    pydantic.Field(discriminator="kind"),
]

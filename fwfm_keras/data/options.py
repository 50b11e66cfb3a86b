"""The settings that cannot always be detected from a file itself."""

import re
from typing import Literal

import pydantic

from fwfm_keras.data.dialect import SPACES


class ReadOptions(pydantic.BaseModel):
    """Says how to read text files. The `data` section of a configuration has these keys too.

    Args:
        label: the label's column, which a file to be scored may lack.
        columns: names for the columns of a file that has no header, in order.
        encoding: the text's encoding, by any name that Python knows.
        delimiter: the text between cells, "tab", or "spaces" for any run of spaces and tabs. By
            default it is detected, and is one of those two, `,`, `;`, `|`, `::` or `\\x01`.
        decimal: the decimal mark. By default it is detected from the file's numbers.
        quoting: whether a `"` at the start of a cell quotes it.

    Example:
        >>> fk.data.ReadOptions(delimiter="tab", encoding="cp1252").delimiter
        '\\t'
    """

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)

    label: str | None = None
    columns: tuple[str, ...] | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    quoting: bool = True

    @pydantic.field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding; try cp1252, utf-16 or gbk") from None
        return name

    @pydantic.field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, text: str | None) -> str | None:
        if text is None or text == SPACES:
            return text
        if text == "tab":
            return "\t"
        if re.fullmatch(r"\\(t|x[0-7][0-9a-fA-F]|u00[0-7][0-9a-fA-F]|[01][0-7]{2})", text):
            text = text.encode().decode("unicode_escape")  # as it is typed in a shell
        if not re.fullmatch(r'[^"\r\n\0]|[^"\r\n\0a-zA-Z0-9]{2,8}', text):
            raise ValueError(f"must be a mark such as ';' or '::', 'tab' or 'spaces', not {text!r}")
        return text

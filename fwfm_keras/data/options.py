"""The settings that cannot always be detected from a file itself."""

from typing import Literal

import pydantic


class ReadOptions(pydantic.BaseModel):
    """Says how to read text files. The `data` section of a configuration has these keys too.

    Args:
        label: the label's column, which a file to be scored may lack.
        columns: names for the columns of a file that has no header, in order.
        encoding: the text's encoding, by any name that Python knows.
        delimiter: the character between cells. By default it is detected from the header, and is
            `,`, a tab, `;` or `|`.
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
        if text in ("\\t", "tab"):
            return "\t"
        if text is not None and (len(text) != 1 or not text.isascii() or text in '"\r\n\0'):
            raise ValueError(f"must be one ASCII character, such as ';' or 'tab', not {text!r}")
        return text

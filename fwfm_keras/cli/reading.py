"""Options for the commands that read a data file without a configuration beside it."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from fwfm_keras.data import ReadOptions

Encoding = Annotated[str | None, typer.Option(help="The text's encoding, if not UTF-8.")]
Delimiter = Annotated[str | None, typer.Option(help="The character between cells, or 'tab'.")]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark: '.' or ','.")]
Quoting = Annotated[bool | None, typer.Option(help='Whether a " starts a quoted cell.')]


@contextlib.contextmanager
def read_options(flags: Mapping[str, Any], defaults: Mapping[str, Any]) -> Iterator["ReadOptions"]:
    """The flags that were given, over a configuration's `data` section.

    Inside the block, an error that suggests a key of the configuration suggests its flag instead.
    """
    import pydantic

    from fwfm_keras.data import ReadOptions
    from fwfm_keras.errors import InputError

    given = {**defaults, **{key: value for key, value in flags.items() if value is not None}}
    try:
        options = ReadOptions(
            **{key: given[key] for key in ReadOptions.model_fields if key in given}
        )
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"--{problem['loc'][0]}: {reason}.") from None
    try:
        yield options
    except InputError as error:
        message = re.sub(
            rf"`(?:data|model)\.({'|'.join(flags)}):?",
            lambda key: "`--" + key[1].replace("_", "-"),
            str(error).replace("`data.quoting: false`", "`--no-quoting`"),
        )
        raise InputError(message) from None

"""The arguments and options that several commands share."""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from fwfm_keras.data import ReadOptions

ConfigFile = Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML configuration.")]
Directory = Annotated[
    str, typer.Argument(metavar="DIR", help="A model folder or one version, as a path or a URL.")
]
Output = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        help="The TF Serving model folder, as a path or a URL.",
        show_default="saved_models/<name>",
    ),
]
LabelledFile = Annotated[
    str, typer.Argument(metavar="FILE", help="A labelled file, folder or glob.")
]
Baseline = Annotated[
    str | None, typer.Option(metavar="DIR", help="Another model folder or version to compare with.")
]
Label = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN",
        help="The label's column. For several labels, pick one, or give LABEL=COLUMN for each.",
    ),
]
PositiveLabel = Annotated[str | None, typer.Option(help="The label that means a click.")]
Task = Annotated[str | None, typer.Option(help="binary or regression.")]
Weight = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column of sample weights, or '' for none.")
]
Trials = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="The column of impressions in an aggregated log, or '' for none."
    ),
]
Group = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The column of requests or users, or '' for none."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

Flags = dict[str, Any]

_READ_OPTIONS = {
    "encoding": Annotated[str | None, typer.Option(help="The text encoding, if it is not UTF-8.")],
    "delimiter": Annotated[
        str | None,
        typer.Option(help="The text between cells, 'tab', or 'spaces' for runs of spaces."),
    ],
    "decimal": Annotated[str | None, typer.Option(help="The decimal mark: '.' or ','.")],
    "quoting": Annotated[bool | None, typer.Option(help='Whether a " starts a quoted cell.')],
}


def listed(values: Sequence[str] | None) -> list[str]:
    """Returns the names in an option that may be repeated, and may have commas between names."""
    names = map(str.strip, ",".join(values or ()).split(","))
    return list(dict.fromkeys(filter(None, names)))


def label_choice(values: Sequence[str] | None) -> str | dict[str, str] | None:
    """Returns `--label` as one name, or as the column of each label in `LABEL=COLUMN`."""
    if not values:
        return None
    if len(values) == 1 and "=" not in values[0]:
        return values[0]
    pairs = (value.partition("=") for value in values)
    return {label: column or label for label, _, column in pairs}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options for reading a text file. Its first parameter receives them."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in _READ_OPTIONS}
        command(flags, **arguments)

    _, *own = inspect.signature(command).parameters.values()
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _READ_OPTIONS.items()
    ]
    wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return wrapper


@contextlib.contextmanager
def read_options(
    flags: Mapping[str, Any], defaults: Mapping[str, Any], others: Sequence[str] = ()
) -> Iterator["ReadOptions"]:
    """Gives the read options: the flags that were set, and `defaults` for the others.

    Inside the block, an error that suggests a key of the configuration suggests its flag instead.
    `others` names the command's further flags that stand for such keys.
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
            rf"`(?:data|model)\.({'|'.join([*flags, *others])}):?",
            lambda key: "`--" + key[1].replace("_", "-"),
            str(error).replace("`data.quoting: false`", "`--no-quoting`"),
        )
        raise InputError(message) from None

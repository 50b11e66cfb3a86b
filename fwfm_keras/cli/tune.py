"""`fwfm tune`: calls `fk.tune` and prints the result."""

import contextlib
import os
import shlex
import signal
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from fwfm_keras.cli import console
from fwfm_keras.cli.options import ConfigFile, Json, listed

if TYPE_CHECKING:
    from fwfm_keras.runs.tuning import Tuning

_ENDINGS = {
    "finished": "Nothing was left to try.",
    "out of time": "The time was up. More --minutes may find more.",
    "interrupted": "The search was stopped.",
}


def tune(
    config_file: ConfigFile,
    minutes: Annotated[float, typer.Option(help="The time budget.")] = 10,
    output: Annotated[
        str | None,
        typer.Option(help="The configuration to write.", show_default="CONFIG as NAME.tuned.yaml"),
    ] = None,
    presets: Annotated[
        list[str] | None,
        typer.Option(
            help="The other presets to try, separated by commas, or '' for none.",
            show_default="FwFM, FmFM, LR, FM, FFM, DeepFwFM",
        ),
    ] = None,
    keep_fields: Annotated[
        bool, typer.Option("--keep-fields", help="Leave all the fields as they are.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the output file.")] = False,
    as_json: Json = False,
) -> None:
    """Search over presets, settings and fields, and write a better configuration."""
    console.import_quietly()
    output = output or f"{os.path.splitext(config_file)[0]}.tuned.yaml"
    with console.hidden_native_log(), _stop_on_signals() as stop:
        import fwfm_keras as fk

        tuning = fk.tune(
            config_file,
            minutes,
            output=output,
            force=force,
            presets=listed(presets) if presets else None,
            keep_fields=keep_fields,
            stop=stop,
        )
    if as_json:
        console.print_json({"output": output, **tuning.to_dict()})
        return
    print(*_summary(tuning), sep="\n")
    state = "" if tuning.changes else ", with the same settings"
    print(f"Wrote {output}{state}. Next: fwfm train {shlex.quote(output)}")


@contextlib.contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into one `KeyboardInterrupt`, and sets the event that it gives."""
    stop = threading.Event()

    def interrupt(*_: object) -> None:
        # Python drops an exception that is raised in a finaliser, but the event stays set.
        if not stop.is_set():
            stop.set()
            raise KeyboardInterrupt

    earlier = {name: signal.signal(name, interrupt) for name in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for name, handler in earlier.items():
            signal.signal(name, handler)


def _summary(tuning: "Tuning") -> Iterator[str]:
    from fwfm_keras.analysis import text
    from fwfm_keras.search.changes import describe
    from fwfm_keras.training.scoring import headline_keys

    count = len(tuning.trials)
    trials = f"{count} trial{'' if count == 1 else 's'}"
    yield f"{trials} in {tuning.seconds / 60:.1f} minutes. {_ENDINGS[tuning.ended]}"
    if not tuning.after:
        yield "No training finished, so nothing was compared."
        return
    if tuning.changes:
        yield from ("Changes:", *(f"  {phrase}" for phrase in describe(tuning.changes)))
    else:
        yield "No change was clearly better than the configuration as it is."
    yield "On the validation rows:"
    for name in [key for key in headline_keys(tuning.config) if key in tuning.after]:
        compared = (tuning.before if tuning.changes else None, tuning.after)
        values = " to ".join(text.number(own[name], "#.5g") for own in compared if own)
        yield f"  {text.metric_title(name)} {values}"
    if not tuning.before:
        yield "The given configuration could not be trained."
    if gap := tuning.difference:
        yield (
            f"{text.metric_title(tuning.metric)} changed by {gap.value:+.2g} (95% interval: "
            f"{text.interval(gap, '+.2g')}). The same rows chose the changes, so this gain is "
            "optimistic. Check it on other rows, with `fwfm evaluate --baseline`."
        )

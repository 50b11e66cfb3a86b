"""What the commands share: a quiet start, JSON output, and errors as one message."""

import contextlib
import gc
import importlib
import io
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator

import typer

from fwfm_keras.hardware.allocator import keep_freed_memory
from fwfm_keras.json_text import to_json


def new_app(summary: str) -> typer.Typer:
    """Returns a command that has subcommands."""
    return typer.Typer(
        help=summary, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )


def run(app: typer.Typer) -> None:
    """Runs an app. A failure that the user can act on becomes one message and exit code 1."""
    # The terminal's encoding may lack the characters of a field's name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = show_warning  # type: ignore[assignment]
    try:
        app()
    except Exception as error:
        if not _is_expected(error):
            raise
        if isinstance(error, OSError) and error.filename:
            sys.exit(f"Error: {error.filename}: {error.strerror}.")
        if isinstance(error, MemoryError):  # After a full GPU, TensorFlow crashes as it cleans up.
            print(f"Error: {error}", file=sys.stderr, flush=True)
            os._exit(1)
        sys.exit(f"Error: {error}")


def print_json(result: object) -> None:
    """Prints the result of a command that was given `--json`. An undefined number becomes null."""
    print(to_json(result, indent=2))


def import_quietly(module: str = "fwfm_keras.startup") -> None:
    """Imports a module that loads TensorFlow, without the start-up log. Call it first."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Otherwise the first process takes all of a GPU's memory, whether it trains or only reads.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    # Our NumPy products are small. More threads only spin, for seconds if the machine is busy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    keep_freed_memory()
    with hidden_stderr(), _no_garbage_collection():
        importlib.import_module("fwfm_keras.startup")
        importlib.import_module(module)
        tensorflow = importlib.import_module("tensorflow")
        tensorflow.get_logger().setLevel("ERROR")
        tensorflow.config.list_physical_devices()  # logs the search for a GPU


@contextlib.contextmanager
def hidden_stderr() -> Iterator[None]:
    """Holds back standard error, native code's too, and shows it only if the block crashes."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as held, open(os.dup(2), "wb") as real:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception as error:
            if not _is_expected(error):
                held.seek(0)
                real.write(held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(real.fileno(), 2)


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Pauses the collector, which would spend seconds on the long-lived objects of imports."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def hidden_native_log() -> Iterator[None]:
    """As `hidden_stderr`, but what Python writes there, such as progress, is still shown."""
    with (
        open(os.dup(2), "w", buffering=1) as real,
        hidden_stderr(),
        contextlib.redirect_stderr(real),
    ):
        yield


def show_warning(message: Warning | str, *details: object) -> None:
    """Prints a warning without the file and line, which mean nothing to a command's user."""
    print(f"Warning: {message}", file=sys.stderr)


def _is_expected(error: Exception) -> bool:
    from fwfm_keras.errors import FwfmError

    return isinstance(error, FwfmError | OSError)

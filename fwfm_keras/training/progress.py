"""A progress bar for each epoch, and a line when it ends."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import rich.console
import rich.progress


@contextlib.contextmanager
def progress_bar(shown: bool, metrics: Sequence[str]) -> Iterator[keras.callbacks.Callback]:
    """A callback that writes to standard error. Where that is no terminal, it has no bar."""
    console = rich.console.Console(stderr=True, highlight=False, quiet=not shown)
    bar = rich.progress.Progress(console=console, transient=True, refresh_per_second=4)
    with bar if shown and console.is_terminal else contextlib.nullcontext():
        yield _Progress(bar, ["loss", *metrics])


class _Progress(keras.callbacks.Callback):
    def __init__(self, bar: rich.progress.Progress, names: list[str]) -> None:
        super().__init__()
        self.bar, self.task, self.names = bar, bar.add_task(""), names

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.bar.reset(self.task, total=self.params["steps"], description=f"epoch {epoch + 1}")

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.bar.update(self.task, completed=batch + 1)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        metrics = "  ".join(f"{name} {logs[name]:.4f}" for name in self.names)
        rate = f"{logs['rows_per_second']:,.0f} rows/s"
        self.bar.console.print(f"epoch {epoch + 1:>3}  {metrics}  {rate}", soft_wrap=True)

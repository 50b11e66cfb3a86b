"""A progress bar for each epoch, and a line when it ends."""

from typing import Any

import keras
import rich.console
import rich.progress


class ProgressBar(keras.callbacks.Callback):
    """Writes to standard error. Where that is no terminal, only the lines appear."""

    def __init__(self) -> None:
        super().__init__()
        self.console = rich.console.Console(stderr=True, highlight=False)
        self.bar = rich.progress.Progress(
            console=self.console,
            transient=True,
            refresh_per_second=4,
            disable=not self.console.is_terminal,
        )
        self.task = self.bar.add_task("")

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.bar.reset(self.task, total=self.params["steps"], description=f"epoch {epoch + 1}")

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.bar.update(self.task, completed=batch + 1)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        shown = ("loss", "val_log_loss", "val_auc", "val_rmse")
        figures = "  ".join(f"{name} {logs[name]:.4f}" for name in shown if name in logs)
        rate = f"{logs['rows_per_second']:,.0f} rows/s"
        self.console.print(f"epoch {epoch + 1:>3}  {figures}  {rate}", soft_wrap=True)

"""A folder that gains a day of generated clicks each night, for `benchmarks.faults`."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from fwfm_keras import data


class Site:
    """Logs, a configuration and a model folder. `work` holds the pipeline's own files."""

    def __init__(self, folder: Path, rows: int, **settings: Any) -> None:
        self.logs, self.work, self.served = folder / "logs", folder / "work", folder / "served"
        self.config, self.rows, self.days = folder / "ads.yaml", rows, 0
        self.logs.mkdir()
        settings = {
            "name": "ads",
            "data": {"train": "logs", "label": "click"},
            "fields": data.click_fields(),
            "pipeline": {"days": {"window": 3}, "root": "work"},
            **settings,
        }
        self.config.write_text(yaml.safe_dump(settings, sort_keys=False))

    def next_day(self) -> pd.DataFrame:
        """A tenth of its ads and users are new."""
        return data.generate_clicks(self.rows, day=self.days)

    def deliver(self, log: pd.DataFrame) -> str:
        name = f"{pd.Timestamp('2025-03-03') + pd.Timedelta(days=self.days):%Y-%m-%d}"
        log.to_csv(self.logs / f"{name}.csv", index=False)
        self.days += 1
        return name

    def start(self, command: str = "run") -> subprocess.Popen[str]:
        arguments = ["-m", "tfx_pipeline", command, str(self.config), "--output", str(self.served)]
        return subprocess.Popen(
            [sys.executable, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def call(self, command: str = "run") -> tuple[int, str]:
        process = self.start(command)
        text, _ = process.communicate()
        return process.returncode, text

    def versions(self) -> list[Path]:
        return sorted(self.served.glob("[0-9]*"), key=lambda path: int(path.name))

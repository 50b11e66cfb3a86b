"""Several presets trained on one configuration's rows."""

import gc
import inspect
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from fwfm_keras import serving, training
from fwfm_keras.config import Config, parse
from fwfm_keras.data import ClickLog, find_rates
from fwfm_keras.errors import FwfmError, GpuMemoryError, InputError
from fwfm_keras.search.encoded import encode

REQUEST_ROWS = (1, 100)
_WARM_UP_CALLS, _TIMED_CALLS = 5, 31


def compare(config: Config, presets: Sequence[str], seeds: int = 3) -> Iterator[dict[str, Any]]:
    """Trains each preset with each seed on rows that are encoded once, and yields the metrics.

    Args:
        config: the data and the training settings. Each preset takes the `model` settings that it
            accepts, and the seeds count up from `train.seed`.
        presets: preset names or import paths.
        seeds: how many runs each preset gets.

    Yields:
        `preset`, `seed`, the validation metrics, `device`, `parameters`, `epochs` and
        `train_seconds`. A preset's first run also has `latency_ms_1` and `latency_ms_100`: the
        median time in which its export scores that many raw rows in this process. A preset that
        fails yields `error` with the message, and the others go on, unless it filled the GPU.

    Example:
        >>> fk.data.generate_clicks(500).to_csv("clicks.csv", index=False)
        >>> data = {"train": "clicks.csv", "label": "click"}
        >>> config = fk.config.Config(name="ads", data=data, fields={"site": fk.Categorical()})
        >>> [run["preset"] for run in fk.compare(config, ["LR"], seeds=1)]
        ['LR']
    """
    if seeds < 1 or not presets:
        raise InputError("A comparison needs at least one preset and one seed.")
    config = find_rates(config)
    # First, so that a misspelt name costs no training.
    configs = {preset: _with_preset(config, preset) for preset in presets}
    log = ClickLog(config)
    requests = next(log.batches("validation"))
    train, validation = encode(config, log.batches)

    def run(settings: Config, seed: int) -> dict[str, Any]:
        gc.collect()  # Keras models hold cycles, and the last one's tables may be large.
        seeded = {"train": settings.train.model_copy(update={"seed": seed})}
        start = time.perf_counter()
        trained = training.fit(
            settings.model_copy(update=seeded), train, validation, progress=False
        )
        return {
            **trained.metrics,
            "device": trained.device,
            "parameters": trained.model.count_params(),
            "epochs": len(trained.history),
            "train_seconds": time.perf_counter() - start,
            **(_latencies(trained, requests) if seed == config.train.seed else {}),
        }

    for preset, settings in configs.items():
        for seed in range(config.train.seed, config.train.seed + seeds):
            try:
                yield {"preset": preset, "seed": seed, **run(settings, seed)}
            except GpuMemoryError:
                raise
            except FwfmError as error:
                yield {"preset": preset, "seed": seed, "error": str(error)}
                break


def _with_preset(config: Config, preset: str) -> Config:
    settings = config.model_dump(exclude=None if preset == "DeepFwFM" else {"prune"})
    model = {"preset": preset, "task": config.model.task}
    accepted = inspect.signature(parse({**settings, "model": model}).model.function()).parameters
    shared = {key: value for key, value in settings["model"].items() if key in accepted}
    return parse({**settings, "model": shared | model})


def _latencies(trained: training.Trained, rows: pa.RecordBatch) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = serving.write_saved_model(trained.model, trained.encoder, Path(folder, "1"))
        with serving.SessionModel(path) as session:
            return {f"latency_ms_{size}": _latency(session, rows, size) for size in REQUEST_ROWS}


def _latency(session: serving.SessionModel, rows: pa.RecordBatch, size: int) -> float:
    rows = rows.take([row % len(rows) for row in range(size)])
    request = {name: rows[name].to_numpy(zero_copy_only=False) for name in rows.column_names}
    seconds = []
    for _ in range(_WARM_UP_CALLS + _TIMED_CALLS):
        start = time.perf_counter()
        session.run("columns", request)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds[_WARM_UP_CALLS:])

"""One run: from a configuration to a new version in a model folder."""

import dataclasses
import os
import sys
import warnings
from pathlib import Path
from typing import Any

from fwfm_keras import serving, training
from fwfm_keras.config import Config, load
from fwfm_keras.data import ClickLog, find_rates
from fwfm_keras.data.seen import Seen
from fwfm_keras.errors import FwfmError, InputError
from fwfm_keras.runs import steps
from fwfm_keras.runs.continuing import Start, continued
from fwfm_keras.runs.doubts import doubts
from fwfm_keras.runs.reporting import write_run_report
from fwfm_keras.store import Lineage, ModelStore
from fwfm_keras.store.files import Location
from fwfm_keras.store.lineage import DataFile
from fwfm_keras.training import Trained, devices


@dataclasses.dataclass(frozen=True, kw_only=True)
class Run(Trained):
    """The result of `fk.train`: a `Trained` model, and the places where it was written.

    With `train.distribute: multi_worker` only the chief writes, so on the other workers these
    attributes are empty.

    Attributes:
        version: the new version, as a `Path` or a URL.
        report: its HTML report, as a `Path` or a URL.
        test_metrics: the exported model's metrics on `data.test`, if that is set.
        warnings: the reasons to doubt the model or its metrics. They are also raised as warnings.
    """

    version: Path | str | None = None
    report: Path | str | None = None
    test_metrics: dict[str, float] | None = None
    warnings: list[str] = dataclasses.field(default_factory=list)


def train(
    config: Config | Location,
    output: Location | None = None,
    *,
    warm_start: bool = False,
    force: bool = False,
    logs: Location | None = None,
    progress: bool = True,
) -> Run:
    """Trains a model and adds it to a TF Serving model folder, as `fwfm train` does.

    The run builds the vocabularies, trains and validates. It then trains again on the validation
    rows too (`train.refit`), exports a new version, and writes the training state and the report.

    Args:
        config: a `Config`, or the path or URL of a YAML file.
        output: the model folder, as a path or a URL. The default is `saved_models/<name>`.
        warm_start: whether to start from the training state that the last run left in the folder.
        force: whether to add the version even if the pipeline guards the folder.
        logs: a folder for TensorBoard logs.
        progress: whether to show progress on standard error.

    Returns:
        A `Run`, with `version`, `report`, the validation `metrics`, `test_metrics`, `history`,
        `model` and `encoder`.

    Example:
        >>> fk.data.generate_clicks(500).to_csv("clicks.csv", index=False)
        >>> config = fk.config.parse({
        ...     "name": "ads",
        ...     "data": {"train": "clicks.csv", "label": "click"},
        ...     "fields": {"site": {"kind": "categorical"}, "ad": {"kind": "categorical"}},
        ...     "train": {"epochs": 1},
        ... })
        >>> print(fk.train(config, progress=False).version)
        saved_models/ads/1
    """
    config = find_rates(config if isinstance(config, Config) else load(config))
    is_chief = devices.is_chief(config.train.distribute)  # Workers must meet before the first op.
    store = ModelStore(output or default_output(config), config.serving.keep_versions)
    if not force:
        _check_unguarded(store)
    log = ClickLog(config)
    _check(config, log, store)
    training_paths = {part.path for part in log.parts("train")}
    paths = sorted({part.path for part in log.parts("all")})
    data = [DataFile.at(path) for path in paths]
    log, base, base_version, note = (
        continued(config, log, store, data) if warm_start else Start(log)
    )
    if note and progress:
        print(note, file=sys.stderr)

    trained = steps.fit_and_refit(config, log, base, progress, logs=logs)
    result = {field.name: getattr(trained, field.name) for field in dataclasses.fields(Trained)}
    if not is_chief:
        return Run(**result)
    held_out = [] if trained.before_refit else sorted(set(paths) - training_paths)
    lineage = Lineage(made_by="train", data=data, held_out=held_out, base=base_version)
    return Run(**result, **_publish(config, log, store, trained, lineage))


def _publish(
    config: Config, log: ClickLog, store: ModelStore, trained: Trained, lineage: Lineage
) -> dict[str, Any]:
    """Adds the version, its training state and its report. Returns the `Run`'s own attributes."""
    encoder, measured, test_metrics = trained.encoder, trained.before_refit or trained, None
    if config.data.test:
        test_rows = training.Rows(config, encoder.for_serving(), log.batches("test"))
        test_metrics = training.evaluate(trained.model, test_rows, config.model.task)
    refit = trained.before_refit is not None  # A refit that goes wrong is dropped.
    learned = log.sample("all" if refit else "train")
    earlier = Seen.of(lineage.base) if lineage.base else None
    seen = Seen.from_sample(learned, encoder.columns, earlier)
    problems = list(doubts(config, log, seen, trained.metrics, test_metrics, refit))
    for problem in problems:
        warnings.warn(problem, stacklevel=3)

    results: dict[str, Any] = steps.results(trained, config) | {
        "test_metrics": test_metrics,
        "refit": refit,
        "coverage": serving.Coverage.of(measured.encoder, log.batches("validation")),
    }
    previous = store.newest()
    with store.draft() as draft:
        serving.write_saved_model(trained.model, encoder, draft, lineage=lineage, **results)
        seen.write(draft / Seen.FILE)
        version = store.add(draft)
    report = store.report(version)
    try:
        store.save_training_state(version, trained.save)
        about: dict[str, Any] = {"version": version, "previous": previous, "refit": refit}
        about["paths"] = [part.path for part in log.parts("validation")]
        write_run_report(report, measured, config, log.batches("validation"), **about)
    except (FwfmError, OSError) as error:
        message = f"Exported {version}, but could not write its training state or report: {error}"
        raise FwfmError(message) from error
    return {
        "version": version,
        "report": report,
        "test_metrics": test_metrics,
        "warnings": problems,
    }


def default_output(config: Config) -> str:
    return os.path.join("saved_models", config.name)


def _check_unguarded(store: ModelStore) -> None:
    if store.is_guarded():
        raise InputError(
            f"The pipeline guards {store.location}, and a new version would be served without "
            "passing its gates. Use another `--output` or `name`, or run `fwfm-tfx run`. To serve "
            "it all the same, pass `--force` (in Python, `force=True`)."
        )


def _check(config: Config, log: ClickLog, store: ModelStore) -> None:
    """Finds bad files and a folder that cannot be written, before they waste any training."""
    for split in filter(vars(config.data).get, ("validation", "test")):
        next(log.batches(split))  # type: ignore[arg-type]
    serving.read_catalog(config)
    with store.draft(), store.locked():
        pass

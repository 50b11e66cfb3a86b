"""A custom Pusher that publishes through the model store. The standard one is not atomic."""

import datetime
import functools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from tfx.components.util import model_utils
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import Artifact
from tfx.types.standard_artifacts import InfraBlessing, Model, ModelBlessing, PushedModel

from fwfm_keras.config import Config
from fwfm_keras.json_text import with_nan
from fwfm_keras.serving.card import model_card
from fwfm_keras.serving.served import EXTRAS, FORMAT_VERSION, METADATA
from fwfm_keras.store import ModelStore, files
from fwfm_keras.store.documents import write_document
from fwfm_keras.store.files import Location
from tfx_pipeline.components import base
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.gates import Refused
from tfx_pipeline.gates.data import check_age
from tfx_pipeline.state import history
from tfx_pipeline.state.history import SUMMARY
from tfx_pipeline.state.model_artifact import ModelArtifact
from tfx_pipeline.state.source import Day
from tfx_pipeline.state.version import Version

_FILES_SHOWN = 3


class Executor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        (model,), (push,) = inputs["model"], outputs["pushed_model"]
        config, folder = base.config_of(properties), ModelArtifact(model.uri)
        lineage, (blessing,) = folder.lineage(), inputs["model_blessing"]
        store = ModelStore(properties["output"], config.serving.keep_versions)
        # We ask the folder and not the cache, because a run may have died just after its push.
        served = next(Version.all_in(store.location), None)
        _check(inputs, folder, served)

        path: Location
        if served and served.is_copy_of(folder.version):
            path, is_served = served.path, True
        else:
            _check_baseline(blessing, served)
            path, is_served = _publish(store, folder, blessing), False
        lineage.source.accept()
        files.copy(folder.report, store.report(path))
        version = files.name(path)
        push.set_int_custom_property("pushed", 1)  # The standard Pusher sets these three.
        push.set_string_custom_property("pushed_destination", str(path))
        push.set_string_custom_property("pushed_version", version)
        push.set_string_custom_property(history.PUSHED_ID, lineage.id)
        push.set_int_custom_property(history.IS_NEW, int(not is_served))
        if is_served and config.pipeline.days:
            _check_age(config, lineage.source.newest, Version(str(path)))
        action = "already served as" if is_served else "pushed"
        push.set_string_custom_property(SUMMARY, f"{action} version {version}")


class Pusher(base.Component):
    """Adds a version to a model folder, or raises `Refused` if the model was not blessed.

    It also refuses if the model is served already and the logs have stopped coming.

    Args:
        config: the run's configuration.
        output: the path or URL of the TF Serving model folder.
        model: the Trainer's model.
        model_blessing: the Evaluator's blessing.
        infra_blessing: optionally, the InfraValidator's blessing.
    """

    SPEC_CLASS = base.make_spec(
        {"model": Model, "model_blessing": ModelBlessing},
        {"pushed_model": PushedModel},
        optional={"infra_blessing": InfraBlessing},
        parameters=["output"],
    )
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
    DRIVER_CLASS = base.NeverCached
    SETTINGS: ClassVar = {
        "serving": {"keep_versions"},
        "pipeline": {"days": True, "gates": {"data"}},
    }


def _check(inputs: Artifacts, folder: ModelArtifact, served: Version | None) -> None:
    (model,), (blessing,) = inputs["model"], inputs["model_blessing"]
    if model.get_int_custom_property(history.ROLLED_BACK):
        reason = "rolled back: this very model was rolled back. Change the data or the settings"
        raise Refused([reason])
    if not model_utils.is_model_blessed(blessing):
        reasons = blessing.get_string_custom_property("blessing_message").splitlines()
        reasons = reasons or ["the Evaluator did not bless the model"]
        raise Refused([*reasons, *_blame(folder, served)])
    if not all(map(model_utils.is_infra_validated, inputs.get("infra_blessing", []))):
        raise Refused(["infra: TF Serving could not load the model or answer with it"])


def _blame(folder: ModelArtifact, served: Version | None) -> Iterator[str]:
    """Names what is new since the served model, and leaves new files out unless a setting is."""
    source = folder.lineage().source
    known = served.lineage.source if served and served.lineage else None
    if changes := served and served.settings_changed_in(folder.version):
        yield f"new settings since the served model: {', '.join(changes)}"
    if not (changes and known):
        if known and (new := sorted(file.path for file in source.new_files(known))):
            more = f" and {len(new) - _FILES_SHOWN} more" * (len(new) > _FILES_SHOWN)
            yield f"new files since the served model: {', '.join(new[-_FILES_SHOWN:])}{more}"
        source.blame("refused", known)


def _check_baseline(blessing: Artifact, served: Version | None) -> None:
    """Refuses to replace a version that arrived after the Evaluator had compared the model."""
    if not (served and blessing.has_custom_property(history.COMPARED_WITH)):
        return
    if served.identity != blessing.get_string_custom_property(history.COMPARED_WITH):
        raise Refused([f"baseline: {served.path} was added during this run. Run again"])


def _check_age(config: Config, newest: Day, served: Version) -> None:
    # A file that is only copied again gets a new time, so the model's age counts too.
    written = max(files.info(file.path).mtime_ns or 0 for file in newest.files) / 1e9
    trained = datetime.datetime.fromisoformat(served.metadata["created"]).timestamp()
    if reasons := list(check_age(config, newest.name, time.time() - min(written, trained))):
        raise Refused(reasons)


def _publish(store: ModelStore, folder: ModelArtifact, blessing: Artifact) -> Location:
    """The test metrics join the metadata only now, so that new test rows cause no training."""
    tested = {}
    for key, value in history.metrics([blessing.mlmd_artifact]).items():
        label, slash, name = key.rpartition("/")
        if name.startswith("test_") and name != "test_example_count":
            tested[label + slash + name.removeprefix("test_")] = value
    amend = functools.partial(_add_test_metrics, tested) if tested else None
    return store.publish(folder.saved_model, amend)


def _add_test_metrics(tested: dict[str, float | None], draft: Path) -> None:
    version, extras = Version(str(draft)), draft / EXTRAS
    metadata = version.metadata | {"test_metrics": tested}
    write_document(extras / METADATA, FORMAT_VERSION, metadata)
    numbers = {key: with_nan(metadata[key]) for key in ("metrics", "test_metrics")}
    card = model_card(metadata | numbers, version.encoder())
    (extras / "model_card.md").write_text(card, encoding="utf-8")

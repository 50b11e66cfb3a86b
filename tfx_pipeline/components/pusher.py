"""A custom Pusher that publishes through the model store. The standard one is not atomic."""

from typing import ClassVar

from tfx.components.util import model_utils
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types.standard_artifacts import InfraBlessing, Model, ModelBlessing, PushedModel

from fwfm_keras.store import ModelStore, files
from tfx_pipeline.components import base
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.gates import Refused
from tfx_pipeline.state import history
from tfx_pipeline.state.history import SUMMARY
from tfx_pipeline.state.lineage import PipelineLineage
from tfx_pipeline.state.model_artifact import ModelArtifact


class Executor(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        (model,), (push,) = inputs["model"], outputs["pushed_model"]
        folder = ModelArtifact(model.uri)
        lineage = folder.lineage()
        if reasons := _objections(inputs):
            lineage.source.newest.record("refused")
            raise Refused(reasons)

        store = ModelStore(properties["output"], base.config_of(properties).serving.keep_versions)
        # We ask the folder and not the cache, because a run may have died just after its push.
        path = store.newest()
        served = PipelineLineage.of(path) if path else None
        is_served = served is not None and served.id == lineage.id
        if not (path and is_served):
            path = store.publish(folder.saved_model)
        lineage.source.newest.record("passed")
        files.copy(folder.report, store.report(path))
        version = files.name(path)
        push.set_int_custom_property("pushed", 1)  # The standard Pusher sets these three.
        push.set_string_custom_property("pushed_destination", str(path))
        push.set_string_custom_property("pushed_version", version)
        push.set_string_custom_property(history.PUSHED_ID, lineage.id)
        action = "already served as" if is_served else "pushed"
        push.set_string_custom_property(SUMMARY, f"{action} version {version}")


class Pusher(base.Component):
    """Adds a version to a model folder, or raises `Refused` if the model was not blessed.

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
    SETTINGS: ClassVar = {"serving": {"keep_versions"}}


def _objections(inputs: Artifacts) -> list[str]:
    (model,), (blessing,) = inputs["model"], inputs["model_blessing"]
    if model.get_int_custom_property(history.ROLLED_BACK):
        return ["rolled back: this very model was rolled back. Change the data or the settings"]
    if not model_utils.is_model_blessed(blessing):
        reasons = blessing.get_string_custom_property("blessing_message")
        return reasons.splitlines() or ["the Evaluator did not bless the model"]
    if not all(map(model_utils.is_infra_validated, inputs.get("infra_blessing", []))):
        return ["infra: TF Serving could not load the model or answer with it"]
    return []

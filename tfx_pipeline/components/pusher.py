"""Pusher whose versions appear whole. The stock one copies into the folder being served."""

import os

from tfx import components
from tfx.components.pusher.executor import Executor as StockExecutor
from tfx.components.util import model_utils
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types.standard_artifacts import InfraBlessing, Model, ModelBlessing, PushedModel

from fwfm_keras import serving
from tfx_pipeline import history, storage
from tfx_pipeline.components import base
from tfx_pipeline.components.base import Artifacts, Properties
from tfx_pipeline.gates import Refused
from tfx_pipeline.history import SUMMARY
from tfx_pipeline.lineage import Lineage, versions
from tfx_pipeline.model_folder import ModelFolder


class Executor(StockExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        (model,), (push,) = inputs["model"], outputs["pushed_model"]
        folder = ModelFolder(model.uri)
        lineage = folder.lineage()
        if reasons := _objections(inputs):
            lineage.source.newest.record("refused")
            raise Refused(reasons)

        # The folder is asked, not the cache: a run may have died just after its push.
        path = next(iter(versions(properties["output"]).values()), None)
        served = Lineage.of(path) if path else None
        is_served = served is not None and served.id == lineage.id
        if not (path and is_served):
            path = serving.publish(folder.saved_model, properties["output"])
        lineage.source.newest.record("passed")
        version = os.path.basename(path)
        storage.copy(
            folder.report, os.path.join(properties["output"], "reports", f"{version}.html")
        )
        self._MarkPushed(push, path, version)
        push.set_string_custom_property(history.PUSHED_ID, lineage.id)
        action = "already served as" if is_served else "pushed"
        push.set_string_custom_property(SUMMARY, f"{action} version {version}")


class Pusher(base.Configured, components.Pusher):
    """Adds a version to the folder `output`, or raises `Refused` if the model was not blessed."""

    SPEC_CLASS = base.make_spec(
        {"model": Model, "model_blessing": ModelBlessing},
        {"pushed_model": PushedModel},
        optional={"infra_blessing": InfraBlessing},
        parameters=["output"],
    )
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
    DRIVER_CLASS = base.NeverCached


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

"""Compiling the pipeline for Vertex AI Pipelines, in Kubeflow's format. Nothing is submitted.

Open-source Kubeflow Pipelines refuses the definition, as it has no resolver steps.
"""

import importlib.util
import os

from fwfm_keras import FwfmError, InputError
from fwfm_keras.config import Config
from fwfm_keras.store import files
from fwfm_keras.store.files import Location
from tfx_pipeline.pipeline import create_pipeline


def compile_kubeflow(
    config: Config,
    output: Location,
    path: Location,
    image: str,
    gpu: str | None = "NVIDIA_TESLA_T4",
) -> None:
    """Writes the pipeline's definition for Vertex AI Pipelines.

    Args:
        config: the run's configuration. Its paths must mean the same inside the containers.
        output: the TF Serving model folder.
        path: a `.json` or `.yaml` file.
        image: the container image, as built from `tfx_pipeline/Dockerfile`.
        gpu: the accelerator that the Trainer and the Tuner ask for, or None.
    """
    if not importlib.util.find_spec("kfp"):
        raise FwfmError("Compiling needs Kubeflow's SDK: pip install '.[tfx,kubeflow]'")
    if config.pipeline.infra:
        raise InputError(
            "TFX cannot compile InfraValidator for Vertex AI. Remove `pipeline.infra`."
        )
    from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineDeploymentConfig
    from tfx.orchestration.kubeflow.v2 import kubeflow_v2_dag_runner as runner

    pipeline = create_pipeline(config, output, kubeflow=True)
    for node in pipeline.components:
        if gpu and node.id in ("Trainer", "Tuner"):
            resources = PipelineDeploymentConfig.PipelineContainerSpec.ResourceSpec()
            resources.accelerator.type, resources.accelerator.count = gpu, 1
            node.with_platform_config(resources)
    options = runner.KubeflowV2DagRunnerConfig(default_image=image, use_pipeline_spec_2_1=True)
    with files.local_target(path) as local:
        runner.KubeflowV2DagRunner(options, *os.path.split(local.absolute())).run(pipeline)

import argparse
import graphlib
import json

import pytest

import tfx_pipeline
from tfx_pipeline.state.lineage import PipelineLineage

pytest.importorskip("kfp")


@pytest.fixture
def spec(tmp_path, make_config):
    config = make_config(tmp_path, pipeline={"days": {}})
    tfx_pipeline.compile_kubeflow(config, tmp_path / "served", tmp_path / "ads.json", "our/image")
    return json.loads((tmp_path / "ads.json").read_text())["pipelineSpec"]


def test_only_the_trainer_asks_for_a_gpu(spec):
    executors = spec["deploymentSpec"]["executors"]
    containers = {name: own["container"] for name, own in executors.items() if "container" in own}
    assert {container["image"] for container in containers.values()} == {"our/image"}
    assert {name: own["resources"] for name, own in containers.items() if "resources" in own} == {
        "Trainer_executor": {"accelerator": {"type": "NVIDIA_TESLA_T4", "count": "1"}}
    }
    tasks = spec["root"]["dag"]["tasks"]
    assert "ExampleValidator" in tasks["Transform"]["dependentTasks"]
    assert not any(task.get("cachingOptions") for task in tasks.values())


def play(spec, folder, blessed):
    """Stands in for the cluster: gives each container's entry point what Kubeflow would."""
    from tfx.orchestration.kubeflow.v2.container import kubeflow_v2_run_executor as entry

    tasks, made = spec["root"]["dag"]["tasks"], {}
    order = {name: task.get("dependentTasks", []) for name, task in tasks.items()}
    for name in graphlib.TopologicalSorter(order).static_order():
        container = spec["deploymentSpec"]["executors"][f"{name}_executor"].get("container")
        if not container:
            made[name] = {"model": blessed}
            continue
        inputs = tasks[name]["inputs"]
        links = {key: own["taskOutputArtifact"] for key, own in inputs.get("artifacts", {}).items()}
        made[name] = {
            key: [{"name": uri, "uri": uri, "type": own["artifactType"]}]
            for key, own in spec["components"][name]["outputDefinitions"]["artifacts"].items()
            for uri in [str(folder / name / key)]
        }
        call = {
            "inputs": {
                "parameterValues": {
                    key: own["runtimeValue"]["constant"]
                    for key, own in inputs["parameters"].items()
                },
                "artifacts": {
                    key: {"artifacts": made[link["producerTask"]][link["outputArtifactKey"]]}
                    for key, link in links.items()
                },
            },
            "outputs": {
                "artifacts": {key: {"artifacts": own} for key, own in made[name].items()},
                "outputFile": str(folder / name / "output.json"),
            },
        }
        _, executor, _, _, _, inputs_spec, *beam_args = container["args"]
        arguments = argparse.Namespace(
            executor_class_path=executor,
            json_serialized_invocation_args=json.dumps(call),
            json_serialized_inputs_spec_args=inputs_spec,
        )
        entry.main((arguments, beam_args))
        for key, own in json.loads((folder / name / "output.json").read_text())[
            "artifacts"
        ].items():
            made[name][key][0]["metadata"] = own["artifacts"][0].get("metadata", {})
    return made["Trainer"]["model"]


@pytest.mark.slow
def test_one_definition_serves_every_night_and_counts_no_day_twice(spec, tmp_path, deliver):
    deliver(tmp_path, "2025-01-01")
    first = play(spec, tmp_path / "first", [])
    deliver(tmp_path, "2025-01-02", day=1)
    play(spec, tmp_path / "again", play(spec, tmp_path / "second", first))
    bases = [PipelineLineage.of(str(tmp_path / "served" / version)).base for version in "123"]
    assert bases == [None, first[0]["uri"], first[0]["uri"]]

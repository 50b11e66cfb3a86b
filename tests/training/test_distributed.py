import json
import socket
from pathlib import Path

import numpy as np
import pytest

import fwfm_keras as fk
from tests import forked

SCRIPT = Path(__file__).with_name("distributed_run.py")


def train(how, folder, environments=({},)):
    outputs = [folder / f"{how}-{number}.npz" for number in range(len(environments))]
    processes = [
        forked.start(SCRIPT, how, folder, output, **variables)
        for output, variables in zip(outputs, environments, strict=True)
    ]
    try:
        for process in processes:
            process.join(600)
            assert process.exitcode == 0
    finally:
        for process in processes:
            process.kill()
    return [dict(np.load(output)) for output in outputs]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distributed")
    fk.data.generate_clicks(10, num_fields=7, click_rate=0.5).to_parquet(folder / "log.parquet")
    return folder


@pytest.fixture(scope="module")
def single(folder):
    return train("single", folder)[0]


def test_two_devices_give_the_weights_of_one(folder, single):
    (mirrored,) = train("mirrored", folder)
    for key, expected in single.items():
        np.testing.assert_allclose(mirrored[key], expected, atol=1e-5, err_msg=key)


def test_two_workers_give_the_weights_of_one(folder, single):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{free.getsockname()[1]}" for free in (a, b)]}
    tasks = [{"cluster": cluster, "task": {"type": "worker", "index": n}} for n in range(2)]
    for worker in train("multi_worker", folder, [{"TF_CONFIG": json.dumps(t)} for t in tasks]):
        for key in ("recipe", "served"):
            np.testing.assert_allclose(worker[key], single[key], atol=1e-5, err_msg=key)

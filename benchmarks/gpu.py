"""How far each preset's scores on a GPU are from those on the CPU, before and after training."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np

import fwfm_keras as fk
from benchmarks.workload import WORKLOADS

ROWS, BATCH_SIZE = 2048, 512


class Problem(NamedTuple):
    layout: fk.FieldLayout
    inputs: Any
    labels: Any
    options: dict[str, Any]


def plain_fields() -> Problem:
    workload = WORKLOADS["criteo"]
    layout = fk.FieldLayout({f"f{i}": min(size, 1000) for i, size in enumerate(workload.sizes)})
    return Problem(layout, *workload.draw(ROWS), {})


def ad_fields() -> Problem:
    """Two labels, a bias field, a shared history with attention, and a dense vector."""
    random, links = np.random.default_rng(0), {"history": "ad"}
    layout = fk.FieldLayout(
        {"site": 50, "ad": 300, "history": 300, "image": 18, "position": 6},
        {"history": 8, "image": 16},
        bias=["position"],
        shared=links,
        attended=links,
        dense=["image"],
    )
    ids = random.integers(2, np.repeat(layout.sizes, layout.lengths), (ROWS, layout.num_slots))
    values = np.ones(ids.shape, np.float32)
    history, image = layout.slots("history"), layout.slots("image")
    values[:, history] = (random.random((ROWS, 8)) < 0.7) / 8
    ids[:, image], values[:, image] = np.arange(2, 18), random.normal(0, 0.25, (ROWS, 16))
    clicks, conversions = (random.random((2, ROWS, 1)) < 0.3).astype(np.float32)
    labels = {"click": clicks, "conversion": np.where(clicks, conversions, np.nan)}
    return Problem(layout, {"ids": ids, "values": values}, labels, {"labels": list(labels)})


def scores(build: Callable[..., keras.Model], problem: Problem, device: str) -> list[Any]:
    def predict() -> Any:
        return keras.tree.flatten(model.predict(problem.inputs, BATCH_SIZE, verbose=0))

    random = np.random.default_rng(0)
    with keras.device(device):
        model = build(problem.layout, **problem.options)
        for weight in model.trainable_weights:
            weight.assign(random.normal(0, 0.05, weight.shape))
        model.compile(fk.optimizers.SparseAdagrad(0.01), "binary_crossentropy")
        before = predict()
        model.fit(problem.inputs, problem.labels, BATCH_SIZE, shuffle=False, verbose=0)
        return [before, predict()]


def main() -> None:
    problems = plain_fields(), ad_fields()
    print("| before training / after 4 steps | plain fields | an ad model |\n|---|---|---|")
    for name, build in fk.models.PRESETS.items():
        cells = [name]
        for problem in problems:
            on_gpu, on_cpu = (scores(build, problem, device) for device in ("gpu:0", "cpu:0"))
            before, after = np.abs(np.subtract(on_gpu, on_cpu))
            cells.append(f"{before.max():.0e} / {after.max():.0e}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

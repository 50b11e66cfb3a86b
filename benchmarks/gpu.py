"""How far each preset's scores on a GPU are from those on the CPU, before and after training."""

import keras
import numpy as np

import fwfm_keras as fk
from benchmarks.workload import WORKLOADS


def scores(preset: str, device: str) -> list[np.ndarray]:
    workload, random = WORKLOADS["criteo"], np.random.default_rng(0)
    layout = fk.FieldLayout({f"f{i}": min(size, 1000) for i, size in enumerate(workload.sizes)})
    ids, labels = workload.draw(2048)
    with keras.device(device):
        model = fk.models.PRESETS[preset](layout)
        model.set_weights([random.normal(0, 0.05, weight.shape) for weight in model.weights])
        model.compile(fk.optimizers.SparseAdagrad(0.01), "binary_crossentropy")
        before = model.predict(ids[:512], batch_size=512, verbose=0)
        model.fit(ids, labels, batch_size=512, shuffle=False, verbose=0)
        return [before, model.predict(ids[:512], batch_size=512, verbose=0)]


def main() -> None:
    print("| largest difference | before training | after 4 steps |\n|---|---|---|")
    for preset in fk.models.PRESETS:
        gaps = np.abs(np.subtract(scores(preset, "gpu:0"), scores(preset, "cpu:0")))
        print(f"| {preset} | {gaps[0].max():.0e} | {gaps[1].max():.0e} |", flush=True)


if __name__ == "__main__":
    main()

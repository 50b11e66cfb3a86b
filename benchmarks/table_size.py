"""The time of one FwFM step on the same batches, as the table grows around them."""

import statistics
import time

import fwfm_keras as fk
from benchmarks.workload import Workload

FIELDS, STEPS = 39, 100


def main() -> None:
    workload = Workload((10**4 // FIELDS,) * FIELDS, batch_size=4096, embedding_dim=16)
    ids, labels = workload.draw(STEPS * workload.batch_size)
    for rows in (10**4, 10**7):
        size = rows // FIELDS
        model = fk.models.FwFM(fk.FieldLayout({f"f{n}": size for n in range(FIELDS)}))
        model.compile(fk.optimizers.SparseAdagrad(), "binary_crossentropy")
        cases = {
            "the same ids, spread out": ids * (size // workload.sizes[0]),
            "ids drawn from all rows": Workload((size,) * FIELDS, 0, 0).draw(len(ids))[0],
        }
        for name, inputs in cases.items():
            times = []
            for _ in range(4):
                start = time.perf_counter()
                model.fit(inputs, labels, batch_size=workload.batch_size, verbose=0)
                times.append((time.perf_counter() - start) / STEPS)
            print(f"{rows:,} rows, {name}: {statistics.median(times[1:]) * 1e3:.1f} ms", flush=True)


if __name__ == "__main__":
    main()

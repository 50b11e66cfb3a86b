"""Our presets, called as the README calls them."""

import inspect

import fwfm_keras as fk
from benchmarks.trainers.worker import Run, serve
from benchmarks.workload import Workload


def build(preset: str, workload: Workload) -> tuple[Run, Run]:
    function = getattr(fk.models, preset)
    accepted = inspect.signature(function).parameters
    settings = {key: value for key, value in vars(workload).items() if key in accepted}
    if preset == "FFM":
        settings["embedding_dim"] = workload.ffm_dim
    layout = fk.FieldLayout({f"f{i}": size for i, size in enumerate(workload.sizes)})
    model = function(layout, **settings)
    model.compile(fk.optimizers.SparseAdagrad(), "binary_crossentropy")
    return (
        lambda ids, labels: model.fit(ids, labels, batch_size=workload.batch_size, verbose=0),
        lambda ids, _: model.predict(ids, batch_size=workload.batch_size, verbose=0),
    )


if __name__ == "__main__":
    serve(build)

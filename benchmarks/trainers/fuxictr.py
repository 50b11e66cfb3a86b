"""FuxiCTR 1.2.2 at its fastest: Adagrad, no L2, no gradient clipping and no data loader."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from fuxictr.features import FeatureMap
from fuxictr.pytorch import models

from benchmarks.trainers.worker import Run, serve
from benchmarks.workload import Workload


def build(preset: str, workload: Workload) -> tuple[Run, Run] | None:
    # FFMv2 is the same model as its FFM without the Python loop over pairs.
    name = {"FFM": "FFMv2", "DeepFwFM": "DeepFM"}.get(preset, preset)
    if not hasattr(models, name):
        return None
    features = FeatureMap("benchmark", "")
    features.num_fields = len(workload.sizes)
    for index, size in enumerate(workload.sizes):
        spec = {"type": "categorical", "vocab_size": size, "index": index}
        features.feature_specs[f"f{index}"] = spec
    model = getattr(models, name)(
        features,
        embedding_dim=workload.ffm_dim if preset == "FFM" else workload.embedding_dim,
        attention_dim=workload.attention_dim,
        cin_layer_units=list(workload.cin_units),
        hidden_units=list(workload.hidden_units),
        dnn_hidden_units=list(workload.hidden_units),
        residual_blocks=list(workload.hidden_units),
        linear_type="LW",
        optimizer="Adagrad",
        loss="binary_crossentropy",
        metrics=[],
        model_root="",
        verbose=0,
        gpu=0 if torch.cuda.is_available() else -1,
    )
    # It makes its optimiser before it moves the weights, which leaves Adagrad's sums behind.
    model.optimizer = torch.optim.Adagrad(model.parameters())
    for part in model.modules():  # Today's PyTorch wants its masks as booleans.
        for key, value in (vars(part) | part._parameters).items():
            if key.endswith("_mask"):
                value.data = value.data.bool()

    def batches(ids: np.ndarray, labels: np.ndarray) -> Iterator[Any]:
        columns = (torch.from_numpy(array).split(workload.batch_size) for array in (ids, labels))
        return zip(*columns, strict=True)

    def train(ids: np.ndarray, labels: np.ndarray) -> float:
        model.train()
        for batch in batches(ids, labels):
            model.optimizer.zero_grad()
            loss = model.add_loss(batch)
            loss.backward()
            model.optimizer.step()
        return loss.item()

    def predict(ids: np.ndarray, labels: np.ndarray) -> Any:
        model.eval()
        with torch.inference_mode():
            return torch.cat([model(batch)["y_pred"] for batch in batches(ids, labels)]).cpu()

    return train, predict


if __name__ == "__main__":
    serve(build)

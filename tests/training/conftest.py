import pytest

import fwfm_keras as fk


@pytest.fixture
def run(tmp_path):
    """Trains on a DataFrame as `fwfm train` would on its file."""

    def train(rows, fields, data=(), model=(), train=(), **options):
        rows.to_parquet(tmp_path / "log.parquet")
        config = fk.config.parse(
            {
                "name": "test",
                "data": {"train": "log.parquet", "label": "click", **dict(data)},
                "fields": fields,
                "model": dict(model),
                "train": dict(train),
            },
            tmp_path,
        )
        log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
        encoder.adapt(log.batches("train"), base=getattr(options.get("base"), "encoder", None))
        splits = log.batches("train"), log.batches("validation")
        return fk.training.train(config, encoder, *splits, progress=False, **options)

    return train


@pytest.fixture
def measure():
    def metrics(trained, rows, task="binary"):
        scores = trained.model(trained.encoder.encode(rows))
        return fk.analysis.metrics(rows["click"], scores, task)

    return metrics

import keras
import numpy as np
import pytest

import fwfm_keras as fk
from fwfm_keras.pruning.parts import Parts
from fwfm_keras.training.pruned import scored_by

PRUNE = {"mlp": 0.75, "pairs": 0.7, "embeddings": 0.5, "epochs": 2}
SETTINGS = {
    "name": "ads",
    "data": {"train": "unused.csv", "label": "click"},
    "fields": {name: {"kind": "categorical"} for name in "abcd"},
    "model": {
        "preset": "DeepFwFM",
        "embedding_dim": 8,
        "hidden_units": [256, 256],
        "batch_norm": True,
    },
    "train": {"epochs": 2, "batch_size": 64},
    "prune": PRUNE,
}
CONFIG = fk.config.parse(SETTINGS)


def clicks(seed, tokens="wxyz"):
    random = np.random.default_rng(seed)
    log = {name: random.choice(list(tokens), 2000) for name in "abcd"}
    return log | {"click": (log["a"] == log["c"]).astype("float32")}


def train(config, log, **options):
    encoder = fk.FieldEncoder(config.fields)
    encoder.adapt(log)
    batches = list(fk.data.to_batches(log, encoder.columns | {"click": "number"}))
    return fk.training.train(config, encoder, batches, batches, progress=False, **options)


def sizes(model):
    return [group.size for group in Parts(model).groups()]


class Epochs(keras.callbacks.Callback):
    """Counts the epochs that begin, and interrupts one of them."""

    def __init__(self, interrupt=None):
        super().__init__()
        self.count, self.interrupt = 0, interrupt

    def on_epoch_begin(self, epoch, logs=None):
        self.count += 1
        if self.count == self.interrupt:
            raise KeyboardInterrupt


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """A run that was interrupted halfway through the cuts, and the epochs that it then took."""
    folder, epochs = tmp_path_factory.mktemp("checkpoints"), Epochs()
    with pytest.raises(KeyboardInterrupt):
        train(CONFIG, clicks(0), checkpoints=folder, callbacks=[Epochs(interrupt=4)])
    return train(CONFIG, clicks(0), checkpoints=folder, callbacks=[epochs]), epochs.count


def test_an_interrupted_run_goes_on_to_a_small_good_model(resumed):
    trained, epochs = resumed
    assert epochs == 3
    assert [figures["epoch"] for figures in trained.history] == [1, 2, 3, 4, 5, 6]
    assert sizes(trained.model) == [4, 2, 64, 64]
    assert trained.metrics["auc"] > 0.99
    assert trained.metrics["dense_log_loss"] == trained.dense.metrics["log_loss"]
    assert trained.metrics["log_loss"] != trained.metrics["dense_log_loss"]


def test_the_export_holds_only_what_is_left(resumed, tmp_path):
    model, encoder, log = resumed[0].model, resumed[0].encoder, clicks(1)
    version = fk.export(model, encoder, tmp_path, config=CONFIG)
    stored = sum(file.stat().st_size for file in (version / "variables").iterdir())
    assert stored < 4 * CONFIG.model.build(encoder.layout).count_params() / 8
    expected = model(encoder.encode(log))
    with fk.serving.SessionModel(version) as session:
        np.testing.assert_allclose(session.run("columns", log)["outputs"], expected, atol=1e-6)
    np.testing.assert_allclose(fk.serving.load(version).predict(log), expected[:, 0], atol=1e-6)


def test_a_warm_start_goes_on_from_the_dense_model_and_prunes_it_afresh(resumed, tmp_path):
    resumed[0].save(tmp_path)
    known, starts = clicks(2), []
    encoder = fk.FieldEncoder(CONFIG.fields)
    encoder.adapt(log := clicks(1, tokens="vwxyz"))
    watch = keras.callbacks.LambdaCallback(
        on_train_begin=lambda _: starts.append(watch.model(encoder.encode(known)))
    )
    config = fk.config.parse(SETTINGS | {"prune": PRUNE | {"mlp": 0.5}})
    trained = train(config, log, base=tmp_path, callbacks=[watch])

    dense = resumed[0].dense
    np.testing.assert_allclose(starts[0], dense.model(dense.encoder.encode(known)), atol=1e-6)
    assert sizes(trained.model) == [4, 2, 128, 128]


def test_scored_rows_keep_a_down_sampled_model_calibrated(resumed):
    """On them, the loss is least at the scoring model's own predictions."""
    config = fk.config.parse(SETTINGS | {"data": SETTINGS["data"] | {"keep_negatives": 0.1}})
    model, encoder, log = resumed[0].dense.model, resumed[0].encoder, clicks(1)
    batches = fk.data.to_batches(log, encoder.columns | {"click": "number"})
    rows = fk.training.Rows(config, encoder, batches, training=True)
    scored = next(scored_by(model, rows).batches(len(rows)))
    scores = model(scored.inputs).numpy()

    loss = fk.losses.DownsampledCrossentropy(0.1)
    shifted = (odds * scores / (1 - scores + odds * scores) for odds in (0.9, 1, 1.1))
    assert np.argmin([loss(scored.labels, each) for each in shifted]) == 1
    assert set(next(rows.batches(len(rows))).labels) == {0, 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": {"preset": "FwFM"}}, "`prune` needs the preset DeepFwFM"),
        ({"prune": {"mlp": 90}}, "prune.mlp"),
        ({"prune": {"embedding": 0.5}}, "the nearest is `embeddings`"),
    ],
)
def test_a_bad_section_is_explained(change, message):
    with pytest.raises(fk.InputError, match=message):
        fk.config.parse(SETTINGS | change)

import keras
import numpy as np
import pytest

import fwfm_keras as fk
from fwfm_keras.pruning.parts import Parts
from fwfm_keras.training.warm import NotAlike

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
    "train": {"epochs": 2, "batch_size": 128},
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
    for key, stage in (("log_loss", trained.history[4:]), ("dense_log_loss", trained.history[:2])):
        assert trained.metrics[key] == min(figures["val_log_loss"] for figures in stage)


def test_the_export_holds_only_what_is_left(resumed, tmp_path):
    model, encoder, log = resumed[0].model, resumed[0].encoder, clicks(1)
    version = fk.export(model, encoder, tmp_path, config=CONFIG)
    stored = sum(file.stat().st_size for file in (version / "variables").iterdir())
    assert stored < 4 * CONFIG.model.build(encoder.layout).count_params() / 8
    expected = model(encoder.encode(log))
    with fk.serving.SessionModel(version) as session:
        np.testing.assert_allclose(session.run("columns", log)["outputs"], expected, atol=1e-6)
    np.testing.assert_allclose(fk.serving.load(version).predict(log), expected[:, 0], atol=1e-6)


def test_a_warm_start_trains_the_small_model_and_cuts_no_more(resumed, tmp_path):
    resumed[0].save(tmp_path)
    log, first = clicks(1, tokens="vwxyz"), []
    known = {name: np.array(list("wxyzw" if name == "a" else "wxyzx")) for name in "abcd"}
    start = keras.callbacks.LambdaCallback(
        on_train_begin=lambda _: first.extend(start.model.get_weights())
    )
    trained = train(CONFIG, log, base=tmp_path, callbacks=[start])
    assert len(trained.history) == 2
    assert sizes(trained.model) == sizes(resumed[0].model)

    trained.model.set_weights(first)
    before, after = (each.model(each.encoder.encode(known)) for each in (resumed[0], trained))
    np.testing.assert_allclose(after, before, atol=1e-6)


@pytest.mark.parametrize("prune", [None, PRUNE | {"mlp": 0.5}, PRUNE | {"pairs": 0.5}])
def test_a_base_that_was_pruned_otherwise_is_not_started_from(resumed, prune):
    with pytest.raises(NotAlike):
        train(fk.config.parse(SETTINGS | {"prune": prune}), clicks(1), base=resumed[0])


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

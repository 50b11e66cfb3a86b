import keras
import numpy as np
import pytest

import fwfm_keras as fk
from fwfm_keras.pruning import GradualPruning, shrink
from fwfm_keras.pruning.parts import Parts

LAYOUT = fk.FieldLayout(dict.fromkeys("abcde", 4))
IDS = np.random.default_rng(0).integers(1, 4, (512, 5), "int32")
LABELS = (IDS[:, 0] == IDS[:, 3]).astype("float32")
TARGETS = {"mlp": 0.75, "pairs": 0.8, "embeddings": 0.5}
# Dimensions, pairs, and each layer's units.
DENSE, PRUNED = [8, 10, 32, 16], [4, 2, 8, 4]


@pytest.fixture(scope="module")
def compiled():
    keras.utils.set_random_seed(0)
    model = fk.models.DeepFwFM(LAYOUT, 8, hidden_units=(32, 16), batch_norm=True)
    model.compile(fk.optimizers.SparseAdam(0.03), "binary_crossentropy")
    model.optimizer.build(model.trainable_variables)
    variables = [*model.weights, *model.optimizer.variables]
    return model, [(variable, variable.numpy()) for variable in variables]


@pytest.fixture
def model(compiled):
    """Untrained again, but with its steps compiled already."""
    model, start = compiled
    model._initial_epoch = None  # BackupAndRestore leaves this behind
    for variable, value in start:
        variable.assign(value)
    return model


def alive(model):
    return [int(group.alive().sum()) for group in Parts(model).groups()]


def fit(model, *callbacks, **arguments):
    """How much is alive after each epoch."""
    counts = []
    count = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: counts.append(alive(model)))
    model.fit(IDS, LABELS, 128, verbose=0, callbacks=[count, *callbacks], **arguments)
    return counts


@pytest.mark.parametrize("epochs", [10, 20])
def test_the_schedule_scales_to_the_run(model, epochs):
    counts = fit(model, GradualPruning(**TARGETS, start=0.2, end=0.7), epochs=epochs)
    tenths = counts[epochs // 10 - 1 :: epochs // 10]
    assert tenths[:2] == [DENSE] * 2
    assert tenths[6:] == [PRUNED] * 4
    assert [count[2] for count in tenths[2:6]] == [19, 13, 10, 9]  # 32 (1 - s) on the curve
    assert fk.analysis.metrics(LABELS, np.asarray(shrink(model)(IDS)))["auc"] > 0.99


def test_the_weakest_go_first(model):
    model.get_layer("pairs").set_weights([np.array([1, -9, 2, 3, -4, 5, 8, 6, 0.5, 7])])
    Parts(model).norms[1].gamma.assign(np.where(np.arange(16) % 4, 0.1, -3))
    fit(model, GradualPruning(**TARGETS), epochs=1)
    _, pairs, _, units = (np.flatnonzero(group.alive()).tolist() for group in Parts(model).groups())
    assert (pairs, units) == ([1, 6], [0, 4, 8, 12])


def worsening():
    return keras.callbacks.LambdaCallback(on_epoch_end=lambda n, logs: logs.update(val_loss=n))


def test_early_stopping_never_restores_an_unpruned_epoch(model):
    stop = keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    counts = fit(model, worsening(), GradualPruning(**TARGETS, then=[stop]), epochs=10)
    assert (len(counts), stop.best_epoch + 1) == (9, 7)
    assert alive(model) == PRUNED


def test_a_run_that_is_stopped_short_says_so(model):
    stop = keras.callbacks.EarlyStopping(patience=2)
    with pytest.warns(UserWarning, match="then="):
        fit(model, worsening(), GradualPruning(**TARGETS), stop, epochs=10)


def test_a_resumed_run_takes_up_the_schedule_where_it_was(model, compiled, tmp_path):
    def interrupt(epoch, logs):
        if epoch == 4:
            raise KeyboardInterrupt

    def callbacks():
        return GradualPruning(**TARGETS), keras.callbacks.BackupAndRestore(tmp_path)

    with pytest.raises(KeyboardInterrupt):
        fit(model, *callbacks(), keras.callbacks.LambdaCallback(interrupt), epochs=10)
    dead = [~group.alive() for group in Parts(model).groups()]
    for variable, value in compiled[1]:
        variable.assign(value)

    counts = fit(model, *callbacks(), epochs=10)
    assert [count[2] for count in counts] == [10, 9, 8, 8, 8, 8]
    for group, mask in zip(Parts(model).groups(), dead, strict=True):
        assert mask.any()
        assert not group.alive()[mask].any()


def test_a_second_run_keeps_what_the_first_pruned(model):
    fit(model, GradualPruning(**TARGETS), epochs=2)
    assert fit(model, GradualPruning(**TARGETS), epochs=5) == [PRUNED] * 5


@pytest.mark.parametrize("arguments", [{"mlp": 1}, {"pairs": -0.1}, {"mlp": 90}, {"start": 0.8}])
def test_bad_shares_are_named(arguments):
    with pytest.raises(fk.InputError, match=f"`{next(iter(arguments))}`"):
        GradualPruning(**arguments)


def test_a_run_of_unknown_length_is_refused(model):
    batches = ((IDS[:128], LABELS[:128]) for _ in range(9))
    with pytest.raises(fk.InputError, match="steps_per_epoch"):
        model.fit(batches, callbacks=[GradualPruning()], shuffle=False, verbose=0)

import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk
from fwfm_keras.data import click_fields, generate_clicks

FIELDS = {"ad": fk.Categorical(min_count=1), "site": fk.Categorical(), "price": fk.Bucketized(3)}
MONDAY = pd.DataFrame({"ad": list("aaabbc"), "site": list("xxyyxy"), "price": [1.0, 2, 3, 4, 5, 6]})
TUESDAY = MONDAY.assign(ad=list("cccdda"), price=100.0)
TUESDAY.loc[6] = ["b", "y", 7.0]


def adapted(rows, base=None, fields=FIELDS):
    encoder = fk.FieldEncoder(fields)
    encoder.adapt(rows, base=base)
    return encoder


@pytest.mark.parametrize("kind", [fk.optimizers.SparseAdagrad, fk.optimizers.SparseAdam])
@pytest.mark.parametrize("preset", [fk.models.FwFM, fk.models.DeepFM])
def test_known_tokens_keep_their_scores_and_state(preset, kind):
    old_encoder = adapted(MONDAY)
    encoder = adapted(TUESDAY, base=old_encoder)
    old, new = preset(old_encoder.layout, 4), preset(encoder.layout, 4)
    for model in (old, new):
        model.compile(kind(), "binary_crossentropy", run_eagerly=True)
    taught, labels = MONDAY.assign(ad=list("a?abbc")), np.array([1.0, 1, 0, 0, 1, 0])
    old.train_on_batch(old_encoder.encode(taught), labels)
    fk.warm_start(new, encoder, old, old_encoder)

    probe = MONDAY.assign(ad=list("abcd?a"))
    assert not np.array_equal(encoder.encode(probe), old_encoder.encode(probe))
    np.testing.assert_allclose(
        new(encoder.encode(probe)), old(old_encoder.encode(probe)), atol=1e-7
    )
    # With the optimiser's state carried over, the next step is the same too.
    for model, its_encoder in ((old, old_encoder), (new, encoder)):
        model.train_on_batch(its_encoder.encode(MONDAY), labels)
    np.testing.assert_allclose(
        new(encoder.encode(probe)), old(old_encoder.encode(probe)), atol=1e-6
    )


@pytest.mark.parametrize(
    ("make_encoder", "width", "reason"),
    [
        (lambda old: adapted(TUESDAY), 4, "'price' had other edges"),
        (lambda old: adapted(TUESDAY, old), 8, "other layers or other layer sizes"),
        (lambda old: adapted(TUESDAY, old, dict(reversed(FIELDS.items()))), 4, "were ad, site"),
        (lambda old: adapted(TUESDAY, old, FIELDS | {"ad": fk.Hashed(9)}), 4, "was categorical"),
    ],
)
def test_weights_that_would_mean_something_else_are_refused(make_encoder, width, reason):
    old_encoder = adapted(MONDAY)
    encoder = make_encoder(old_encoder)
    new, old = fk.models.FM(encoder.layout, width), fk.models.FM(old_encoder.layout, 4)
    with pytest.raises(fk.InputError, match=reason):
        fk.warm_start(new, encoder, old, old_encoder)


def test_a_warm_start_is_as_good_after_one_epoch(run, tmp_path):
    run(generate_clicks(20_000), click_fields()).save(tmp_path / "monday")
    tuesday = generate_clicks(20_000, seed=1, day=1)
    cold = run(tuesday, click_fields(), train={"patience": 3})  # the warm start's own schedule
    warm = run(tuesday, click_fields(), base=fk.training.Trained.load(tmp_path / "monday"))
    losses = [epoch["val_log_loss"] for epoch in cold.history]
    assert warm.history[0]["val_log_loss"] < min(0.995 * losses[0], 1.003 * min(losses))


AD_FIELDS = {
    "history": fk.MultiCategorical(share="ad", pooling="attention", separator="|"),
    "ad": fk.Categorical(min_count=1),
    "position": fk.Categorical(min_count=1, bias=True),
    "site": fk.Categorical(min_count=1),
}


@pytest.mark.parametrize(
    ("preset", "before", "after", "kept"),
    [
        (fk.models.FM, None, ["click", "buy"], [("score", "click")]),
        (fk.models.FwFM, ["click", "buy"], None, [("click", "score")]),
        (fk.models.FFM, ["click", "buy", "like"], ["buy", "click"], [("buy",) * 2, ("click",) * 2]),
    ],
)
def test_heads_shared_rows_and_bias_fields_keep_their_scores(preset, before, after, kept):
    monday = MONDAY.assign(history=["a|b", "", "c", "b", "a|c", "e"], position=[1, 1, 2, 2, 3, 1])
    tuesday = monday.assign(ad=list("cccdda"), position=[3, 3, 3, 4, 2, 1])
    old_encoder = adapted(monday, fields=AD_FIELDS)
    encoder = adapted(tuesday, old_encoder, AD_FIELDS)
    old, new = preset(old_encoder.layout, 2, labels=before), preset(encoder.layout, 2, labels=after)
    random = np.random.default_rng(0)
    old.set_weights([random.uniform(0.1, 0.5, weight.shape) for weight in old.weights])
    for model in (old, new):
        model.compile(fk.optimizers.SparseAdam(), "binary_crossentropy")
        model.optimizer.build(model.trainable_variables)
    for layer in old.layers:
        if isinstance(layer, fk.layers.FieldBias):  # As in training, no reserved id is counted.
            layer.centre([(old_encoder.encode(monday), None)])
            layer.counts.assign(np.round(layer.counts))
    fk.warm_start(new, encoder, old, old_encoder)
    for old_name, name in kept:
        expected = fk.models.heads(old)[old_name](old_encoder.encode(monday))
        found = fk.models.heads(new)[name](encoder.encode(monday))
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_an_old_encoder_that_was_adapted_again_is_refused():
    old, new = (fk.FieldEncoder({"site": fk.Categorical(min_count=1)}) for _ in range(2))
    old.adapt({"site": ["a", "a", "b"]})
    old_model = fk.models.LR(old.layout)
    old.adapt({"site": ["a", "b", "b"]})
    new.adapt({"site": ["b", "c"]}, base=old)
    with pytest.raises(fk.InputError, match="not on its encoder's layout"):
        fk.warm_start(fk.models.LR(new.layout), new, old_model, old)

import functools

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.serving.ranking import Ranker
from fwfm_keras.serving.scorer import Scorer

COMBINATIONS = [["user"], ["ad", "price"], ["user", "ad"], ["site", "price"]]
FIELDS = {
    **{"_".join(of): fk.TargetStats(of, "click") for of in COMBINATIONS},
    "site": fk.Categorical(),
    "price": fk.Bucketized(3),
}
ITEMS = pd.DataFrame({"ad": list("abcd"), "price": np.float32([1, 2.5, np.nan, 1])})


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    log = ITEMS.sample(600, replace=True, random_state=0).reset_index(drop=True)
    for name, size in (("user", 30), ("site", 20)):
        log[name] = random.integers(size, size=len(log)).astype(str)
    return log.assign(click=random.random(len(log)) < 0.3)


@pytest.fixture(scope="module")
def encoder(log):
    encoder = fk.FieldEncoder(FIELDS)
    encoder.adapt(log)
    return encoder


def expected_ranking(model, encoder, contexts):
    """The scores of `ITEMS`, for each context."""
    pairs = contexts[["user", "site"]].merge(ITEMS, how="cross")
    return model(encoder.for_serving().encode(pairs)).numpy().reshape(-1, len(ITEMS))


def test_an_export_scores_every_row_as_a_new_one(log, encoder, randomized, tmp_path):
    model, rows = randomized(fk.models.FwFM(encoder.layout, 4)), log[:50].drop(columns="click")
    version = fk.export(model, encoder, tmp_path, catalog=ITEMS, item_key="ad")
    expected = model(encoder.for_serving().encode(rows)).numpy()
    assert np.abs(model(encoder.encode(rows)) - expected).mean() > 0.01

    request = {name: column.to_numpy() for name, column in rows.items()}
    with fk.serving.SessionModel(version) as session:
        assert set(session.signatures["columns"].inputs) == set(rows)
        np.testing.assert_allclose(session.run("columns", request)["outputs"], expected, atol=1e-6)
        ranked = session.run("rank", request | {"candidates": [ITEMS["ad"]] * len(rows)})
    np.testing.assert_allclose(ranked["scores"], expected_ranking(model, encoder, rows), atol=1e-6)

    served = fk.serving.load(version)
    np.testing.assert_allclose(served.predict(rows), expected.ravel(), atol=1e-6)
    assert "counted" not in (version / "assets.extra/encoder.json").read_text()
    assert not any(field.cells for field in served.encoder.fitted[:4])


@pytest.mark.parametrize(
    "preset",
    [
        fk.models.FFM,
        functools.partial(fk.models.FmFM, embedding_dim=3),
        functools.partial(fk.models.FwFM, embedding_dim=3, linear="FiLV"),
        functools.partial(fk.models.FwFM, embedding_dim=3, linear="FeLV"),
        fk.models.LR,
    ],
)
def test_rank_equals_the_model_for_a_statistic_of_both_sides(preset, log, encoder, randomized):
    model = randomized(preset(encoder.layout))
    ranker = Ranker(Scorer(model, encoder), fk.serving.Catalog.read(ITEMS, "ad", encoder))
    context = {name: tf.constant(log[name][:5]) for name in ("user", "site")}
    scores = ranker(context, tf.constant([[*ITEMS["ad"], "not listed"]] * 5))["prediction"].numpy()
    np.testing.assert_allclose(scores[:, :-1], expected_ranking(model, encoder, log[:5]), atol=1e-5)

    inputs = encoder.encode(log[:5].assign(ad="not listed", price=99))
    inputs["ids"][:, -1] = fk.fields.UNSEEN  # the price's bucket
    np.testing.assert_allclose(scores[:, -1:], model(inputs), atol=1e-5)


def test_towers_refuse_a_statistic_of_both_sides(encoder):
    catalog = fk.serving.Catalog.read(ITEMS, "ad", encoder)
    with pytest.raises(fk.InputError, match="'user_ad' reads both the context and the item"):
        fk.serving.Towers(fk.models.FM(encoder.layout), encoder, catalog)

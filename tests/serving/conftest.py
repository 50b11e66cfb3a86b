import types

import numpy as np
import pandas as pd
import pytest

import fwfm_keras as fk

FIELDS = {
    "site": fk.Categorical(min_count=1),
    "ad": fk.Categorical(min_count=1),
    "price": fk.Numeric(),
    "user": fk.Hashed(20),
    "tags": fk.MultiCategorical(min_count=1),
    "visits": fk.Bucketized(3),
    "when": fk.Timestamp(),
}


@pytest.fixture(scope="session")
def randomized():
    """Gives a model weights that are large enough for every term to matter."""

    def randomize(model):
        random = np.random.default_rng(0)
        for weight in model.trainable_weights:
            weight.assign(random.normal(0, 0.25, weight.shape))
        return model

    return randomize


@pytest.fixture(scope="session")
def rows():
    """Blanks, lists, non-ASCII text, and in the last row values that training did not see."""
    return pd.DataFrame(
        {
            "site": ["secret.example", "广告", "", "7", " 7.0", "unseen"],
            "ad": ["1", "2", "3", "1", "", "99"],
            "price": np.float32([0, 2.5, np.nan, -3, 1e9, 4]),
            "user": ["u1", "é", "", "u1", "u2", "u9"],
            "tags": ["a|b", "", "b", "x\ny|a|a", "0", "new|a|b|0"],
            "visits": np.float32([0, 1, 5, np.nan, 9, -1]),
            "when": ["2024-05-17 09:30", "", "1700000000", "2024-05-18", "NaT", "soon"],
        }
    )


@pytest.fixture(scope="session")
def encoder(rows):
    encoder = fk.FieldEncoder(FIELDS)
    encoder.adapt(rows[:-1])
    return encoder


@pytest.fixture(scope="session")
def items(rows):
    """A catalogue whose key, `ad`, is a field too."""
    return rows[["tags", "ad", "price"]].iloc[[0, 1, 2, 5]].assign(title="not a field")


@pytest.fixture(scope="session")
def exported(encoder, items, rows, randomized, tmp_path_factory):
    """An FwFM with a catalogue, and what `model.predict` says of `rows`."""
    model = randomized(fk.models.FwFM(encoder.layout, 6))
    folder = tmp_path_factory.mktemp("models") / "ads"
    version = fk.export(
        model, encoder, folder, catalog=items, item_key="ad", metrics={"auc": np.float32(0.75)}
    )
    scores = model.predict(encoder.encode(rows), verbose=0)
    return types.SimpleNamespace(model=model, version=version, scores=scores)


@pytest.fixture(scope="session")
def session(exported):
    with fk.serving.SessionModel(exported.version) as session:
        yield session


@pytest.fixture(scope="session")
def small_encoder():
    encoder = fk.FieldEncoder({"a": fk.Categorical(1), "b": fk.Categorical(1)})
    encoder.adapt({"a": ["x", "y"], "b": ["p", "q"]})
    return encoder

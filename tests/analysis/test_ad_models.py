"""Explanations of models with several labels, bias fields, histories and dense vectors."""

import keras
import numpy as np
import pytest
from scipy import special

import fwfm_keras as fk
from fwfm_keras.analysis import explain, mutual_information, term_model

LABELS = ["click", "conversion"]
LAYOUT = fk.FieldLayout(
    {"position": 6, "ad": 9, "history": 9, "image": 6},
    {"history": 3, "image": 4},
    bias=["position"],
    shared={"history": "ad"},
    attended={"history": "ad"},
    dense=["image"],
)


def encoded(count):
    random = np.random.default_rng(0)
    ids = random.integers(2, [6, 9, 9, 9, 9], (count, 5))
    ids = np.hstack([ids, np.tile(np.arange(2, 6), (count, 1))]).astype("int32")
    values = np.hstack([np.ones((count, 5)), random.standard_normal((count, 4))])
    return {"ids": ids, "values": values.astype("float32")}


ROWS = encoded(40)


@pytest.mark.parametrize("preset", ["FFM", "AFM", "Poly2", "DeepFwFM"])
def test_each_labels_terms_add_up_and_show_a_bias_field_once(preset, randomize):
    model = randomize(getattr(fk.models, preset)(LAYOUT, labels=LABELS), 0.15)
    model(ROWS, training=True)  # The bias field's term counts the positions.
    scores = keras.ops.convert_to_numpy(model(ROWS)["conversion"]).ravel()
    table = explain(model, ROWS, label="conversion", reference=ROWS)
    np.testing.assert_allclose(special.expit(table.sum(axis=1)), scores, atol=1e-5)
    [own] = [column for column in table if "position" in column]
    assert table[own].std() > 0.01
    assert ("pairs", "ad", "history") in table

    terms = term_model(fk.models.heads(model)["conversion"], served=True, reference=ROWS)
    served = sum(keras.ops.convert_to_numpy(part).sum(axis=1) for part in terms(ROWS).values())
    np.testing.assert_allclose(served, table.drop(columns=own).sum(axis=1), atol=1e-5)


@pytest.mark.parametrize(
    ("label", "message"), [(None, "Choose one, as in `label='click'`"), ("sale", "no label 'sale'")]
)
def test_a_model_of_several_labels_asks_for_one(label, message):
    with pytest.raises(fk.InputError, match=message):
        explain(fk.models.LR(LAYOUT, labels=LABELS), ROWS, label=label)
    with pytest.raises(fk.InputError, match=message):
        mutual_information(LAYOUT, ROWS, dict.fromkeys(LABELS, np.ones(40)), label=label)


def test_mutual_information_uses_a_labels_rows_and_a_vectors_main_direction():
    rows, random = encoded(2000), np.random.default_rng(1)
    hidden = 5 * random.standard_normal(2000)
    rows["values"][:, 5:] += hidden[:, None] * [1, -1, 1, -1]  # The sum of a vector hides this.
    click = random.random(2000) < 0.5
    labels = {"click": click, "conversion": np.where(click, hidden > 0, np.nan)}
    found = mutual_information(LAYOUT, rows, labels, label="conversion").raw
    clicked = {key: array[click] for key, array in rows.items()}
    np.testing.assert_allclose(found, mutual_information(LAYOUT, clicked, hidden[click] > 0).raw)
    assert list(found) == ["ad", "history", "image"]
    assert found.loc["image", "image"] > 0.55 > 0.01 > found.loc["ad", "ad"]

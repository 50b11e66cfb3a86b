import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_keras.cli.main import app


def vectors_of(table):
    return np.array(table["vector"].to_pylist())


def field_vectors(model, encoder, rows, field):
    vectors = model.get_layer("embedding")(encoder.for_serving().encode(rows))
    return vectors.numpy()[:, encoder.layout.names.index(field)]


def test_the_command_writes_each_token_with_its_vector(ads, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["embeddings", str(ads.version), "--field", "history"])
    assert result.stdout == "Wrote history-embeddings.parquet: 5 vectors of dimension 4.\n"
    table = pd.read_parquet("history-embeddings.parquet")
    assert sorted(table["token"]) == ["a", "b", "c", "d", "gone"]
    # The history has the embeddings of `ad`.
    rows = ads.rows[:5].assign(ad=list(table["token"]))
    expected = field_vectors(ads.model, ads.encoder, rows, "ad")
    np.testing.assert_array_equal(np.stack(table["vector"]), expected)

    ads.log[["site", "price"]].to_csv("log.csv", index=False)
    options = ["--field", "hashed", "--values", "log.csv", "--output", "cross.parquet"]
    CliRunner().invoke(app, ["embeddings", str(ads.version), *options], catch_exceptions=False)
    table, rows = pd.read_parquet("cross.parquet"), ads.log.drop_duplicates(["site", "price"])
    assert list(table) == ["site", "price", "vector"]
    expected = field_vectors(ads.model, ads.encoder, rows, "hashed")
    np.testing.assert_array_equal(np.stack(table["vector"]), expected)


@pytest.mark.parametrize("field", ["history", "price", "band", "content"])
def test_values_get_the_vectors_that_the_model_sees(ads, field):
    (column,) = ads.encoder.fields[field].reads(field)
    rows = ads.rows if field == "content" else ads.rows.drop_duplicates(column)
    table = fk.serving.embeddings(ads.model, ads.encoder, field, ads.rows[[column]])
    expected = field_vectors(ads.model, ads.encoder, rows, field)
    np.testing.assert_allclose(vectors_of(table), expected, atol=1e-6)


def test_other_presets(small_encoder, randomized):
    layout = small_encoder.layout
    model = randomized(fk.models.LR(layout))
    table = fk.serving.embeddings(model, small_encoder, "b")
    np.testing.assert_array_equal(vectors_of(table), model.get_layer("linear").weights[0][-2:])
    for model in (
        fk.models.FwFM(layout, 3, linear="FeLV"),
        fk.models.FM(layout, 3, within_lists=True),
    ):
        assert vectors_of(fk.serving.embeddings(model, small_encoder, "b")).shape == (2, 3)


@pytest.mark.parametrize(
    ("field", "message"),
    [("hashed", "--values FILE"), ("position", "bias field"), ("site", "fields are 'site_ad'")],
)
def test_a_field_without_tokens_is_refused(ads, field, message):
    with pytest.raises(fk.InputError, match=message):
        fk.serving.embeddings(ads.model, ads.encoder, field)

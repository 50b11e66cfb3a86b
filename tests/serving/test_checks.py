"""Models that an export must refuse, because it would serve wrong scores."""

import keras
import pytest

import fwfm_keras as fk
from fwfm_keras.serving.checks import check_layout

ROWS = {"site": list("aaabb"), "ad": list("xxxxx"), "price": [1, 2, 3, 4, 5], "y": [0, 1, 0, 1, 1]}
OTHERS = ROWS | {"site": list("aabbb"), "price": [2, 4, 6, 8, 10]}


def adapted(rows, **fields):
    encoder = fk.FieldEncoder(fields)
    encoder.adapt(rows)
    return encoder


@pytest.mark.parametrize(
    "field",
    [
        fk.Categorical(column="site"),
        fk.Cross(["site", "ad"], min_count=1),
        fk.Bucketized(2, column="price"),
        fk.Numeric(column="price"),
    ],
)
def test_an_encoder_of_equal_sizes_and_other_meanings_is_refused(field, tmp_path):
    encoder = adapted(ROWS, own=field)
    model = fk.models.ClickModel.from_config(fk.models.LR(encoder.layout).get_config())
    for same in (adapted(ROWS, own=field), fk.FieldEncoder.from_json(encoder.to_json())):
        check_layout(model, same)
    encoder.adapt(OTHERS)
    with pytest.raises(fk.InputError, match=r"'own'.*adapted again"):
        fk.export(model, encoder, tmp_path)
    with pytest.raises(fk.InputError, match="warm_start"):
        fk.models.copy_embeddings(fk.models.LR(encoder.layout), model)
    by_hand = fk.FieldLayout({"own": encoder.layout.sizes[0]}, has_values=encoder.layout.has_values)
    assert by_hand == encoder.layout
    check_layout(fk.models.LR(by_hand), encoder)


def test_other_target_statistics_give_the_ids_no_other_meaning():
    encoder = adapted(ROWS, site=fk.Categorical(), seen=fk.TargetStats(of=["site"], label="y"))
    assert list(encoder.layout.digests) == ["site"]
    for other in (encoder.recounted(OTHERS), encoder.for_serving()):
        assert other.layout.digests == encoder.layout.digests


def test_a_model_without_a_term_for_its_bias_field_is_refused(tmp_path):
    encoder = adapted(ROWS, ad=fk.Categorical(), site=fk.Categorical(bias=True))
    ids = encoder.layout.inputs()
    logit = fk.layers.LinearLW(encoder.layout)(ids)
    with pytest.raises(fk.InputError, match=r"'site'.*FieldBias"):
        fk.export(keras.Model(ids, logit), encoder, tmp_path)
    check_layout(keras.Model(ids, logit + fk.layers.FieldBias(encoder.layout)(ids)), encoder)

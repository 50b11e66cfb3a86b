import numpy as np
import pytest
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.errors import InputError
from fwfm_keras.fields import MISSING

VECTORS = np.random.default_rng(0).normal(size=(200, 5))


def test_each_component_is_standardised_whatever_its_scale(adapted):
    expected = (VECTORS - VECTORS.mean(axis=0)) / VECTORS.std(axis=0) / 5**0.5
    raw = VECTORS * [1e-12, 1, 1e20, 0.05, 3] + [0, 0, 0, -122.4, 1000]
    inputs = adapted(fk.Vector(), raw).encode({"x": raw})
    np.testing.assert_allclose(inputs["values"], expected, atol=1e-3)
    assert (inputs["ids"] == np.arange(2, 7)).all()


def test_blanks_gaps_outliers_and_constants(adapted):
    encoder = adapted(fk.Vector(), [[0, 0, 0.1, 0], None, [2, 2, 0.1, np.nan]])
    inputs = encoder.encode({"x": [None, [np.nan, 3e38, 0.1, 0]]})
    assert inputs["values"].tolist() == [[1, 0, 0, 0], [0, 3, 0, 0]]
    assert inputs["ids"][:, 0].tolist() == [MISSING, 2]
    assert encoder.encode({"x": [None]})["values"].tolist() == [[1, 0, 0, 0]]
    assert encoder.coverage({"x": [None, [1, 1, 1, 1]]}).loc["x", "blank"] == 0.5


def test_another_length_is_refused(adapted):
    encoder = adapted(fk.Vector(), VECTORS)
    with pytest.raises(InputError, match="length of 2, but the field takes 5"):
        encoder.encode({"x": [[1, 2]]})
    with pytest.raises(InputError, match="length 5, not 1"):
        encoder.rules({"x": tf.ones([3, 1])})
    with pytest.raises(InputError, match=r"different lengths: \[2, 5\]"):
        encoder.adapt([{"x": VECTORS}, {"x": VECTORS[:, :2]}])


def test_only_blanks_need_a_size(adapted):
    with pytest.raises(InputError, match="Set its `size`"):
        adapted(fk.Vector(), [None])
    assert adapted(fk.Vector(3), [None]).layout.lengths == (3,)


def test_a_warm_start_keeps_the_scales_unless_the_length_changes(adapted):
    old, new = adapted(fk.Vector(), VECTORS), fk.FieldEncoder({"x": fk.Vector()})
    for later in (VECTORS + 1, [None]):
        new.adapt({"x": later}, base=old)
        assert new.fitted == old.fitted
    new.adapt({"x": VECTORS[:, :2]}, base=old)
    assert new.layout.lengths == (2,)
    assert not set(new.row_keys()[2:]) & set(old.row_keys())

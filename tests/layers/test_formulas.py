"""Each layer against its formula, written out as slow loops."""

import itertools

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras.ops import convert_to_numpy as to_numpy

import fwfm_keras as fk
from fwfm_keras import layers


def pairs(e):
    return list(itertools.combinations(range(len(e)), 2))


def softmax(scores):
    return np.exp(scores - np.max(scores)) / np.exp(scores - np.max(scores)).sum()


def attention(items, kernel, bias, query):
    return softmax(np.array([np.maximum(z @ kernel + bias, 0) @ query[:, 0] for z in items]))


def products(e):
    return np.array([e[i] * e[j] for i, j in pairs(e)])


def ffm(e):
    vectors = e.reshape(len(e), len(e) - 1, -1)
    return [vectors[i, j - 1] @ vectors[j, i] for i, j in pairs(e)]


def afm(e, projection, *network):
    return attention(products(e), *network) * (products(e) @ projection[:, 0])


def cin(e, *weights):
    maps, total = e, 0
    for kernel, head in zip(
        weights[: len(weights) // 2], weights[len(weights) // 2 :], strict=True
    ):
        kernel = kernel.reshape(len(maps), len(e), -1)
        grid = list(itertools.product(range(len(maps)), range(len(e))))
        maps = np.array(
            [sum(kernel[i, j, h] * maps[i] * e[j] for i, j in grid) for h in range(len(head))]
        )
        total += maps.sum(axis=1) @ head
    return total


def mlp(e, w1, b1, w2, b2):
    return np.maximum(e.ravel() @ w1 + b1, 0) @ w2 + b2


def anova(order):
    return lambda e: [sum(np.prod(s, axis=0).sum() for s in itertools.combinations(e, order))]


# Each takes one row's vectors and the layer's weights.
PAIR_TERMS = {
    "fm": (layers.FMInteraction, lambda e: [e[i] @ e[j] for i, j in pairs(e)]),
    "fwfm": (layers.FwFMInteraction, lambda e, r: r * [e[i] @ e[j] for i, j in pairs(e)]),
    "fmfm": (
        layers.FmFMInteraction,
        lambda e, m: [e[i] @ m[p] @ e[j] for p, (i, j) in enumerate(pairs(e))],
    ),
    "fvfm": (lambda: layers.FmFMInteraction("vector"), lambda e, g: (products(e) * g).sum(axis=1)),
    "ffm": (layers.FFMInteraction, ffm),
    "afm": (lambda: layers.AFMInteraction(3, dropout=0.5), afm),
}
OUTPUTS = {
    **{
        name: (make, lambda *row, terms=terms: [np.sum(terms(*row))])
        for name, (make, terms) in PAIR_TERMS.items()
    },
    "products": (layers.PairwiseProducts, products),
    "bi": (layers.BiInteraction, lambda e: products(e).sum(axis=0)),
    "pooling": (lambda: layers.AttentionPooling(3), lambda e, *w: attention(e, *w) @ e),
    "filv": (layers.LinearFiLV, lambda e, w: [(e * w).sum()]),
    "anova3": (lambda: layers.AnovaInteraction(3), anova(3)),
    "anova4": (lambda: layers.AnovaInteraction(4), anova(4)),
    "cin1": (lambda: layers.CompressedInteraction([3]), cin),
    "cin3": (lambda: layers.CompressedInteraction([3, 2, 2]), cin),
    "mlp": (lambda: layers.MLP([5], dropout=0.5), mlp),
}


def built(make, shape, seed=0):
    random = np.random.default_rng(seed)
    layer, vectors = make(), random.normal(0, 0.7, shape).astype("float32")
    layer(vectors)
    layer.set_weights([random.normal(0, 0.7, weight.shape) for weight in layer.weights])
    return layer, vectors


def slowly(formula, layer, vectors):
    return [formula(row.astype("float64"), *layer.get_weights()) for row in vectors]


@pytest.mark.parametrize("name", OUTPUTS)
@settings(max_examples=4, deadline=None, derandomize=True)
@given(rows=st.integers(1, 3), fields=st.integers(4, 6), dim=st.integers(1, 2))
def test_output(name, rows, fields, dim):
    make, formula = OUTPUTS[name]
    layer, vectors = built(make, (rows, fields, dim * (fields - 1)))
    output = to_numpy(layer(vectors))
    np.testing.assert_allclose(output, slowly(formula, layer, vectors), rtol=1e-4, atol=1e-4)
    assert layer.compute_output_shape(vectors.shape)[1:] == output.shape[1:]


@pytest.mark.parametrize("fields", [2, 5])
@pytest.mark.parametrize("name", PAIR_TERMS)
def test_pair_terms(name, fields):
    make, formula = PAIR_TERMS[name]
    layer, vectors = built(make, (3, fields, 8))
    expected = slowly(formula, layer, vectors)
    np.testing.assert_allclose(to_numpy(layer.pair_terms(vectors)), expected, atol=1e-4)


@pytest.mark.parametrize("name", OUTPUTS)
def test_gradients_match_finite_differences(name):
    """Several layers write their own gradients."""
    tf = pytest.importorskip("tensorflow")
    make, formula = OUTPUTS[name]
    layer, vectors = built(make, (2, 4, 3))
    inputs = tf.constant(vectors)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        loss = tf.reduce_sum(tf.square(layer(inputs)))
    gradients = tape.gradient(loss, [inputs, *layer.trainable_weights])

    point = [array.astype("float64") for array in (vectors, *layer.get_weights())]
    for index, gradient in enumerate(gradients):
        direction = np.random.default_rng(index).normal(size=point[index].shape)
        losses = []
        for step in (1e-6, -1e-6):
            rows, *weights = (
                x + step * direction if n == index else x for n, x in enumerate(point)
            )
            losses.append(np.square([formula(row, *weights) for row in rows]).sum())
        found = np.sum(tf.convert_to_tensor(gradient) * direction)
        assert found == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-3, abs=1e-3)


def test_fwfm_with_unit_weights_and_ffm_with_tied_vectors_are_fm():
    fwfm, vectors = built(layers.FwFMInteraction, (7, 5, 4))
    fwfm.set_weights([np.ones(10)])
    fm = to_numpy(layers.FMInteraction()(vectors))
    np.testing.assert_allclose(to_numpy(fwfm(vectors)), fm, atol=1e-5)
    np.testing.assert_allclose(
        to_numpy(layers.FFMInteraction()(np.tile(vectors, 4))), fm, atol=1e-5
    )


def test_residual_unit():
    layer, x = built(lambda: layers.ResidualUnit(3), (4, 6))
    w1, b1, w2, b2 = layer.get_weights()
    expected = np.maximum(x + np.maximum(x @ w1 + b1, 0) @ w2 + b2, 0)
    np.testing.assert_allclose(to_numpy(layer(x)), expected, atol=1e-5)


def test_afm_drops_components_in_training_and_penalises_only_its_matrix():
    layer, vectors = built(lambda: layers.AFMInteraction(3, dropout=0.5, l2=0.1), (1, 3, 1))
    plain = float(to_numpy(layer(vectors))[0, 0])
    dropped = to_numpy(layer(np.repeat(vectors, 100, axis=0), training=True))
    np.testing.assert_allclose(np.unique(dropped.round(5)), sorted([0, 2 * plain]), atol=1e-4)
    (penalty,) = layer.losses
    assert float(penalty) == pytest.approx(0.1 * np.square(to_numpy(layer.pooling.kernel)).sum())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.FwFMInteraction()(keras.Input((8,))), r"\(batch, fields, dim\)"),
        (lambda: layers.FMInteraction()(keras.Input((1, 8))), "at least 2.*use LR"),
        (lambda: layers.FFMInteraction()(keras.Input((4, 8))), "multiple of 3"),
        (lambda: layers.AttentionPooling(0), "attention_dim.*not 0"),
        (lambda: layers.FmFMInteraction("full"), "'full'"),
        (lambda: layers.FieldEmbedding(1000, 4), "FieldLayout"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(fk.InputError, match=message):
        make()

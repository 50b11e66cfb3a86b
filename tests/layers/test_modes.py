"""Every layer in eager mode, in a training graph and under XLA, each of which runs other code."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

import fwfm_keras as fk
from fwfm_keras import layers
from fwfm_keras.pruning.layers import FlatEmbedding, SparseFwFMInteraction

MODES = {"eager": lambda step: step, "default": tf.function, "xla": tf.function(jit_compile=True)}


def vectors(make):
    return lambda layout, **policy: make(**policy), lambda encoded, vectors: vectors


def ids(make):
    return make, lambda encoded, vectors: encoded


def flat(make):
    return lambda layout, **policy: make(**policy), lambda encoded, vectors: vectors[:, 0]


# For each case: the layer from a layout, and its argument from encoded rows and vectors.
CASES = {
    "afm": vectors(lambda **policy: layers.AFMInteraction(3, **policy)),
    "anova": vectors(lambda **policy: layers.AnovaInteraction(3, **policy)),
    "attention": vectors(lambda **policy: layers.AttentionPooling(3, **policy)),
    "bi": vectors(layers.BiInteraction),
    "bias": ids(lambda layout, **policy: layers.Bias(**policy)),
    "cin": vectors(lambda **policy: layers.CompressedInteraction([3, 2], **policy)),
    "embedding": ids(lambda layout, **policy: layers.FieldEmbedding(layout, 3, **policy)),
    "entries": ids(lambda layout, **policy: layers.EntryInteraction(layout, 3, **policy)),
    "felv": (layers.LinearFeLV, lambda encoded, vectors: [encoded, vectors]),
    "ffm": vectors(layers.FFMInteraction),
    "filv": vectors(layers.LinearFiLV),
    "flat_embedding": ids(lambda layout, **policy: FlatEmbedding(layout, 3, **policy)),
    "fm": vectors(layers.FMInteraction),
    "fmfm": vectors(layers.FmFMInteraction),
    "fvfm": vectors(lambda **policy: layers.FmFMInteraction("vector", **policy)),
    "fwfm": vectors(layers.FwFMInteraction),
    "lw": ids(layers.LinearLW),
    "mlp": vectors(lambda **policy: layers.MLP([4], **policy)),
    "poly2": ids(lambda layout, **policy: layers.Poly2Interaction(layout, 50, **policy)),
    "products": vectors(layers.PairwiseProducts),
    "residual": flat(lambda **policy: layers.ResidualUnit(4, **policy)),
    "scale": flat(lambda **policy: layers.Scale(3.0, **policy)),
    "sparse_fwfm": vectors(lambda **policy: SparseFwFMInteraction([0, 2], **policy)),
}


class Probe(keras.Model):
    """One layer whose inputs are weights too, so that a step shows every gradient.

    With `order=2` the loss is the gradient's squared norm, as in a gradient penalty.
    """

    def __init__(self, case, layout, rows, dim, order, dtype="float32"):
        super().__init__(dtype=dtype)
        make, self.argument = CASES[case]
        self.layer, self.order, self.has_values = (
            make(layout, dtype=dtype),
            order,
            layout.has_values,
        )
        self.values = self.add_weight((rows, layout.num_slots))
        self.vectors = self.add_weight((rows, layout.num_fields, dim))
        random = np.random.default_rng(0)
        self.ids = random.integers(0, 3, (rows, layout.num_slots))
        self.layer_output(self.ids)
        self.built = True
        self.set_weights([random.normal(0, 0.6, weight.shape) for weight in self.weights])

    def layer_output(self, ids, training=None):
        values, vectors = map(tf.convert_to_tensor, (self.values, self.vectors))
        encoded = {"ids": ids, "values": values} if self.has_values else ids
        return self.layer(self.argument(encoded, vectors), training=training)

    def call(self, ids, training=None):
        # The sine gives each output a gradient, and a curvature, of its own.
        if self.order == 1:
            return tf.reduce_sum(tf.sin(self.layer_output(ids, training)))
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sin(self.layer_output(ids, training)))
        gradients = tape.gradient(loss, self.trainable_weights)
        found = [tf.convert_to_tensor(g) for g in gradients if g is not None]
        return tf.add_n([tf.reduce_sum(gradient**2) for gradient in found])

    def loss_and_gradients(self, mode="eager"):
        """What a step of `fit` computes. `fit` itself would take twice as long to trace."""

        def step(ids):
            with tf.GradientTape() as tape:
                loss = self(ids, training=True)
            weights = [weight.value for weight in self.weights]
            gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
            return loss, *map(tf.convert_to_tensor, gradients)

        return [result.numpy() for result in MODES[mode](step)(tf.constant(self.ids))]


def layout_of(fields, kind):
    sizes = {f"f{n}": 3 for n in range(fields)}
    return fk.FieldLayout(sizes, {"f1": 2} if kind == "lists" else None, kind != "ids")


def test_every_layer_has_a_case():
    covered = {type(make(layout_of(3, "ids"))) for make, _ in CASES.values()}
    public = {getattr(layers, name) for name in layers.__all__}
    # FieldBias changes its own state in training, and has test_field_bias.py.
    assert public - covered == {layers.QuadraticInteraction, layers.FieldBias, layers.field_pairs}


@pytest.mark.parametrize("case", CASES)
@settings(
    max_examples=1,
    deadline=None,
    derandomize=True,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.too_slow],
)
@given(rows=st.integers(2, 5), fields=st.integers(3, 5), dim=st.integers(1, 2))
def test_values_and_gradients_agree_in_all_modes(case, rows, fields, dim):
    # Hypothesis always starts with the smallest shape. Without it, each case draws its own.
    assume((rows, fields, dim) != (2, 3, 1))
    reads_ids = isinstance(CASES[case][1]({}, np.zeros((1, 1))), dict | list)
    checks = [("lists", 1), ("lists", 2)] + [("ids", 1), ("values", 1)] * reads_ids
    for kind, order in checks:
        probe = Probe(case, layout_of(fields, kind), rows, dim * (fields - 1), order)
        expected, *others = map(probe.loss_and_gradients, MODES)
        assert any(gradient.any() for gradient in expected[1:])
        for mode, found in zip([*MODES][1:], others, strict=True):
            for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
                tolerance = 1e-4 * max(1, np.abs(theirs).max())
                message = f"{mode}, {kind}, order {order}, result {number}"
                np.testing.assert_allclose(ours, theirs, atol=tolerance, err_msg=message)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("case", CASES)
def test_eager_gradients_match_finite_differences(case, order):
    probe = Probe(case, layout_of(4, "lists"), 3, 3, order, "float64")
    _, *gradients = probe.loss_and_gradients()
    for weight, gradient in zip(probe.weights, gradients, strict=True):
        start, direction = weight.numpy(), np.random.default_rng(1).normal(size=weight.shape)
        losses = []
        for step in (1e-6, -1e-6, 0):
            weight.assign(start + step * direction)
            losses.append(float(probe(probe.ids)))
        expected = (losses[0] - losses[1]) / 2e-6
        assert np.sum(gradient * direction) == pytest.approx(expected, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_a_dense_term_may_follow(case):
    """oneDNN fuses a Dense layer with the sum after it, but not if its input is transposed."""
    layout, (make, argument) = layout_of(3, "ids"), CASES[case]
    inputs = layout.inputs()
    output = make(layout, name="tested")(argument(inputs, keras.layers.Embedding(3, 4)(inputs)))
    hidden = output if len(output.shape) == 2 else keras.layers.Flatten()(output)
    model = fk.models.sum_of_terms(inputs, [keras.layers.Dense(1)(hidden)], "binary", case)
    rows = np.random.default_rng(0).integers(0, 3, (10, 3))
    for each in (model, keras.Model(model.input, model.output)):
        np.testing.assert_allclose(each.predict(rows, verbose=0), model(rows), atol=1e-6)

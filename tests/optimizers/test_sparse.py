import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fwfm_keras as fk
from fwfm_keras.optimizers import SparseAdagrad, SparseAdam

RATE, L2, EPSILON = 0.1, 0.05, 1e-3
MODES = {"eager": {"run_eagerly": True}, "graph": {}, "xla": {"jit_compile": True}}
START = np.random.default_rng(0).normal(size=(10, 3)).astype("float32")
each_optimizer = pytest.mark.parametrize("kind", [SparseAdagrad, SparseAdam])


def regression(optimizer, stock=False, **mode):
    """Predicts an id's row, so that a row's gradient is easy to write down."""
    layout = fk.FieldLayout({"id": 10})
    table = keras.layers.Embedding(10, 3) if stock else fk.layers.FieldEmbedding(layout, 3)
    inputs = layout.inputs()
    model = keras.Model(inputs, table(inputs))
    model.set_weights([START])
    model.compile(optimizer, "mean_squared_error", **mode)
    return model


def train(model, batches):
    for ids in batches:
        model.train_on_batch(np.array(ids)[:, None], np.ones((len(ids), 1, 3), "float32"))
    return model.get_weights()[0]


def slowly(kind, batches):
    table, mean, squares = START.astype("float64"), np.zeros((10, 3)), np.zeros((10, 3))
    updates, last = np.zeros(10), np.zeros(10)
    for step, ids in enumerate(batches, 1):
        for row in set(ids):
            gradient = ids.count(row) * 2 * (table[row] - 1) / (3 * len(ids))
            if kind is SparseAdagrad:
                squares[row] += np.mean(gradient**2)
                direction, size = gradient, np.sqrt(squares[row])
            else:
                updates[row] += 1
                mean[row] = 0.9 * mean[row] + 0.1 * gradient
                squares[row] = 0.999 * squares[row] + 0.001 * gradient**2
                direction = mean[row] / (1 - 0.9 ** updates[row])
                size = np.sqrt(squares[row] / (1 - 0.999 ** updates[row]))
            rate = RATE / (size + EPSILON)
            table[row] = (table[row] - rate * direction) / (1 + rate * L2 * (step - last[row]))
            last[row] = step
    return table


@each_optimizer
@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=6), min_size=1, max_size=5))
def test_the_rule(kind, batches):
    table = train(regression(kind(RATE, L2, EPSILON), run_eagerly=True), batches)
    np.testing.assert_allclose(table, slowly(kind, batches), atol=1e-4)


@each_optimizer
@pytest.mark.parametrize("stock", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_repeated_ids_are_summed_and_other_rows_stay_bit_identical(kind, stock, mode):
    batches = [[1, 2, 1, 1], [2, 2, 9, 2], [1, 9, 9, 2]]
    model = regression(kind(RATE, L2, EPSILON), stock, **MODES[mode])
    table, others = train(model, batches), [0, 3, 4, 5, 6, 7, 8]
    np.testing.assert_allclose(table, slowly(kind, batches), atol=1e-4)
    np.testing.assert_array_equal(table[others], START[others])
    for slot in model.optimizer.slots(model.weights[0]):
        assert not keras.ops.convert_to_numpy(slot)[others].any()


def test_the_reported_loss_leaves_the_penalty_out():
    model = regression(SparseAdagrad(l2=10.0), run_eagerly=True)
    loss = model.train_on_batch(np.array([[1]]), np.ones((1, 1, 3), "float32"))
    assert loss == pytest.approx(np.mean((START[1] - 1) ** 2))


def test_lazy_l2_finds_the_optimum_of_l2_on_the_whole_table():
    # Id 2 is in one batch of four, so its mean loss is a quarter of a row's.
    table = train(regression(SparseAdagrad(0.5, l2=0.1)), [[1], [1], [1], [2]] * 150)
    for row, share in ((1, 0.75), (2, 0.25)):
        curvature = share * 2 / 3
        np.testing.assert_allclose(table[row], curvature / (curvature + 0.1), atol=0.02)


def test_padding_changes_nothing():
    layout = fk.FieldLayout({"tags": 4}, lengths={"tags": 2})
    model = fk.models.LR(layout)
    model.get_layer("linear").set_weights([np.ones((4, 1))])
    model.compile(SparseAdam(l2=1.0), "binary_crossentropy")
    model.train_on_batch({"ids": np.array([[2, 0]]), "values": np.array([[1.0, 0]])}, np.ones(1))
    assert (model.get_layer("linear").get_weights()[0].ravel() != 1).tolist() == [0, 0, 1, 0]


def test_a_kernel_steps_by_the_rate_over_the_root_of_its_inputs():
    model = keras.Sequential(
        [keras.Input((16,)), keras.layers.Dense(1, kernel_initializer="zeros")]
    )
    model.compile(SparseAdagrad(0.2, epsilon=1e-9), "mean_squared_error", run_eagerly=True)
    model.train_on_batch(np.ones((1, 16)), np.ones(1))
    kernel, bias = model.get_weights()
    np.testing.assert_allclose(kernel, 0.05, rtol=1e-5)
    np.testing.assert_allclose(bias, 0.2, rtol=1e-5)


@each_optimizer
def test_training_goes_on_from_a_keras_file(kind, tmp_path):
    batches = [[1, 2], [2, 3], [1, 3], [2, 2]]
    model = regression(kind(RATE, L2, EPSILON), run_eagerly=True)
    train(model, batches[:2])
    model.save(tmp_path / "model.keras")
    table = train(keras.saving.load_model(tmp_path / "model.keras"), batches[2:])
    np.testing.assert_allclose(table, slowly(kind, batches), atol=1e-4)


@pytest.mark.parametrize("make", [fk.optimizers.SparseAdagrad, fk.optimizers.SparseAdam])
def test_a_gathered_weight_that_is_no_table_sums_its_repeats(make):
    tf = pytest.importorskip("tensorflow")
    repeated = tf.IndexedSlices(tf.constant([1.0, -3.0, 2.0]), *map(tf.constant, ([0, 0, 2], [3])))
    results = []
    for gradient in (repeated, tf.constant([-2.0, 0.0, 2.0])):
        weight, optimizer = keras.Variable(np.ones(3, "float32")), make()
        for _ in range(2):
            optimizer.apply([gradient], [weight])
        results.append(weight.numpy())
    np.testing.assert_allclose(*results, atol=1e-6)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "setting",
    [
        {"clipnorm": 0.3},
        {"global_clipnorm": 0.3},
        {"clipvalue": 0.1},
        {"clipnorm": 0.3, "gradient_accumulation_steps": 2},
    ],
    ids="+".join,
)
def test_clipping_equals_that_of_the_dense_gradient(setting, mode):
    batches = [[1, 2, 1, 1], [2, 2, 9, 2], [1, 9, 9, 2], [9, 9, 9, 9]]
    # A large epsilon, because Adagrad's first step would otherwise hide the gradient's size.
    sparse, dense, unclipped = (
        SparseAdagrad(RATE, L2, 1.0, **own) for own in (setting, setting, {})
    )
    table = keras.Variable(START, name="embeddings")
    for ids in batches:
        gradient = np.zeros_like(START)
        np.add.at(gradient, ids, 2 * (table.numpy()[ids] - 1) / (3 * len(ids)))
        dense.apply([keras.ops.convert_to_tensor(gradient)], [table])
    found = train(regression(sparse, **MODES[mode]), batches)
    np.testing.assert_allclose(found, table.numpy(), atol=1e-6)
    assert np.abs(train(regression(unclipped, run_eagerly=True), batches) - found).max() > 0.01


@pytest.mark.parametrize("mode", MODES)
def test_steps_are_counted_exactly_past_the_digits_of_float32(mode):
    model = regression(SparseAdagrad(), **MODES[mode])
    model.optimizer.build(model.trainable_variables)
    model.optimizer.variables[0].assign(2**24)
    train(model, [[1], [1], [2]])
    assert model.optimizer.slots(model.weights[0])[-1].numpy()[1:3, 0].tolist() == [
        2**24 + 2,
        2**24 + 3,
    ]


def test_a_limit_spares_only_the_linear_weights_a_larger_penalty():
    def trained(**settings):
        tables = [keras.Variable(np.ones((3, n), "float32"), name="embeddings") for n in (1, 4)]
        optimizer = fk.optimizers.SparseAdagrad(**settings)
        optimizer = type(optimizer).from_config(optimizer.get_config())
        optimizer.apply([keras.ops.ones(table.shape) for table in tables], tables)
        return [table.numpy() for table in tables]

    linear, vectors = trained(l2=1.0, max_linear_l2=0.1)
    np.testing.assert_array_equal(linear, trained(l2=0.1)[0])
    np.testing.assert_array_equal(vectors, trained(l2=1.0)[1])
    assert (linear > trained(l2=1.0)[0]).all()

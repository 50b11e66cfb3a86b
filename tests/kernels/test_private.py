"""The private names of Keras and TensorFlow. After an upgrade, a failure here names the cause."""

import ast
import re
from pathlib import Path

import keras
import tensorflow as tf

import fwfm_keras as fk
from fwfm_keras.kernels import private

CHANGED = "Keras or TensorFlow has changed `{}`. Update fwfm_keras/kernels/private.py."


def check(name, holds):
    try:
        assert holds(), CHANGED.format(name)
    except (AttributeError, TypeError, ValueError) as error:
        raise AssertionError(CHANGED.format(name)) from error


def test_the_names_that_read_a_model():
    dense, inputs = keras.layers.Dense(2), keras.Input((2,))
    first = dense(inputs)
    second, inner = dense(first), keras.Sequential([dense])
    check("_flatten_layers", lambda: dense in private.nested_layers(keras.Sequential([inner])))
    check("_keras_history", lambda: private.source(second)[0] is dense)
    check("_inbound_nodes", lambda: private.source(second)[1][0] is first)
    check("_inbound_nodes", lambda: private.symbolic_outputs(dense)[1] is second)


def test_the_name_that_finds_a_mask():
    ids = keras.Input((2,), dtype="int32")
    masked = keras.layers.Embedding(3, 2, mask_zero=True)(ids)
    check("get_keras_mask", lambda: private.mask_of(masked).shape == (None, 2))
    check("get_keras_mask", lambda: private.mask_of(ids) is None)


def test_the_name_that_numbers_an_optimisers_variables():
    variables, optimizer = [keras.Variable(0.0), keras.Variable(0.0)], keras.optimizers.SGD()
    optimizer.build(variables)
    check("_get_variable_index", lambda: private.variable_index(optimizer, variables[1].value) == 1)


def test_the_name_that_tells_xla_from_a_plain_graph():
    def traced(xla):
        return bool(tf.function(lambda: tf.constant(private.in_xla()), jit_compile=xla)())

    check("get_enclosing_xla_context", lambda: traced(True) and not traced(False))


def test_the_names_that_record_a_gradient():
    variable = tf.Variable(1.0)

    def gradient():
        with tf.GradientTape() as tape:
            value = private.read_with_gradient(variable, variable.read_value, lambda up: [7 * up])
        return tape.gradient(value, variable)

    check("record_operation", lambda: gradient() == 7)
    with tf.GradientTape():
        tensors = (variable * 2, tf.constant(2.0))
        check("should_record_backprop", lambda: [*map(private.is_watched, tensors)] == [1, 0])


def test_the_name_that_hides_deprecation_warnings():
    check("deprecation.silence", lambda: hasattr(private.no_deprecation_warnings(), "__enter__"))


def test_no_other_file_uses_a_private_name():
    trees = {path: ast.parse(path.read_text()) for path in Path(fk.__file__).parent.rglob("*.py")}
    found = {path.name: list(private_names(tree)) for path, tree in trees.items()}
    assert len(found.pop("private.py")) > 5
    assert {name: own for name, own in found.items() if own} == {}


def private_names(tree):
    """Private imports, and private attributes that the file does not define itself."""
    every = list(ast.walk(tree))
    defined = {node.name for node in every if isinstance(node, ast.FunctionDef)}
    for node in every:
        if isinstance(getattr(node, "ctx", None), ast.Store):
            defined.add(getattr(node, "attr", None) or getattr(node, "id", None))
    for node in every:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from re.findall(r"keras\.src|tensorflow\.python", ast.unparse(node))
        elif isinstance(node, ast.Attribute) and re.match(r"_[a-z]|__internal__", node.attr):
            yield from {node.attr} - defined - {"_replace", "_asdict", "_exit"}

"""Each preset's training step against TensorFlow's registry of kernels, which needs no GPU."""

import functools

import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

import fwfm_keras as fk
from fwfm_keras.serving.graph import nodes
from tests.models.test_presets import each_variant, rows, small

# A DEFAULT kernel serves any device that has no kernel of its own.
DEVICES = {True: {"XLA_GPU_JIT"}, False: {"GPU", "DEFAULT"}}


@functools.cache
def registered(op):
    tf.function(lambda: tf.ones(()), jit_compile=True)()  # XLA registers its kernels on first use
    return kernels.get_registered_kernels_for_op(op).kernel


def has_kernel(node, devices):
    def allows(constraint):
        given = node.attr[constraint.name]
        return {*(given.list.type or [given.type])} <= {0, *constraint.allowed_values.list.type}

    return any(
        kernel.device_type in devices and all(map(allows, kernel.constraint))
        for kernel in registered(node.op)
    )


@pytest.fixture(autouse=True)
def _a_gpu_is_visible(monkeypatch):
    """The primitives then trace what they would on a GPU."""
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [kind])


def obstacles(model, xla):
    """What would stop a step on a GPU, or make it copy a whole variable to the host."""
    model.optimizer.build(model.trainable_variables)
    inputs, labels = rows(8)
    batch = tf.nest.map_structure(tf.constant, (inputs, labels))
    step = tf.function(model.train_step, jit_compile=xla).get_concrete_function(batch)
    found = {f"int32 variable {each.name}" for each in step.variables if each.dtype == tf.int32}
    for node in nodes(step.graph.as_graph_def()):
        if node.op != "Placeholder" and not has_kernel(node, DEVICES[xla]):
            found.add(f"no kernel for {node.op}")
        is_scatter = node.op.startswith("ResourceScatter")
        if is_scatter and not xla and tf.as_dtype(node.attr["dtype"].type).is_integer:
            found.add(f"{node.op} of integers")
    return found


@each_variant
@pytest.mark.parametrize("xla", [True, False], ids=["xla", "plain"])
def test_every_variable_and_op_of_a_step_can_be_on_a_gpu(name, options, xla):
    network = {"dropout": 0.1, "batch_norm": True} if name == "DeepFwFM" else {}
    both = [fk.optimizers.SparseAdagrad(), fk.optimizers.SparseAdam(global_clipnorm=1.0)]
    # An optimiser has the same ops in any model, and DeepFwFM has every kind of variable.
    for optimizer in both if name == "DeepFwFM" else [both[xla]]:
        model = small(name, **options, **network)
        model.compile(optimizer, "binary_crossentropy")
        assert obstacles(model, xla) == set()


@pytest.mark.parametrize("xla", [True, False], ids=["xla", "plain"])
def test_the_check_finds_what_a_gpu_cannot_do(xla):
    class Unfit(fk.optimizers.SparseAdagrad):
        def build(self, variables):
            super().build(variables)
            self.counts = self.add_variable((2,), dtype="int32", name="counts")

        def update_step(self, gradient, variable, learning_rate):
            self.counts.value.scatter_update(tf.IndexedSlices([1], [0]))
            tf.strings.as_string(learning_rate)

    model = small("LR")
    model.compile(Unfit(), "binary_crossentropy")
    found = obstacles(model, xla)
    assert "no kernel for AsString" in found
    assert xla or "ResourceScatterUpdate of integers" in found
    assert any(obstacle.startswith("int32 variable") for obstacle in found)

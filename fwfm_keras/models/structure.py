"""Reads a model as an activation of a sum of named terms.

Explanations, ranking, pruning and training all use this one description. It follows the functional
graph, so it does not depend on the layers' names or on their order in `model.layers`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
from keras import tree

from fwfm_keras import layers
from fwfm_keras.kernels import Tensor
from fwfm_keras.kernels.private import source
from fwfm_keras.layers.fork import Fork
from fwfm_keras.layers.stacking import ZeroMasked
from fwfm_keras.layout import FieldLayout
from fwfm_keras.models.stock_fields import stock_field_names

LINEAR = (layers.LinearLW, layers.LinearFeLV, layers.LinearFiLV)

# These return their input at inference. A subclass may not, so types are compared exactly.
NO_OPS = (
    keras.layers.ActivityRegularization,
    keras.layers.AlphaDropout,
    keras.layers.Dropout,
    keras.layers.GaussianDropout,
    keras.layers.GaussianNoise,
    keras.layers.Identity,
    keras.layers.SpatialDropout1D,
    Fork,
)
# These leave each field in its place. After any other layer we cannot tell which field is which.
_KEEP_FIELDS = (
    *NO_OPS,
    ZeroMasked,
    keras.layers.Activation,
    keras.layers.BatchNormalization,
    keras.layers.Dense,
    keras.layers.LayerNormalization,
)


class Call(NamedTuple):
    """One call of a layer or an op in a model's graph.

    Attributes:
        name: The layer's name.
        layer: The layer or op. It is None for a constant that is added to the logit.
        argument: The first argument, from before any layers that do nothing at inference. For a
            constant, this is its value.
        output: The symbolic result. For a constant, this is the sum that contains it.
        fields: The names of the fields in the argument, or None if they cannot be traced.
        embedding: The `FieldEmbedding` of the model's inputs whose vectors the layer reads
            unchanged, if there is one.
        direct: Whether the layer reads only the model's inputs and those vectors.
    """

    name: str
    layer: Any
    argument: Any
    output: Tensor
    fields: tuple[str, ...] | None = None
    embedding: Any = None
    direct: bool = False


class Structure(NamedTuple):
    """A model, read as `activation(sum(terms))`.

    Attributes:
        activation: The `Activation` or `Scale` layer that ends the model, or None.
        bias: A `Bias` layer that is added to the logit exactly once, or None.
        terms: The summands of the logit. It is empty if the model cannot be taken apart.
        calls: Every call that the output depends on, except those that do nothing at inference.
    """

    activation: Any = None
    bias: Any = None
    terms: tuple[Call, ...] = ()
    calls: tuple[Call, ...] = ()

    def match(self, *kinds: Any) -> list[Call] | None:
        """Returns the term of each layer class, if the logit is exactly the sum of those terms.

        All of them must read the model's inputs, or one shared embedding of them, unchanged.
        """
        found = [[term for term in self.terms if isinstance(term.layer, kind)] for kind in kinds]
        embeddings = {term.embedding for term in self.terms} - {None}
        exact = (
            len(self.terms) == len(kinds)
            and all(len(terms) == 1 and terms[0].direct for terms in found)
            and len(embeddings) <= 1
            and all(map(_has_known_formula, [*embeddings, *(term.layer for term in self.terms)]))
        )
        return [term for (term,) in found] if exact else None


def read(model: keras.Model) -> Structure:
    """Reads a model's last activation, its bias and the terms of its logit.

    The logit is the input of the last activation, or else the model's output. It is split wherever
    the model adds, with `keras.layers.Add` or with `+`. Layers that do nothing at inference, such
    as `Dropout`, are ignored wherever they stand.

    Args:
        model: Any Keras model. Only a functional or sequential model whose single output has one
            number for each row can be taken apart.

    Returns:
        The structure. It is empty for any other model, such as a subclass of `keras.Model`.

    Example:
        >>> structure = read(fk.models.DeepFM(fk.FieldLayout({"site": 9, "ad": 9})))
        >>> [term.name for term in structure.terms]
        ['bias', 'linear', 'pairs', 'deep']
        >>> structure.terms[2].fields, structure.terms[2].embedding.name
        (('site', 'ad'), 'embedding')
    """
    outputs = getattr(model, "outputs", None) or []
    if len(outputs) != 1 or outputs[0].shape[1:] not in ((), (1,)):
        return Structure()
    calls: dict[int, Call] = {}
    waiting = [output := _skip(outputs[0])]
    while waiting:
        tensor = waiting.pop()
        if isinstance(tensor, keras.KerasTensor) and id(tensor) not in calls:
            calls[id(tensor)] = _call(tensor, model.inputs)
            waiting += map(_skip, tree.flatten(source(tensor)[1]))

    last = calls[id(output)]
    activation = last.layer if isinstance(last.layer, keras.layers.Activation) else None
    if _is_op(last.layer, "Sigmoid"):
        activation = keras.layers.Activation("sigmoid", name=last.name, dtype="float32")
    terms = tuple(_summands(last.argument if activation else output, calls))
    # Training moves the logit through the bias, so one that is added twice would overshoot.
    biases = [term.layer for term in terms if isinstance(term.layer, layers.Bias)]
    bias = next((layer for layer in biases if biases.count(layer) == 1), None)
    return Structure(activation, bias, terms, tuple(calls.values()))


def _call(tensor: Tensor, inputs: list[Tensor]) -> Call:
    def are_inputs(argument: Any) -> bool:
        return [id(_skip(leaf)) for leaf in tree.flatten(argument)] == list(map(id, inputs))

    def embedding_of(vectors: Any) -> Any:
        layer, arguments = _source(vectors)
        is_table = isinstance(layer, layers.FieldEmbedding) and are_inputs(arguments[0])
        return layer if is_table else None

    layer, arguments = source(tensor)
    argument = tree.map_structure(_skip, arguments[0]) if arguments else None
    parts = argument if isinstance(argument, list | tuple) and argument else [argument]
    direct = all(are_inputs(part) or embedding_of(part) for part in parts)
    fields = _fields(layer, argument)
    return Call(layer.name, layer, argument, tensor, fields, embedding_of(parts[-1]), direct)


def _summands(tensor: Tensor, calls: dict[int, Call]) -> Iterator[Call]:
    layer, arguments = source(tensor)
    if not _adds(layer):
        yield calls[id(tensor)]
        return
    for addend in tree.flatten(arguments):
        if isinstance(addend, keras.KerasTensor):
            yield from _summands(_skip(addend), calls)
        elif not (isinstance(addend, int | float) and addend == 0):  # `sum(terms)` starts from 0.
            yield Call("constant", None, addend, tensor)


def _skip(tensor: Any) -> Any:
    """Returns the tensor as it was before any layers that do nothing at inference."""
    layer, arguments = _source(tensor)
    # Monte Carlo dropout passes `training=True`, and then stays active at inference.
    if type(layer) not in NO_OPS or any(argument is True for argument in arguments):
        return tensor
    if not tree.is_nested(arguments[0]):
        return _skip(arguments[0])
    # `Identity` also takes several tensors at once.
    pairs = zip(tree.flatten(layer.output), tree.flatten(layer.input), strict=True)
    return next((_skip(given) for made, given in pairs if made is tensor), tensor)


def _fields(layer: Any, argument: Any) -> tuple[str, ...] | None:
    if isinstance(layout := getattr(layer, "layout", None), FieldLayout):
        return layout.names
    earlier, arguments = _source(argument)
    if isinstance(earlier, (layers.FieldEmbedding, *_KEEP_FIELDS)):
        return _fields(earlier, arguments[0])
    return stock_field_names(argument)


def _has_known_formula(layer: Any) -> bool:
    """False for a user's subclass that replaces `call`, unless it describes it with `partners`."""
    return type(layer).call.__module__.startswith("fwfm_keras.") or "partners" in vars(type(layer))


def _source(value: Any) -> tuple[Any, list[Any]]:
    return source(value) if isinstance(value, keras.KerasTensor) else (None, [])


def _adds(operation: Any) -> bool:
    return type(operation) is keras.layers.Add or _is_op(operation, "Add")


def _is_op(operation: Any, name: str) -> bool:
    """Keras does not export the classes of its ops, so they are recognised by name."""
    return type(operation).__name__ == name and not isinstance(operation, keras.Layer)

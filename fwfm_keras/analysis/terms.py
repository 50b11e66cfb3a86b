"""Takes a model's logit apart into named terms, in `keras.ops` alone."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from fwfm_keras import layers
from fwfm_keras.analysis.graph import field_names, output_of, source, upstream
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor

# The fields that one column is about: none, one or a pair.
Fields = tuple[str, ...]


class _Term(NamedTuple):
    """`function(argument)`, where the argument is among the model's own tensors."""

    name: str
    argument: Any
    function: Callable[[Any], Tensor] = lambda tensor: tensor
    columns: Sequence[Fields] = ((),)


class TermModel:
    """A function from a model's inputs to a `(batch, columns)` tensor for each name.

    It reads the model's own weights, so it follows further training.

    Attributes:
        columns: for each name, what each column is about: `()` for a whole term, `(field,)` or
            `(field, other)`.
    """

    def __init__(self, model: keras.Model, terms: Sequence[_Term]) -> None:
        self._terms: dict[str, _Term] = {}
        for term in terms:  # A layer that is called twice gives two terms.
            names = itertools.chain([term.name], (f"{term.name}_{n}" for n in itertools.count(2)))
            self._terms[next(name for name in names if name not in self._terms)] = term
        self.columns = {name: list(term.columns) for name, term in self._terms.items()}
        self._arguments = keras.Function(model.inputs, [term.argument for term in terms])

    def __call__(self, inputs: Any) -> dict[str, Tensor]:
        given, wanted = keras.tree.flatten(inputs), self._arguments.inputs
        shapes = [[tuple(tensor.shape[1:]) for tensor in side] for side in (given, wanted)]
        if shapes[0] != shapes[1]:
            raise InputError(
                f"The model takes encoded rows of the shapes {shapes[1]}, as its encoder's "
                f"`encode` gives, not {shapes[0]}."
            )
        arguments = self._arguments(
            [ops.cast(tensor, like.dtype) for tensor, like in zip(given, wanted, strict=True)]
        )
        return {
            name: ops.reshape(_widen(term.function(_widen(argument))), (-1, len(term.columns)))
            for (name, term), argument in zip(self._terms.items(), arguments, strict=True)
        }


def term_model(model: keras.Model, pairs_only: bool = False) -> TermModel:
    """The contributions to the model's logit, under the names of the layers that give them.

    The logit is what enters the activation that ends the model, or else the output itself. It is
    split wherever the model adds, by `keras.layers.Add` or by `+`. A linear term is then split by
    field and an interaction by field pair. Any other term, such as a deep network, stays whole.

    Args:
        model: a preset, or any functional model with one number for each row.
        pairs_only: leave out the terms that are not split by field pair.

    Example:
        >>> layout = fk.FieldLayout({"site": 9, "ad": 9})
        >>> term_model(fk.models.FM(layout)).columns
        {'bias': [()], 'linear': [('site',), ('ad',)], 'pairs': [('site', 'ad')]}
    """
    terms = list(_logit_terms(output_of(model)))
    if pairs_only and not (terms := [term for term in terms if len(term.columns[0]) == 2]):
        raise InputError(f"The model {model.name!r} has no term that is a sum over field pairs.")
    return TermModel(model, terms)


def attention_model(model: keras.Model) -> TermModel:
    """The weights of the model's one layer that attends to field pairs."""
    terms = []
    for layer, arguments in upstream(output_of(model)):
        if isinstance(layer, layers.AFMInteraction):
            names = field_names(layer, arguments[0])
        elif isinstance(layer, layers.AttentionPooling):
            names = _product_fields(arguments[0])
        else:
            continue
        if names:
            terms.append(_Term(layer.name, arguments[0], layer.attention, _subsets(names, 2)))
    if len(terms) != 1:
        raise InputError(
            "Attention weights need one AFMInteraction, or one AttentionPooling of "
            f"PairwiseProducts, on a FieldEmbedding. The model {model.name!r} has {len(terms)}."
        )
    return TermModel(model, terms)


def _logit_terms(output: Tensor) -> Iterator[_Term]:
    last, arguments = source(output)
    if isinstance(last, keras.Model):
        raise InputError(f"The logit is hidden inside the model {last.name!r}. Explain that one.")
    if isinstance(last, keras.layers.Dense):
        bias = last.bias if last.use_bias else 0.0
        yield _Term(last.name, arguments[0], lambda x: ops.matmul(x, last.kernel) + bias)
    elif isinstance(last, keras.layers.Activation) or type(last).__name__ == "Sigmoid":
        yield from _summands(arguments[0])
    else:
        yield from _summands(output)


def _summands(tensor: Tensor) -> Iterator[_Term]:
    operation, arguments = source(tensor)
    if type(operation).__name__ == "Add":  # The layer, or the op behind `+`, which is not public.
        for addend in keras.tree.flatten(arguments):
            if isinstance(addend, keras.KerasTensor):
                yield from _summands(addend)
            elif addend:  # `sum(terms)` starts from a 0.
                yield _constant(addend, tensor)
        return
    for method, size in (("field_terms", 1), ("pair_terms", 2)):
        if hasattr(operation, method) and (names := field_names(operation, arguments[0])):
            split = getattr(operation, method)
            yield _Term(operation.name, arguments[0], split, _subsets(names, size))
            return
    yield _Term(operation.name, tensor)


def _constant(value: float, like: Tensor) -> _Term:
    return _Term("constant", like, lambda tensor: ops.zeros_like(tensor) + value)


def _product_fields(products: Tensor) -> Fields | None:
    """The fields whose `PairwiseProducts` these are, with or without dropout."""
    layer, arguments = source(products)
    if isinstance(layer, keras.layers.Dropout):
        return _product_fields(arguments[0])
    return field_names(layer, arguments[0]) if isinstance(layer, layers.PairwiseProducts) else None


def _subsets(names: Fields, size: int) -> list[Fields]:
    return list(itertools.combinations(names, size))


def _widen(tensors: Any) -> Any:
    """Outside a layer's `call` its weights are float32, under mixed precision too."""
    return keras.tree.map_structure(
        lambda x: ops.cast(x, "float32") if keras.backend.is_float_dtype(x.dtype) else x, tensors
    )

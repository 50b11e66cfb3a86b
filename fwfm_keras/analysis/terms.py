"""Computes the named terms of a model's logit, using only `keras.ops`."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from fwfm_keras import layers
from fwfm_keras.analysis import effects
from fwfm_keras.analysis.choosing import head_of
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.layout import FieldLayout
from fwfm_keras.models.reference import Reference, layout_of, remembered
from fwfm_keras.models.structure import Call, Structure, read

# The fields that one column describes: none, one or a pair.
Fields = tuple[str, ...]


class _Term(NamedTuple):
    """The term `function(argument)`, where the argument is a symbolic tensor of the model.

    Attributes:
        layer: The layer that gives the term.
        split: It replaces `function` in a centred term, and other terms take some of its parts.
        takes: The part of all `Effects` that is added to this term: "constant" or "fields".
        copies: How many rows the function works on for each row that it is given.
        absent: The fields that the term does not read. Their columns are 0, and are left out.
    """

    name: str
    argument: Any
    function: Callable[[Any], Tensor] = lambda tensor: tensor
    columns: Sequence[Fields] = ((),)
    layer: Any = None
    split: effects.Split | None = None
    takes: str | None = None
    copies: int = 1
    absent: frozenset[str] = frozenset()

    @property
    def shown(self) -> list[int]:
        return [at for at, fields in enumerate(self.columns) if self.absent.isdisjoint(fields)]


class TermModel:
    """A function from a model's inputs to a `(batch, columns)` tensor for each term.

    `term_model` creates it. It reads the model's own weights, so it reflects further training.

    Attributes:
        columns: For each term's name, the fields that each column describes: `()` for a whole
            term, `(field,)` for one field, or `(field, other)` for a pair.
        copies: How many rows the function works on at once for each row that it is given.
        slots: How many numbers the widest input has in each row.

    Example:
        >>> terms = term_model(fk.models.FM(fk.FieldLayout({"site": 9, "ad": 9})))
        >>> {name: tuple(values.shape) for name, values in terms(np.array([[2, 5]])).items()}
        {'bias': (1, 1), 'linear': (1, 2), 'pairs': (1, 1)}
    """

    def __init__(self, model: keras.Model, terms: Sequence[_Term]) -> None:
        self._terms: dict[str, _Term] = {}
        for term in terms:  # A layer that is called twice gives two terms.
            names = itertools.chain([term.name], (f"{term.name}_{n}" for n in itertools.count(2)))
            self._terms[next(name for name in names if name not in self._terms)] = term
        self._shown = {name: shown for name, term in self._terms.items() if (shown := term.shown)}
        self.columns = {
            name: [self._terms[name].columns[at] for at in shown]
            for name, shown in self._shown.items()
        }
        self.copies = max(term.copies for term in terms)
        self.slots = max(math.prod(filter(None, own.shape[1:])) for own in model.inputs)
        self._arguments = keras.Function(model.inputs, [term.argument for term in terms])

    def __call__(self, inputs: Any) -> dict[str, Tensor]:
        terms, found, moved = self._terms, {}, []
        arguments = _evaluate(self._arguments, inputs)
        for (name, term), argument in zip(terms.items(), arguments, strict=True):
            if term.split:
                moved.append(parts := term.split(argument))
                result = parts.fields if parts.pairs is None else parts.pairs
            else:
                result = term.function(argument)
            found[name] = ops.reshape(_widen(result), (-1, len(term.columns)))
        for name, term in terms.items():
            if term.takes == "constant":
                found[name] += sum(parts.constant for parts in moved)
            elif term.takes == "fields":
                found[name] += sum(parts.fields for parts in moved if parts.pairs is not None)
        return {
            name: ops.take(found[name], shown, axis=1) if terms[name].absent else found[name]
            for name, shown in self._shown.items()
        }


def term_model(
    model: keras.Model,
    pairs_only: bool = False,
    *,
    reference: Any = None,
    centred: bool = True,
    label: str | None = None,
    served: bool = False,
) -> TermModel:
    """Returns a function of tensors that computes the contributions to a model's logit.

    The logit is the input of the model's last activation, or else the output itself. It is split
    wherever the model adds, with `keras.layers.Add` or with `+`, and each term takes the name of
    its layer. A linear term is split further by field, and an interaction by field pair. Any other
    term, such as a deep network, stays whole. Each field's own effect is then moved out of the
    pairs and into the field's column, and the means are moved into the bias.

    Args:
        model: A preset, or any functional model that outputs one number for each row.
        pairs_only: Whether to leave out the terms that are not split by field pair.
        reference: As for `explain`.
        centred: As for `explain`.
        label: As for `explain`.
        served: Whether to leave out the term of the bias fields, as the served score does.

    Returns:
        A `TermModel`, which can be called inside a `tf.function`.

    Example:
        >>> layout = fk.FieldLayout({"site": 9, "ad": 9})
        >>> term_model(fk.models.FM(layout)).columns
        {'bias': [()], 'linear': [('site',), ('ad',)], 'pairs': [('site', 'ad')]}
    """
    structure = structure_of(model := head_of(model, label))
    is_last = structure.activation is None and len(structure.terms) == 1
    calls = (c for c in structure.terms if not (served and isinstance(c.layer, layers.FieldBias)))
    terms = [_term(call, is_last) for call in _without_prefix(structure, list(calls))]
    if pairs_only and not (terms := [t for t in terms if len(t.columns[0]) == 2 and t.shown]):
        raise InputError(f"The model {model.name!r} has no term that is a sum over field pairs.")
    if not centred or not (layout := layout_of(model)):
        return TermModel(model, terms)
    if reference is None:
        reference = remembered(model) or Reference.uniform(layout)
    else:
        reference = Reference.of_rows(layout, reference)
    terms = [_centred(model, term, layout, reference) for term in terms]
    return TermModel(model, terms if pairs_only else _with_takers(model, terms, layout))


def attention_model(model: keras.Model) -> TermModel:
    """Returns a function that computes the model's attention weight for each field pair."""
    calls, terms = structure_of(model).calls, []
    products = {id(c.output): c for c in calls if isinstance(c.layer, layers.PairwiseProducts)}
    for call in calls:
        pairing = products.get(id(call.argument), call)
        pools_pairs = isinstance(call.layer, layers.AttentionPooling) and pairing is not call
        if (pools_pairs or isinstance(call.layer, layers.AFMInteraction)) and pairing.fields:
            pairs = _subsets(pairing.fields, 2)
            terms.append(_Term(call.name, call.argument, call.layer.attention, pairs))
    if len(terms) != 1:
        raise InputError(
            "Attention weights need one AFMInteraction, or one AttentionPooling of "
            f"PairwiseProducts, on a FieldEmbedding. The model {model.name!r} has {len(terms)}."
        )
    return TermModel(model, terms)


def structure_of(model: keras.Model, label: str | None = None) -> Structure:
    """Reads the model's structure, and raises an InputError if it cannot be taken apart."""
    if not (structure := read(head_of(model, label))).terms:
        raise InputError(
            f"The model {model.name!r} cannot be explained. It must be a functional model, "
            "`keras.Model(inputs, output)`, with one output of the shape (batch, 1)."
        )
    return structure


def _without_prefix(structure: Structure, calls: list[Call]) -> list[Call]:
    """Renames a head's `conversion_pairs` to `pairs`, so that all labels have the same terms."""
    prefix = f"{structure.activation.name}_" if structure.activation else None
    if prefix and structure.bias and all(call.name.startswith(prefix) for call in calls):
        return [call._replace(name=call.name.removeprefix(prefix)) for call in calls]
    return calls


def _absent(call: Call) -> frozenset[str]:
    """Returns the bias fields, unless other layers may have changed their zero vectors."""
    layout = getattr(call.embedding or call.layer, "layout", None)
    return frozenset(layout.bias if call.direct and isinstance(layout, FieldLayout) else ())


def _term(call: Call, is_last: bool) -> _Term:
    """`is_last` says that the model ends with this call, which may then include an activation."""
    name, layer, argument = call.name, call.layer, call.argument
    if layer is None:
        return _Term(name, call.output, lambda total: ops.zeros_like(total) + argument)
    if is_last and isinstance(layer, keras.Model):
        raise InputError(f"The logit is hidden inside the model {name!r}. Explain that model.")
    if is_last and isinstance(layer, keras.layers.Dense):
        bias = layer.bias if layer.use_bias else 0.0
        return _Term(name, argument, lambda hidden: ops.matmul(hidden, layer.kernel) + bias)
    if isinstance(layer, layers.FieldBias):
        return _Term(name, argument, layer.field_terms, _subsets(layer.layout.bias, 1), layer)
    for method, size in (("field_terms", 1), ("pair_terms", 2)):
        if hasattr(layer, method) and call.fields:
            function, columns = getattr(layer, method), _subsets(call.fields, size)
            return _Term(name, argument, function, columns, layer, absent=_absent(call))
    return _Term(name, call.output, layer=layer)


def _centred(model: keras.Model, term: _Term, layout: FieldLayout, reference: Reference) -> _Term:
    """Makes a term that is split by field or by pair give its `Effects`."""

    def argument_for(rows: Any) -> Any:
        return _evaluate(keras.Function(model.inputs, [term.argument]), rows)[0]

    if isinstance(term.layer, layers.FieldBias):  # It is centred already, and a blank must stay 0.
        return term
    if term.columns == _subsets(layout.names, 1):
        return term._replace(split=effects.of_fields(term.layer, argument_for(reference.rows())))
    if term.columns != _subsets(layout.names, 2) or not effects.can_mix(term.argument, layout):
        return term
    copies = 1 if effects.takes_vectors(term.argument) else effects.SAMPLED_ROWS
    rows = reference.rows(copies) if copies > 1 else reference.rows()
    split = effects.of_pairs(term.layer, argument_for(rows), layout)
    # An attended list's vector depends on its target too, so no other field decides it.
    others = {layout.names.index(name) for name in (*layout.attended, *term.absent)}
    nested = tuple(pair for pair in reference.nested if others.isdisjoint(pair))
    split = effects.without_nested(split, nested, layout.num_fields)
    return term._replace(split=split, copies=copies)


def _with_takers(model: keras.Model, terms: list[_Term], layout: FieldLayout) -> list[_Term]:
    """Chooses the terms that take the constants and the fields' effects, or adds them."""
    terms, fields = list(terms), _subsets(layout.names, 1)
    sizes = {len(term.columns[0]) for term in terms if term.split}

    def choose(
        takes: str, suits: list[bool], name: str, columns: list[Fields], **changes: Any
    ) -> None:
        def zeros(inputs: Tensor) -> Tensor:
            return ops.zeros((ops.shape(inputs)[0], len(columns)), "float32")

        if not any(suits):
            terms.append(_Term(name, model.inputs[0], zeros, columns))
        place = suits.index(True) if any(suits) else -1
        terms[place] = terms[place]._replace(takes=takes, **changes)

    if 2 in sizes:
        absent = frozenset.intersection(*(term.absent for term in terms if term.split))
        suits = [bool(term.split) and term.columns == fields for term in terms]
        choose("fields", suits, "fields", fields, absent=absent)
    if sizes:
        choose("constant", [isinstance(term.layer, layers.Bias) for term in terms], "bias", [()])
    return terms


def _evaluate(function: keras.Function, inputs: Any) -> Any:
    """Calls a function of the model's inputs on encoded rows."""
    given, wanted = keras.tree.flatten(inputs), function.inputs
    shapes = [[tuple(tensor.shape[1:]) for tensor in side] for side in (given, wanted)]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"The model takes encoded rows of the shapes {shapes[1]}, not {shapes[0]}. "
            "Pass the result of its encoder's `encode`."
        )
    cast = [ops.cast(tensor, like.dtype) for tensor, like in zip(given, wanted, strict=True)]
    return _widen(function(cast))


def _subsets(names: Fields, size: int) -> list[Fields]:
    return list(itertools.combinations(names, size))


def _widen(tensors: Any) -> Any:
    """Casts to float32, which a layer's weights are outside `call` even in mixed precision."""
    return keras.tree.map_structure(
        lambda x: ops.cast(x, "float32") if keras.backend.is_float_dtype(x.dtype) else x, tensors
    )

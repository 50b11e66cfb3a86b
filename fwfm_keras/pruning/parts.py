"""What can be pruned from a DeepFwFM: hidden units, field pairs and embedding dimensions."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from fwfm_keras import layers
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor

_LINEAR = (layers.LinearLW, layers.LinearFeLV, layers.LinearFiLV)
_KINDS = {
    "embedding": layers.FieldEmbedding,
    "bias": layers.Bias,
    "linear": _LINEAR,
    "pairs": layers.FwFMInteraction,
    "deep": layers.MLP,
    "logit": keras.layers.Add,
    "prediction": keras.layers.Activation,
}


class Group(NamedTuple):
    """Members that are ranked against each other, such as one layer's units.

    Attributes:
        kind: "mlp", "pairs" or "embeddings".
        size: how many members there are.
        weights: each variable that they own a share of, with the axis along which they lie. On a
            longer axis, as where the network reads each field's vector, they repeat.
        ranked_by: the ones among those whose norms, multiplied, are a member's magnitude.
    """

    kind: str
    size: int
    weights: list[tuple[keras.Variable, int]]
    ranked_by: list[tuple[keras.Variable, int]]

    def magnitudes(self) -> np.ndarray:
        squares = [self._squares(*weight) for weight in self.ranked_by]
        return np.sqrt(np.prod(squares, axis=0, dtype="float64"))

    def alive(self) -> np.ndarray:
        """Which members have any weight that is not zero."""
        return np.any([self._squares(*weight) > 0 for weight in self.weights], axis=0)

    def keep(self, mask: np.ndarray) -> None:
        """Zeroes all that the other members own."""
        for variable, axis in self.weights:
            shape = [length if n == axis else 1 for n, length in enumerate(variable.shape)]
            variable.assign(variable * np.resize(mask, shape).astype(variable.dtype))

    def _squares(self, variable: keras.Variable, axis: int) -> np.ndarray:
        squares: Tensor = ops.square(variable)
        if others := [n for n in range(len(variable.shape)) if n != axis]:
            squares = ops.sum(squares, others)
        return ops.convert_to_numpy(squares).reshape(-1, self.size).sum(axis=0)


class Parts:
    """A DeepFwFM's layers, and its groups."""

    def __init__(self, model: keras.Model) -> None:
        found: dict[str, Any] = {
            layer.name: layer
            for layer in getattr(model, "operations", ())
            if not isinstance(layer, keras.layers.InputLayer)
        }
        if found.keys() != _KINDS.keys() or not all(
            isinstance(found[name], kind) for name, kind in _KINDS.items()
        ):
            raise InputError(f"Only a DeepFwFM can be pruned, and {model.name!r} has other layers.")
        self.embedding, self.bias, self.linear, self.pairs, self.deep, _, self.prediction = (
            found[name] for name in _KINDS
        )
        steps = self.deep.steps
        self.denses = [step for step in steps if isinstance(step, keras.layers.Dense)]
        self.norms = [step for step in steps if isinstance(step, keras.layers.BatchNormalization)]

    def groups(self) -> list[Group]:
        """The dimensions, the pairs, and then each hidden layer's units."""
        pairs = [(self.pairs.pair_weights, 0)]
        return [
            self._dimensions(),
            Group("pairs", self.pairs.pair_weights.shape[0], pairs, pairs),
            *map(self._units, range(len(self.denses) - 1)),
        ]

    def align(self) -> None:
        """Turns the embedding dimensions to the table's principal axes, which changes no score.

        Training spreads what matters over all dimensions. After this the weakest hold the least.
        """
        table = self.embedding.embeddings
        gram = ops.convert_to_numpy(ops.matmul(ops.transpose(table), table))
        axes = np.linalg.eigh(gram).eigenvectors
        for variable, axis in self._dimensions().weights:
            values = np.moveaxis(ops.convert_to_numpy(variable), axis, -1)
            turned = values.reshape(-1, len(axes)) @ axes
            variable.assign(np.moveaxis(turned.reshape(values.shape), -1, axis))

    def _dimensions(self) -> Group:
        table = (self.embedding.embeddings, 1)
        weights = [table, (self.denses[0].kernel, 0)]
        if not isinstance(self.linear, layers.LinearLW):
            weights += [(weight, 1) for weight in self.linear.weights]
        return Group("embeddings", self.embedding.embedding_dim, weights, [table])

    def _units(self, depth: int) -> Group:
        dense, outgoing = self.denses[depth], (self.denses[depth + 1].kernel, 0)
        gain = (dense.kernel, 1)
        weights = [gain, (dense.bias, 0), outgoing]
        if self.norms:  # The incoming weights' size is then normalised away.
            gain = (self.norms[depth].gamma, 0)
            weights += [gain, (self.norms[depth].beta, 0)]
        return Group("mlp", dense.units, weights, [gain, outgoing])


def survivors(size: int, sparsity: float) -> int:
    """How many of a group's members are left at this sparsity."""
    return max(1, round(size * (1 - sparsity)))

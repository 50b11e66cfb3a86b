"""Finds what can be pruned in a DeepFwFM: hidden units, field pairs and embedding dimensions."""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from fwfm_keras import layers
from fwfm_keras.errors import InputError
from fwfm_keras.kernels import Tensor
from fwfm_keras.models import heads
from fwfm_keras.models.structure import LINEAR, read


class Group(NamedTuple):
    """A set of members that are ranked against each other, such as the units of one layer.

    Attributes:
        kind: "mlp", "pairs" or "embeddings".
        size: The number of members.
        weights: Each variable that the members own a part of, with the axis along which they lie.
            They repeat along a longer axis, as where the MLP reads the embedding of each field.
        ranked_by: A subset of `weights`. A member's magnitude is the product of its norms in them.
    """

    kind: str
    size: int
    weights: list[tuple[keras.Variable, int]]
    ranked_by: list[tuple[keras.Variable, int]]

    def magnitudes(self) -> np.ndarray:
        squares = [self._squares(*weight) for weight in self.ranked_by]
        return np.sqrt(np.prod(squares, axis=0, dtype="float64"))

    def alive(self) -> np.ndarray:
        """Returns which members have a weight that is not zero."""
        return np.any([self._squares(*weight) > 0 for weight in self.weights], axis=0)

    def keep(self, mask: np.ndarray) -> None:
        """Sets the weights of all members outside the mask to zero."""
        for variable, axis in self.weights:
            shape = [length if n == axis else 1 for n, length in enumerate(variable.shape)]
            variable.assign(variable * np.resize(mask, shape).astype(variable.dtype))

    def _squares(self, variable: keras.Variable, axis: int) -> np.ndarray:
        squares: Tensor = ops.square(variable)
        if others := [n for n in range(len(variable.shape)) if n != axis]:
            squares = ops.sum(squares, others)
        return ops.convert_to_numpy(squares).reshape(-1, self.size).sum(axis=0)


class Parts:
    """The layers of a DeepFwFM, and the groups in which it is pruned."""

    def __init__(self, model: keras.Model) -> None:
        if len(labels := heads(model)) > 1:
            raise InputError(
                f"Only a model of one label can be pruned, and this one has {', '.join(labels)}. "
                "Leave out `prune`, or train a model for each label."
            )
        kinds, structure = (layers.Bias, LINEAR, layers.FwFMInteraction, layers.MLP), read(model)
        terms = structure.match(*kinds) or structure.match(*kinds, layers.FieldBias)
        if not terms or not all(term.embedding for term in terms[2:4]):
            raise InputError(
                f"Only a DeepFwFM can be pruned, and {model.name!r} is not one. The logit must be "
                "the sum of a bias, a linear term, an FwFMInteraction and an MLP on one embedding."
            )
        self.bias, self.linear, self.pairs, self.deep = (term.layer for term in terms[:4])
        self.field_bias = terms[4].layer if len(terms) > 4 else None
        self.embedding = terms[2].embedding
        steps = self.deep.steps
        self.denses = [step for step in steps if isinstance(step, keras.layers.Dense)]
        self.norms = [step for step in steps if isinstance(step, keras.layers.BatchNormalization)]

    def check(self, embeddings: float) -> None:
        """Refuses to prune this fraction of the embedding dimensions, if that cannot work."""
        if embeddings and (names := self.embedding.layout.attended):
            raise InputError(
                f"The embedding dimensions cannot be pruned, because the attention of "
                f"{', '.join(names)} depends on them. Set `embeddings` to 0."
            )

    def groups(self) -> list[Group]:
        """Returns the embedding dimensions, the pairs, and then each hidden layer's units."""
        pairs = [(self.pairs.pair_weights, 0)]
        return [
            self._dimensions(),
            Group("pairs", self.pairs.pair_weights.shape[0], pairs, pairs),
            *map(self._units, range(len(self.denses) - 1)),
        ]

    def align(self) -> None:
        """Rotates the embeddings to their principal axes, which changes no score.

        Training spreads the information over all dimensions. After the rotation, the dimensions
        with the smallest norms carry the least of it.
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
        if self.norms:  # Batch normalisation cancels the scale of the incoming weights.
            gain = (self.norms[depth].gamma, 0)
            weights += [gain, (self.norms[depth].beta, 0)]
        return Group("mlp", dense.units, weights, [gain, outgoing])


def survivors(size: int, sparsity: float) -> int:
    """Returns how many members of a group remain at this sparsity."""
    return max(1, round(size * (1 - sparsity)))

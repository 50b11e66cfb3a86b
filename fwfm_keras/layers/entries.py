from typing import Any

from keras import ops

from fwfm_keras import kernels
from fwfm_keras.kernels import Tensor
from fwfm_keras.layers.base import FACTORIZED_RATE, LayoutLayer, Term, positive, register
from fwfm_keras.layers.embedding import FieldEmbedding
from fwfm_keras.layout import Fields


@register
class EntryInteraction(LayoutLayer, Term):
    """Computes libFM's pair term, `Σ_{i<j} xᵢ xⱼ ⟨vᵢ, vⱼ⟩`, over all the ids of a row.

    `FMInteraction` sees a list as one pooled vector. Here the items of one list interact with each
    other too, so the layer has an embedding table of its own. Its time is linear in the slots.

    Args:
        layout: the fields.
        embedding_dim: the embedding dimension.

    Shapes:
        `layout.inputs()` -> `(batch, 1)`.

    Example:
        >>> layout = fk.FieldLayout({"features": 1000}, lengths={"features": 30})
        >>> fk.layers.EntryInteraction(layout, 16)(layout.inputs()).shape
        (None, 1)

    Reference:
        Rendle, "Factorization Machines with libFM", 2012.
    """

    default_learning_rate = FACTORIZED_RATE
    has_unweighted_pairs = True

    def __init__(self, layout: Fields, embedding_dim: int, **kwargs: Any) -> None:
        super().__init__(layout, **kwargs)
        self.embedding_dim = positive("embedding_dim", embedding_dim)

    def build(self, input_shape: Any) -> None:
        self.table = FieldEmbedding(
            self.layout, self.embedding_dim, dtype=self.dtype_policy, name="table"
        )
        self.table.build(input_shape)

    @kernels.fast_in_training
    def call(self, inputs: Any) -> Tensor:
        vectors = self.table.slot_vectors(inputs)
        products = ops.square(ops.sum(vectors, axis=1)) - ops.sum(ops.square(vectors), axis=1)
        return ops.sum(products, axis=1, keepdims=True) / 2

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "embedding_dim": self.embedding_dim}

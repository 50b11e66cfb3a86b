"""Mathematical primitives for the layers. Axis order, custom gradients, tiles and XLA are in here.

Each primitive takes and returns tensors with the batch first, and runs on every Keras back end.
`xla.py` says when one takes its fast path.
"""

from fwfm_keras.kernels.attention import attention_pool, attention_pool_of_pairs, attention_weights
from fwfm_keras.kernels.pairs import field_pairs, map_pairs, pair_places
from fwfm_keras.kernels.private import ON_TENSORFLOW
from fwfm_keras.kernels.quadratic import mix, permute, quadratic_form, symmetric_form
from fwfm_keras.kernels.sums import elementary_symmetric, inner_product, sum_fields
from fwfm_keras.kernels.tables import (
    add_to_fields,
    can_gather_sums,
    gather,
    gather_sums,
    lookup,
    table_rows,
    weighted_sums,
)
from fwfm_keras.kernels.tiling import sum_over_components
from fwfm_keras.kernels.xla import Tensor, fast, fast_in_training, is_fast

__all__ = [
    "ON_TENSORFLOW",
    "Tensor",
    "add_to_fields",
    "attention_pool",
    "attention_pool_of_pairs",
    "attention_weights",
    "can_gather_sums",
    "elementary_symmetric",
    "fast",
    "fast_in_training",
    "field_pairs",
    "gather",
    "gather_sums",
    "inner_product",
    "is_fast",
    "lookup",
    "map_pairs",
    "mix",
    "pair_places",
    "permute",
    "quadratic_form",
    "sum_fields",
    "sum_over_components",
    "symmetric_form",
    "table_rows",
    "weighted_sums",
]

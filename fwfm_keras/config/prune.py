"""The `prune:` section."""

from typing import Annotated

from pydantic import Field, PositiveInt

from fwfm_keras.config.section import Section

Fraction = Annotated[float, Field(ge=0, lt=1)]


class PruneConfig(Section):
    """Says how much to prune from a trained DeepFwFM.

    Args:
        mlp: the fraction of each hidden layer's units to remove.
        pairs: the fraction of the field pairs to remove.
        embeddings: the fraction of the embedding dimensions to remove.
        epochs: the number of epochs over which pruning is spread. By default it is a quarter of
            the dense model's epochs.

    Example:
        >>> fk.config.PruneConfig(mlp=0.5)
        PruneConfig(mlp=0.5, pairs=0.8, embeddings=0.0, epochs=None)
    """

    mlp: Fraction = 0.9
    pairs: Fraction = 0.8
    embeddings: Fraction = 0.0
    epochs: PositiveInt | None = None

"""The `prune:` section."""

from typing import Annotated

from pydantic import Field, PositiveInt

from fwfm_keras.config.section import Section

Share = Annotated[float, Field(ge=0, lt=1)]


class PruneConfig(Section):
    """What to remove from a trained DeepFwFM.

    Attributes:
        mlp: the share of each hidden layer's units.
        pairs: the share of the field pairs.
        embeddings: the share of the embedding dimensions.
        epochs: how many the cuts are spread over. By default, a quarter of the dense model's.
    """

    mlp: Share = 0.9
    pairs: Share = 0.8
    embeddings: Share = 0.0
    epochs: PositiveInt | None = None

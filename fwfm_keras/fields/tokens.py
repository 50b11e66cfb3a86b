"""What `serving/ranking.py` imports. `vocabulary.TokenTable([catalog.keys])` replaces both."""

from fwfm_keras.fields import vocabulary
from fwfm_keras.fields.kinds.categorical import FittedCategorical


class TokenTable(vocabulary.TokenTable):
    def __init__(self, fields: list[FittedCategorical]) -> None:
        super().__init__([field.tokens for field in fields])

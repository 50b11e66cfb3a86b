"""Fields that use the ids and the embeddings of another field."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from fwfm_keras.errors import InputError
from fwfm_keras.fields.base import Field, Fitted
from fwfm_keras.fields.tally import add_up
from fwfm_keras.fields.tokens import TokenKind


def check_shares(fields: Mapping[str, Field]) -> None:
    """Refuses a `share` that names a field which has no token embeddings to lend."""
    for name, field in fields.items():
        if not field.shares:
            continue
        owner = fields.get(field.shares)
        if owner is None or field.shares == name:
            reason = "there is no other field of that name"
        elif not isinstance(owner, TokenKind):
            reason = f"that field is {owner.kind}, not categorical, hashed or multi_categorical"
        elif owner.shares:
            reason = f"that field has no embeddings of its own. Share {owner.shares!r} instead"
        elif owner.is_bias or field.is_bias:
            reason = "a bias field has no embeddings"
        else:
            continue
        raise InputError(f"The field {name!r} cannot share {field.shares!r}, because {reason}.")


def pool_counts(fields: Mapping[str, Field], tables: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
    """Adds the tokens of each field that shares a vocabulary to the counts of its owner."""
    pooled = dict(tables)
    for name, field in fields.items():
        if isinstance(field, TokenKind) and (owner := field.shares):
            pooled[owner] = add_up([pooled[owner], field.token_counts(tables[name])])
    return pooled


def link(fitted: Sequence[Fitted]) -> list[Fitted]:
    """Lets the fields of one encoder know each other. An encoder's file holds no such links."""
    by_name = {field.name: field for field in fitted}
    return [field.among(by_name) for field in fitted]

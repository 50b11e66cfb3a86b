"""Fitting an encoder's fields to their counts."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from fwfm_keras.data.tensors import map_columns
from fwfm_keras.fields.base import KINDS, Field, Fitted
from fwfm_keras.fields.sharing import pool_counts


def learn_fields(
    fields: Mapping[str, Field], tables: Mapping[str, pa.Table], base: Sequence[Fitted] = ()
) -> list[Fitted]:
    """Fits each field to its table of counts. It goes on from a field of its name in `base`."""
    earlier = {old.name: old for old in base}
    tables = pool_counts(fields, tables)

    def learn(name: str, field: Field) -> Fitted:
        if name in earlier and earlier[name].field.kind == field.kind:
            return KINDS[field.kind].learn_again(earlier[name], field, tables[name])
        return KINDS[field.kind].learn(name, field, tables[name])

    return map_columns(learn, fields, fields.values())

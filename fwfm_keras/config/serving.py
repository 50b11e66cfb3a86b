"""The `serving` section: what goes into the export."""

from pathlib import Path
from typing import Literal, Self

import pydantic

from fwfm_keras.config.section import Section

TableDtype = Literal["float32", "float16", "int8"]


class ServingConfig(Section):
    """Options of the export.

    Attributes:
        catalog: a file with one row for each item. It adds the `rank` signature, and the fields
            among its columns are the item fields.
        item_key: the catalogue's column that names an item.
        table_dtype: how the embedding tables are stored.
    """

    catalog: Path | None = None
    item_key: str | None = None
    table_dtype: TableDtype = "float32"

    @pydantic.model_validator(mode="after")
    def _check_catalog(self) -> Self:
        if (self.catalog is None) != (self.item_key is None):
            raise ValueError("`catalog` and `item_key` go together: give both or neither")
        return self

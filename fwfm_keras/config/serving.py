"""The `serving` section: what goes into the export, and how many versions are kept."""

from typing import Literal, Self

import pydantic

from fwfm_keras.config.section import Location, Section

TableDtype = Literal["float32", "float16", "int8"]


class ServingConfig(Section):
    """Holds the settings of the export and of the model folder.

    Attributes:
        catalog: the path or URL of a file with one row for each item. It adds the `rank`
            signature, and the fields among its columns are the item fields.
        item_key: the catalogue's column that identifies an item.
        table_dtype: the type in which embedding tables are stored. "int8" quantizes them.
        keep_versions: how many of the newest versions remain after a new one is added. The default
            deletes nothing. A rollback needs at least 2.

    Example:
        >>> fk.config.ServingConfig(keep_versions=5).table_dtype
        'float32'
    """

    catalog: Location | None = None
    item_key: str | None = None
    table_dtype: TableDtype = "float32"
    keep_versions: pydantic.PositiveInt | None = None

    @pydantic.model_validator(mode="after")
    def _check_catalog(self) -> Self:
        if (self.catalog is None) != (self.item_key is None):
            raise ValueError("`catalog` and `item_key` go together: give both or neither")
        return self

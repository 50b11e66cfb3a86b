"""What every part of a configuration has in common."""

from typing import Annotated

import pydantic

# A path or a URL. It is a string, because `Path` would turn the two slashes of `gs://` into one.
Location = Annotated[
    str,
    pydantic.BeforeValidator(lambda value: getattr(value, "__fspath__", lambda: value)()),
    pydantic.Field(min_length=1),
]


class Section(pydantic.BaseModel):
    """An immutable group of settings that refuses unknown keys."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

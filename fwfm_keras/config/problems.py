"""Says in plain words what pydantic found wrong with a configuration."""

import difflib
import reprlib
from collections.abc import Mapping
from typing import Any, get_args

import pydantic

from fwfm_keras.config.labels import LabelConfig
from fwfm_keras.fields import Field

Schema = type[pydantic.BaseModel]
_MOST_PROBLEMS = 10


def explained(error: pydantic.ValidationError, schema: Schema) -> str:
    """Returns a line for each different problem with the settings of a whole configuration."""
    lines = (_explain(problem, schema) for problem in error.errors()[:_MOST_PROBLEMS])
    return "\n  ".join(dict.fromkeys(lines))


def _explain(problem: Mapping[str, Any], schema: Schema) -> str:
    place = list(problem["loc"])
    if place[:1] == ["fields"]:
        del place[2:3]  # pydantic puts the field's kind here
    if place[:2] == ["data", "train"] and place[2:]:  # and here the form that it tried
        return "data.train: needs a file, folder or glob, or a list of those."
    match problem["type"]:
        case "extra_forbidden" | "unexpected_keyword_argument":
            keys = _keys_at(problem["loc"], schema)
            close = difflib.get_close_matches(str(place[-1]).lower(), keys, 1)
            text = "unknown key" + (f"; the nearest is `{close[0]}`" if close else "")
        case "missing":
            text = "this key is required"
        case "value_error":
            text = str(problem["ctx"]["error"]).rstrip(".")
        case "union_tag_not_found" | "model_attributes_type":
            text = "needs a kind, such as {kind: categorical}"
        case "union_tag_invalid":
            text = "unknown kind {tag!r}; the kinds are {expected_tags}".format(**problem["ctx"])
        case "model_type":
            text = f"needs keys and values, not {reprlib.repr(problem['input'])}"
        case _:
            text = f"{problem['msg']} (got {reprlib.repr(problem['input'])})"
    text += "" if text.endswith("?") else "."
    return f"{'.'.join(map(str, place))}: {text}" if place else text


def _keys_at(place: tuple[Any, ...], schema: Schema) -> list[str]:
    """Returns the keys that are allowed beside the one at `place`."""
    if len(place) == 1:
        return list(schema.model_fields)
    if place[0] == "fields":
        return list(vars(pydantic.TypeAdapter(Field).validate_python({"kind": place[2]})))
    if place[:2] == ("data", "labels") and len(place) == 4:
        return list(LabelConfig.model_fields)
    if len(place) == 2:
        section = schema.model_fields[place[0]].annotation
        return list(getattr((*get_args(section), section)[0], "model_fields", ()))
    return []

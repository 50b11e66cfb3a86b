"""JSON that every parser accepts. JSON has no NaN, so an undefined number is written as null."""

import json
import math
import os
from collections.abc import Mapping
from typing import Any


def to_json(value: Any, indent: int | None = None) -> str:
    """Returns valid JSON, in ASCII so that no terminal's encoding can spoil it."""
    return json.dumps(plain(value), indent=indent, allow_nan=False)


def plain(value: Any) -> Any:
    """Converts paths and NumPy's types to JSON's, and numbers that are not finite to None."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if value is None or isinstance(value, str | int):
        return value
    return float(value) if math.isfinite(value) else None


def with_nan(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Gives back the NaNs of metrics that were read from JSON."""
    return {name: math.nan if value is None else value for name, value in metrics.items()}

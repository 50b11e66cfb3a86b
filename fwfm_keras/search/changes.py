"""Changes to a configuration, such as `{"train.l2": 0.01, "fields.site": {"min_count": 5}}`.

None removes a key, so it leaves a field out, or gives a setting its default.
"""

import json
from collections.abc import Mapping
from typing import Any

from fwfm_keras.config import Config, parse
from fwfm_keras.config.rewriting import difference

Changes = dict[str, Any]


def apply(config: Config, changes: Mapping[str, Any]) -> Config:
    """Returns a checked copy of the configuration, with the changes."""
    settings = config.model_dump(mode="json")
    for key, value in changes.items():
        section, name = key.split(".", 1)
        if value is None and name in settings[section]:
            del settings[section][name]
        elif section == "fields":
            settings[section][name] |= value
        else:
            settings[section][name] = value
    return parse(settings)


def between(old: Config, new: Config) -> Changes:
    """Returns the changes that turn one configuration into the other."""
    sections = difference(old.model_dump(mode="json"), new.model_dump(mode="json"))
    return {
        f"{section}.{name}": value
        for section, changed in sections.items()
        for name, value in changed.items()
    }


def describe(changes: Mapping[str, Any]) -> list[str]:
    """Returns a phrase for each change. Fields that have the same change share one."""
    phrases: list[str] = []
    fields: dict[str, list[str]] = {}
    for key, value in changes.items():
        section, name = key.split(".", 1)
        if section != "fields":
            phrases += [f"{key} = {'default' if value is None else _text(value)}"]
        elif value is None:
            fields.setdefault("without", []).append(name)
        else:
            fields.setdefault(f"{', '.join(_pairs(value))} for", []).append(name)
    return phrases + [f"{change} {', '.join(names)}" for change, names in fields.items()]


def _pairs(settings: Mapping[str, Any]) -> list[str]:
    return [f"{key} = {_text(value)}" for key, value in settings.items()]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)

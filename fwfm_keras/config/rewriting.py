"""Writes a changed configuration by editing the text of the original, so that its comments stay."""

import contextlib
import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from fwfm_keras.config.load import Config, map_paths, parse
from fwfm_keras.config.yaml_text import parse_yaml
from fwfm_keras.errors import InputError
from fwfm_keras.store import files
from fwfm_keras.store.files import Location

# The start and the end of a piece of the text, and what takes its place.
_Edit = tuple[int, int, str]


def difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the nested keys whose values differ, with the new value, or None for no value."""
    found = {}
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if before != after:
            are_nested = isinstance(before, Mapping) and isinstance(after, Mapping)
            found[key] = difference(before, after) if are_nested else after  # type: ignore[arg-type]
    return found


def rewritten(original: bytes | None, config: Config, folder: Location) -> str:
    """Returns YAML that gives `config` when it is loaded from `folder`.

    It is the original with the fewest edits. If there is none, or if an edit would reach too far
    through one of YAML's aliases, all the settings are written out anew.
    """
    wanted = config.model_dump(mode="json")
    with contextlib.suppress(InputError, UnicodeDecodeError):
        text = (original or b"").decode("utf-8-sig").replace("\r\n", "\n")
        # Relative paths are among the differences if the original was in another folder.
        changes = difference(_settings(text, folder), wanted)
        root: Any = yaml.compose(text, yaml.SafeLoader)
        edits = list(_edits(text, root, _relative(changes, folder)))
        for start, end, replacement in reversed(edits):
            text = text[:start] + replacement + text[end:]
        if _settings(text, folder) == wanted:
            return text
    settings = config.model_dump(mode="json", exclude_defaults=True) | {"fields": wanted["fields"]}
    return yaml.safe_dump(_relative(settings, folder), sort_keys=False, allow_unicode=True)


def _settings(text: str, folder: Location) -> dict[str, Any]:
    return parse(parse_yaml(text.encode()), folder).model_dump(mode="json")


def _relative(settings: Mapping[str, Any], folder: Location) -> Any:
    """Makes the absolute paths among the settings start from the folder, if it is a local one."""

    def seen_from_folder(path: Any) -> Any:
        if isinstance(path, list):
            return list(map(seen_from_folder, path))
        is_local = path and os.path.isabs(path) and not files.is_url(folder)
        return os.path.relpath(path, os.path.realpath(folder)) if is_local else path

    return map_paths(settings, seen_from_folder)


def _edits(text: str, node: yaml.MappingNode, changes: Mapping[str, Any]) -> Iterator[_Edit]:
    """Yields the edits that make the changes in one mapping, and in the mappings inside it."""
    known = {key.value for key, _ in node.value}
    added = [
        _entry(name, value)
        for name, value in changes.items()
        if name not in known and value is not None
    ]
    if node.flow_style:
        yield node.start_mark.index, _end(node), _flow(text, node, changes, added)
        return
    for key, value in node.value:
        if key.value not in changes:
            continue
        start, end, change = key.start_mark.index, _end(value), changes[key.value]
        if change is None:
            yield start, end, "# " + re.sub(r"\n( *)", r"\n\1# ", text[start:end])
        elif isinstance(change, Mapping) and isinstance(value, yaml.MappingNode):
            yield from _edits(text, value, change)
        else:
            yield start, end, _entry(key.value, change)
    line_end = f"{text}\n".index("\n", _end(node))
    indent = " " * node.value[0][0].start_mark.column
    yield line_end, line_end, "".join(f"\n{indent}{entry}" for entry in added)


def _flow(text: str, node: yaml.MappingNode, changes: Mapping[str, Any], added: list[str]) -> str:
    """Returns a `{key: value}` mapping with the changes. The other entries keep their spelling."""
    entries = []
    for key, value in node.value:
        change = changes.get(key.value)
        if key.value not in changes:
            entries += [text[key.start_mark.index : _end(value)]]
        elif isinstance(change, Mapping) and isinstance(value, yaml.MappingNode):
            [(start, _, inner)] = _edits(text, value, change)
            entries += [text[key.start_mark.index : start] + inner]
        elif change is not None:
            entries += [_entry(key.value, change)]
    return "{" + ", ".join(entries + added) + "}"


def _end(node: yaml.Node) -> int:
    """Returns where a node's text ends. A block's own mark lies after the comments that follow."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:  # type: ignore[attr-defined]
        return node.end_mark.index
    last = node.value[-1]
    return _end(last[1] if isinstance(node, yaml.MappingNode) else last)


def _entry(key: str, value: Any) -> str:
    style: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": math.inf}
    return yaml.safe_dump({key: value}, default_flow_style=True, **style)[1:-2]

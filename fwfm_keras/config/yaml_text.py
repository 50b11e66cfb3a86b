"""Reads YAML as people mean it: `no` and `007` can be names, and `1e-5` is a number."""

import re
from typing import Any

import yaml

from fwfm_keras.errors import InputError

_TAG = "tag:yaml.org,2002:"
_EXPONENT = re.compile(r"[-+]?[\d.]*\d\.?[eE][-+]?\d+")

# Every value under these keys has a declared type, so it stays text until pydantic converts it.
_TEXT_SECTIONS = ("name", "data", "fields", "serving")


def parse_yaml(text: bytes) -> Any:
    """Parses YAML into plain lists, dicts and scalars. A key that is given twice is an error."""
    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _retag(root, as_text=False, seen=set())
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        hint = " Use spaces, not tabs." if "'\\t'" in cause else ""
        if "\u00a0".encode() in text:
            hint = " The file has no-break spaces; replace them with plain ones."
        if "escape" in cause or "alias" in cause or "block scalar" in cause:
            hint = " Put the value in 'single quotes'."
        raise InputError(f"{line}not valid YAML: {cause}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"not UTF-8 text, at position {error.position}.") from None
    except RecursionError:
        raise InputError("the settings are nested too deeply.") from None
    except (ValueError, KeyError, AttributeError) as error:  # what PyYAML raises for `!!int x`
        raise InputError(str(error)) from None


def _retag(node: yaml.Node, as_text: bool, seen: set[yaml.Node]) -> None:
    if node in seen:  # an alias
        return
    seen.add(node)
    if isinstance(node, yaml.MappingNode):
        names = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _TAG + "merge":
                if key.value in names:
                    line = key.start_mark.line + 1
                    raise InputError(f"line {line}: the key {key.value!r} is given twice.")
                names.add(key.value)
                key.tag = _TAG + "str"
            _retag(value, as_text or key.value in _TEXT_SECTIONS, seen)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _retag(item, as_text, seen)
    elif node.tag.removeprefix(_TAG) in ("timestamp", "value"):
        node.tag = _TAG + "str"
    elif as_text:
        if node.tag.removeprefix(_TAG) in ("bool", "int", "float"):
            node.tag = _TAG + "str"
    elif isinstance(node, yaml.ScalarNode) and not node.style and _EXPONENT.fullmatch(node.value):
        node.tag = _TAG + "float"

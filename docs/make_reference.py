"""Writes api.md from the docstrings of the public names. `make reference` runs it."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fwfm_keras as fk

PAGE = Path(__file__).with_name("api.md")
HEADER = """# API reference

This page is generated from the docstrings. Its examples are tested, and they start from
`import fwfm_keras as fk`, `import keras` and `import numpy as np`.
"""
_LISTS = ("Args", "Attributes", "Raises")


def public_objects() -> dict[str, dict[str, Any]]:
    """Each module's classes and functions. Those that `fk` itself offers are listed only there."""
    modules = {f"fk.{name}": value for name, value in _members(fk) if inspect.ismodule(value)}
    found: dict[str, dict[str, Any]] = {}
    seen: list[Any] = []
    for title, module in {"fk": fk, **modules}.items():
        own = {name: value for name, value in _members(module) if _is_ours(value)}
        found[title] = {name: value for name, value in own.items() if value not in seen}
        seen += own.values()
    return found


def page() -> str:
    sections = public_objects()
    contents = ", ".join(f"[`{title}`](#{title.replace('.', '')})" for title in sections)
    parts = [HEADER, contents + "\n"]
    for title, objects in sections.items():
        parts.append(f"## `{title}`\n")
        for name, value in objects.items():
            parts.append(_entry("###", f"{title}.{name}", value))
            parts += (_entry("####", f"{name}.{key}", own) for key, own in _methods(value))
    return "\n".join(parts)


def _members(module: Any) -> Iterator[tuple[str, Any]]:
    return ((name, getattr(module, name)) for name in module.__all__)


def _is_ours(value: Any) -> bool:
    is_code = inspect.isclass(value) or inspect.isfunction(value)
    return is_code and value.__module__.startswith("fwfm_keras")


def _methods(value: Any) -> Iterator[tuple[str, Any]]:
    """The documented methods and properties that a class defines."""
    if not inspect.isclass(value):
        return
    for name, member in vars(value).items():
        is_property = hasattr(member, "fget") or hasattr(member, "func")
        function = getattr(member, "fget", None) or getattr(member, "func", None)
        function = function if is_property else getattr(value, name, None)
        is_documented = inspect.isroutine(function) and function.__doc__
        if is_documented and name[0] != "_" and function.__module__.startswith("fwfm_keras"):
            yield name, property(function) if is_property else function


def _entry(level: str, name: str, value: Any) -> str:
    return f"{level} `{name}{_parameters(value)}`\n\n{_markdown(inspect.cleandoc(value.__doc__))}\n"


def _parameters(value: Any) -> str:
    """The signature without its types, whose spelling differs between versions of Python."""
    if isinstance(value, property) or (inspect.isclass(value) and issubclass(value, Exception)):
        return ""
    if inspect.isclass(value) and hasattr(value, "model_fields"):  # its attributes are its keys
        return ""
    is_keras = inspect.isclass(value) and hasattr(value, "get_config")
    if is_keras and not value.__init__.__module__.startswith("fwfm_keras"):
        return "(**kwargs)"
    signature = inspect.signature(value.__init__ if is_keras else value)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def _markdown(docstring: str) -> str:
    summary, *sections = re.split(r"^(\w+):\n", docstring, flags=re.MULTILINE)
    parts = [summary.strip()]
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title == "Example":
            parts.append(f"```pycon\n{body}\n```")
        elif title in _LISTS:
            parts.append(f"**{title}**\n\n" + re.sub(r"^([\w*]+):", r"- `\1`:", body, flags=re.M))
        else:
            parts.append(f"**{title}:** {body}")
    return "\n\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

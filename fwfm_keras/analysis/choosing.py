"""Chooses one label of several, for the analyses that describe one score."""

from collections.abc import Mapping
from typing import TypeVar

import keras

from fwfm_keras.errors import InputError
from fwfm_keras.models import heads

Choice = TypeVar("Choice")


def head_of(model: keras.Model, label: str | None) -> keras.Model:
    """Returns the part of a model that predicts one label. A model with one output needs none."""
    found = heads(model)
    if len(found) == 1:
        return next(iter(found.values()))
    return chosen(found, label, f"The model {model.name!r}")


def chosen(choices: Mapping[str, Choice], label: str | None, owner: str) -> Choice:
    """Returns a label's entry, or raises an error that says which labels `owner` has."""
    names = ", ".join(map(repr, choices))
    if label is None and len(choices) > 1:
        example = next(iter(choices))
        raise InputError(f"{owner} has the labels {names}. Choose one, as in `label={example!r}`.")
    if label is not None and label not in choices:
        raise InputError(f"{owner} has no label {label!r}. Its labels are {names}.")
    return choices[next(iter(choices)) if label is None else label]

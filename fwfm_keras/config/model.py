"""The `model:` section."""

import inspect
import pkgutil
import typing
from collections.abc import Callable
from typing import Any, Self

import keras
import pydantic

from fwfm_keras import tasks
from fwfm_keras.config.section import Section
from fwfm_keras.errors import InputError
from fwfm_keras.layout import FieldLayout
from fwfm_keras.models import PRESETS


class ModelConfig(Section):
    """Says which model to build. Every other key is passed to the preset as an argument.

    Args:
        preset: the name of a preset, or the import path of your own function, such as
            `my_models:build`. That function takes a layout and returns a Keras model.
        task: "binary" or "regression".

    Example:
        >>> settings = fk.config.ModelConfig(preset="FM", embedding_dim=4)
        >>> settings.arguments()
        {'task': 'binary', 'embedding_dim': 4}
    """

    model_config = pydantic.ConfigDict(extra="allow")

    preset: str = "FwFM"
    task: str = "binary"

    @pydantic.field_validator("task")
    @classmethod
    def _check_task(cls, name: str) -> str:
        return tasks.get(name).name

    @pydantic.model_validator(mode="after")
    def _check_preset(self) -> Self:
        # A user's module is imported only for training, so reading a configuration runs no code.
        if self.preset in PRESETS:
            self.arguments()
        elif not {".", ":"} & set(self.preset):
            raise ValueError(
                f"unknown preset {self.preset!r}; give one of {', '.join(PRESETS)}, "
                "or an import path such as my_models:build"
            )
        return self

    def function(self) -> Callable[..., keras.Model]:
        """Returns the function that builds the model. This imports a user's own module."""
        try:
            return PRESETS.get(self.preset) or pkgutil.resolve_name(self.preset)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"model.preset: cannot import {self.preset!r}: {error}") from error

    def arguments(self) -> dict[str, Any]:
        """Returns the function's arguments after the layout, checked against its signature."""
        function = self.function()
        accepted = list(inspect.signature(function).parameters)[1:]
        types = typing.get_type_hints(function)
        arguments: dict[str, Any] = {"task": self.task} if "task" in accepted else {}
        for key, value in (self.model_extra or {}).items():
            if key not in accepted:
                raise InputError(
                    f"{self.preset} has no setting {key!r}; it takes {', '.join(accepted)}"
                )
            try:
                arguments[key] = pydantic.TypeAdapter(types.get(key, Any)).validate_python(value)
            except pydantic.ValidationError as error:
                raise InputError(f"{key}: {error.errors()[0]['msg']}, not {value!r}") from None
        return arguments

    def build(self, layout: FieldLayout) -> keras.Model:
        """Builds a new, untrained model on the layout."""
        return self.function()(layout, **self.arguments())

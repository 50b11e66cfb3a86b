"""The encoder as a Keras layer. Importing this does not import TensorFlow."""

from typing import TYPE_CHECKING, Any

import keras

from fwfm_keras.errors import InputError

if TYPE_CHECKING:
    from fwfm_keras.fields import FieldEncoder


@keras.saving.register_keras_serializable("fwfm_keras")
class EncoderLayer(keras.layers.Layer):
    """Turns a dict of raw tensors into the inputs of a model on `encoder.layout`.

    It works in `dataset.map` on every back end, and inside a model on TensorFlow. It runs on the
    CPU, and turns XLA off for a model that contains it. A `.keras` file holds the whole encoder.

    Args:
        encoder: the encoder. Its docstring says which tensors it takes.
        padding: the integer that fills up lists in a dense tensor, if their field has none.

    Example:
        >>> encoder = fk.FieldEncoder({"site": fk.Categorical(1), "ad": fk.Categorical(1)})
        >>> encoder.adapt({"site": ["a", "b"], "ad": [7, 8]})
        >>> types = {"site": "string", "ad": "int64"}
        >>> raw = {name: keras.Input((), dtype=own, name=name) for name, own in types.items()}
        >>> score = fk.models.FwFM(encoder.layout)(fk.EncoderLayer(encoder)(raw))
        >>> keras.Model(raw, score).output_shape
        (None, 1)
    """

    def __init__(self, encoder: "FieldEncoder", padding: int | None = None, **options: Any) -> None:
        from fwfm_keras.fields import FieldEncoder

        if not isinstance(encoder, FieldEncoder):
            raise InputError(f"EncoderLayer takes a FieldEncoder, not {type(encoder).__name__}.")
        super().__init__(**options)
        self.encoder, self.padding = encoder, padding
        self.supports_jit = False  # XLA has no strings.
        self.built = True  # It has no weights.

    def __call__(self, inputs: Any, *labels: Any, **options: Any) -> Any:
        if not any(map(keras.backend.is_keras_tensor, keras.tree.flatten(inputs))):
            # Keras would round floats to the model's type, and give JAX strings that it lacks.
            return self.call(inputs, *labels)
        backend = keras.backend.backend()
        if backend != "tensorflow":
            raise InputError(
                f"A model on the {backend} back end cannot contain the encoder, which needs "
                "TensorFlow's string ops. Put it before the model: `dataset.map(encoder)`."
            )
        return super().__call__(inputs, **options)

    def adapt(self, data: Any, **options: Any) -> None:
        """Adapts the encoder, with the options of `FieldEncoder.adapt`."""
        self.encoder.adapt(data, padding=self.padding, **options)

    def call(self, inputs: Any, *labels: Any) -> Any:
        # As an attribute, the lookup table is tracked by a SavedModel, such as `model.export`'s.
        self.table = self.encoder.rules.table
        return self.encoder(inputs, *labels, padding=self.padding)

    def compute_output_spec(self, inputs: Any) -> Any:
        from fwfm_keras.fields.features import select

        select(inputs, self.encoder.serving_columns)  # This names a column that is missing.
        specs = self.encoder.layout.inputs()
        return keras.tree.map_structure(lambda own: keras.KerasTensor(own.shape, own.dtype), specs)

    def get_config(self) -> dict[str, Any]:
        # One string, because Keras would visit each token of a nested list.
        return {**super().get_config(), "encoder": self.encoder.to_json(), "padding": self.padding}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "EncoderLayer":
        from fwfm_keras.fields import FieldEncoder

        return cls(**{**config, "encoder": FieldEncoder.from_json(config["encoder"])})

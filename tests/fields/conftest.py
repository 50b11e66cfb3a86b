import pytest

import fwfm_keras as fk


@pytest.fixture(scope="session")
def adapted():
    """Makes an encoder of one field, `x`, adapted to the given values."""

    def make(field, values):
        encoder = fk.FieldEncoder({"x": field})
        encoder.adapt({"x": values})
        return encoder

    return make

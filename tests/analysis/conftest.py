import numpy as np
import pytest


@pytest.fixture(scope="session")
def randomize():
    """Gives a model random weights. Its starting ones score every row alike."""

    def assign(model, scale=0.4):
        random = np.random.default_rng(0)
        for weight in model.trainable_weights:
            weight.assign(scale * random.standard_normal(weight.shape))
        return model

    return assign

"""Ids as the strings of a raw log. It needs NumPy alone, as peers import it."""

import numpy as np


def vocabulary(field: int, size: int) -> np.ndarray:
    """A token for each id: eight hexadecimal digits, like Criteo's."""
    return np.array([f"{(n * 2654435761 + field) % 2**32:08x}" for n in range(size)], object)


def as_tokens(ids: np.ndarray) -> dict[str, np.ndarray]:
    return {f"f{i}": vocabulary(i, column.max() + 1)[column] for i, column in enumerate(ids.T)}

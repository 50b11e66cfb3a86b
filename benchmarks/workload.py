"""The shapes of data that the speed benchmarks use. It needs NumPy alone, as peers import it."""

from dataclasses import dataclass

import numpy as np

CRITEO_SIZES = (
    *(49, 101, 126, 45, 223, 118, 84, 76, 95, 9, 30, 40, 75, 1458, 555, 193949, 138801, 306, 19),
    *(11970, 634, 4, 42646, 5178, 192773, 3175, 27, 11422, 181075, 11, 4654, 2032, 5, 189657),
    *(18, 16, 59697, 86, 45571),
)


@dataclass(frozen=True)
class Workload:
    sizes: tuple[int, ...]
    batch_size: int
    embedding_dim: int
    ffm_dim: int = 4
    attention_dim: int = 16
    hidden_units: tuple[int, ...] = (400, 400, 400)
    cin_units: tuple[int, ...] = (32, 32)

    def draw(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Ids that follow Zipf's law within each field, and labels."""
        random = np.random.default_rng(0)
        ids = np.floor(np.array(self.sizes) ** random.random((rows, len(self.sizes)))) - 1
        return ids.astype("int32"), (random.random(rows) < 0.25).astype("float32")


def _sizes(fields: int, largest: int) -> tuple[int, ...]:
    return tuple(np.geomspace(4, largest, fields).astype(int).tolist())


WORKLOADS = {
    "criteo": Workload(CRITEO_SIZES, batch_size=4096, embedding_dim=16),
    "narrow": Workload(_sizes(fields=22, largest=800_000), batch_size=2048, embedding_dim=32),
    "wide": Workload(
        _sizes(fields=60, largest=200_000),
        batch_size=1024,
        embedding_dim=10,
        attention_dim=8,
        hidden_units=(256, 128),
    ),
    "short": Workload(
        _sizes(fields=14, largest=300_000),
        batch_size=512,
        embedding_dim=20,
        attention_dim=20,
        hidden_units=(200, 200, 200),
    ),
    # Nothing is tuned on the two below, so that they show whether the gains carry over.
    "medium": Workload(
        _sizes(fields=28, largest=500_000),
        batch_size=3000,
        embedding_dim=24,
        hidden_units=(300, 300),
    ),
    "long": Workload(
        _sizes(fields=48, largest=400_000),
        batch_size=2000,
        embedding_dim=12,
        attention_dim=12,
        hidden_units=(512, 256, 128),
    ),
}

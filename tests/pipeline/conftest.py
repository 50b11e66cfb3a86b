import importlib.util

import pytest

import fwfm_keras as fk

collect_ignore_glob = [] if importlib.util.find_spec("tfx") else ["test_*.py"]


@pytest.fixture(scope="session")
def make_config():
    """A small, quick configuration. Sections that are given are merged into it."""

    def make(folder, **sections):
        settings = {
            "name": "ads",
            "data": {"train": "logs", "label": "click", "validation_share": 0.25},
            "model": {"preset": "FwFM", "embedding_dim": 8},
            "train": {"epochs": 4},
        }
        settings |= {key: settings.get(key, {}) | own for key, own in sections.items()}
        return fk.config.parse({"fields": fk.data.click_fields(8), **settings}, folder)

    return make


@pytest.fixture(scope="session")
def deliver():
    """Writes a day of generated clicks, with any columns replaced, into `folder/logs`."""

    def write(folder, name="clicks", rows=12_000, day=0, **columns):
        log = fk.data.generate_clicks(rows, num_fields=8, day=day).assign(**columns)
        (folder / "logs").mkdir(exist_ok=True)
        log.to_csv(folder / "logs" / f"{name}.csv", index=False)
        return log

    return write

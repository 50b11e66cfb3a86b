import pandas as pd
import pytest

import fwfm_keras as fk
from fwfm_keras.data.seen import Seen
from fwfm_keras.runs.continuing import continued
from fwfm_keras.store.lineage import DataFile

FIELDS = {name: fk.Categorical() for name in ("site", "ad", "user")}


@pytest.fixture
def start(tmp_path):
    """Monday has trained a version and Tuesday has validated it. Plans the next warm start."""
    (tmp_path / "logs").mkdir()
    for seed, day in enumerate(["mon", "tue"]):
        fk.data.generate_clicks(1000, seed).to_csv(tmp_path / f"logs/{day}.csv", index=False)
    settings = {"name": "ads", "data": {"train": "logs", "label": "click"}, "fields": FIELDS}
    config = fk.config.parse(settings, tmp_path)
    log, store = fk.data.ClickLog(config), fk.store.ModelStore(tmp_path / "served")
    monday, tuesday = (DataFile.at(part.path) for part in log.parts("train"))
    lineage = fk.store.Lineage(made_by="train", data=[monday, tuesday], held_out=[tuesday.path])
    lineage.write(tmp_path / "served/1" / lineage.FILE)
    Seen.record(log.labelled(monday.path), FIELDS, "click").write(tmp_path / "served/1" / Seen.FILE)
    encoder = fk.FieldEncoder(FIELDS)
    encoder.adapt(log.labelled(monday.path))
    store.save_training_state(
        "1", fk.training.Trained(fk.models.LR(encoder.layout), encoder, [], {}).save
    )

    def start():
        data = [DataFile.at(part.path) for part in log.parts("train")]
        found = continued(config, fk.data.ClickLog(config), store, data)
        return found, sum(map(len, found.log.batches("all")))

    return start


def test_a_warm_start_learns_only_the_new_files(start, tmp_path):
    (tmp_path / "logs/mon.csv").rename(tmp_path / "logs/renamed.csv")
    found, rows = start()
    assert (found.base is not None, rows) == (True, 1000)
    assert "1 of 2 files" in found.note


def test_a_file_that_has_grown_trains_from_scratch(start, tmp_path):
    grown = pd.concat([fk.data.generate_clicks(1000, 0), fk.data.generate_clicks(500, 2)])
    grown.to_csv(tmp_path / "logs/mon.csv", index=False)
    found, rows = start()
    assert (found.base, found.version, rows) == (None, None, 2500)
    assert "from scratch" in found.note

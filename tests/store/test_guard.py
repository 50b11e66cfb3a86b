import pytest

import fwfm_keras as fk
from fwfm_keras.data.seen import Seen
from fwfm_keras.store.lineage import PIPELINE_FILE


def test_a_folder_of_the_pipeline_takes_a_trained_model_only_by_force(tmp_path):
    fk.data.generate_clicks(300).to_csv(tmp_path / "log.csv", index=False)
    settings = {"name": "ads", "data": {"train": "log.csv", "label": "click"}}
    settings |= {"fields": fk.data.click_fields(3), "model": {"preset": "LR"}}
    config = fk.config.parse(settings | {"train": {"epochs": 1}}, tmp_path)
    store = fk.store.ModelStore(tmp_path / "served")
    with store.draft() as draft:
        (draft / "assets.extra").mkdir()
        (draft / "saved_model.pb").touch()
        (draft / PIPELINE_FILE).touch()
        store.add(draft)

    with pytest.raises(fk.InputError, match=r"The pipeline guards .*served.*--force"):
        fk.train(config, store.location)
    assert list(store.versions()) == [1]

    seen = Seen.of(fk.train(config, store.location, force=True, progress=False).version)
    assert store.is_guarded()
    [rows] = fk.data.ClickLog(config).batches("train")
    assert seen.fraction(seen.hashes(rows, "click")) == 1

import shutil
from pathlib import Path

import pytest

import fwfm_keras as fk
import tfx_pipeline
from tfx_pipeline.state import status
from tfx_pipeline.state.lineage import PipelineLineage
from tfx_pipeline.state.model_artifact import ModelArtifact
from tfx_pipeline.state.rollback import roll_back


def test_nights_of_good_and_bad_logs_then_a_rollback(tmp_path, make_config, deliver):
    options = {"days": {"window": 5}, "keep_runs": 2}
    statistic = ("pair", {"kind": "target_stats", "of": ["site", "ad"]})
    *tokens, price, visits = fk.data.click_fields(8).items()
    fields = dict([*tokens, statistic, price, visits])
    config = make_config(tmp_path, fields=fields, pipeline=options, serving={"keep_versions": 2})
    output, logs = tmp_path / "served", tmp_path / "logs"

    def run():
        return tfx_pipeline.run(config, output)

    deliver(tmp_path, "2025-01-01")
    first = run()

    deliver(tmp_path, "2025-01-02", day=1, site="", ad=lambda log: "new-" + log["ad"])
    with pytest.raises(tfx_pipeline.Refused, match=r"(?s)blank_jump: 'site'.*unseen_jump: 'ad'"):
        run()
    deliver(tmp_path, "2025-01-03", day=2).drop(columns="ad").to_csv(logs / "2025-01-03.csv")
    with pytest.raises(fk.InputError, match="has no column 'ad'"):
        run()
    shutil.copy(logs / "2025-01-01.csv", logs / "2025-01-04.csv")
    with pytest.raises(tfx_pipeline.Refused, match=r"04\.csv is a copy of .*01\.csv"):
        run()

    deliver(tmp_path, "2025-01-05", day=2, price=lambda log: log["price"] * 1.2)
    stages = run()
    assert "warm start from 2025-01-01" in stages["Trainer"].summary
    assert "baseline" in stages["Evaluator"].summary
    source = PipelineLineage.of(str(output / "2")).source
    assert [day.name for day in source.days] == ["2025-01-01", "2025-01-05"]
    assert source.rows == pytest.approx({"train": 9000, "eval": 3000, "history": 9000}, abs=200)
    old, new = (fk.serving.load(output / name).encoder.fitted for name in "12")
    assert old[-2:] == new[-2:], "edges and scales must not move under old weights"
    assert old[1].tokens != new[1].tokens
    encoder = ModelArtifact(stages["Trainer"].outputs["model"].uri).training_encoder()
    counted = encoder.fitted[-3].counted().counts.sum()
    window = source.rows["train"] + source.rows["history"]
    assert window <= counted < window + 200, "no row counts twice, and no evaluation row counts"

    assert run()["Trainer"].cached, "a day must not be trained on twice"
    assert not Path(first["ExampleGen"].outputs["examples"].uri).exists()

    encoder = output / "1/assets.extra/encoder.json"
    encoder.write_bytes((content := encoder.read_bytes()) + b" ")
    with pytest.raises(fk.InputError, match="does not match its checksum"):
        roll_back(config, output)
    encoder.write_bytes(content)
    assert roll_back(config, output) == "rolled back: version 3 is a copy of version 1"
    assert (output / "reports/3.html").read_bytes() == (output / "reports/1.html").read_bytes()
    assert PipelineLineage.of(str(output / "3")) == PipelineLineage.of(str(output / "1"))
    with pytest.raises(tfx_pipeline.Refused, match="rolled back"):
        run()
    with pytest.raises(fk.InputError, match="Each earlier version was rolled back"):
        roll_back(config, output)
    text = status.describe(config, output)
    assert "Serving version 3" in text
    assert text.rstrip().splitlines()[-1].split()[0] == str(logs / "2025-01-01.csv")

    deliver(tmp_path, "2025-01-06", day=3)
    stages = run()
    assert "warm start from 2025-01-01" in stages["Trainer"].summary
    assert "2025-01-05 left out (rolled back)" in stages["ExampleGen"].summary
    assert stages["Pusher"].summary == "pushed version 4"
    assert list(fk.store.ModelStore(output).versions()) == [4, 3]

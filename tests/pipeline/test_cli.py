import json
import re
import subprocess
import sys

import pytest
import yaml

import fwfm_keras as fk
from tfx_pipeline.runners import demo


def call(*arguments, before=None):
    start = ["-c", f"import sys; {before}; from tfx_pipeline.cli import main; main()"]
    command = [sys.executable, *(start if before else ["-m", "tfx_pipeline"]), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_without_tfx_it_says_what_to_install():
    result = call("run", "ads.yaml", before="sys.modules['tfx'] = None")
    assert result.returncode == 1
    assert "`make demo` installs it" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_refusal_is_a_line_for_each_stage_then_the_reason(tmp_path, make_config, deliver):
    deliver(tmp_path, rows=2000, click=lambda log: log["click"].to_numpy()[::-1])
    config = make_config(tmp_path, fields=fk.data.click_fields(2)).model_dump(mode="json")
    (tmp_path / "ads.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    result = call("run", tmp_path / "ads.yaml", "--output", tmp_path / "served", "--json")
    assert result.returncode == 3
    lines, facts = result.stderr.splitlines(), json.loads(result.stdout)
    names = [line.split()[0] for line in lines[:7]]
    assert (names[0], names[-1]) == ("ExampleGen", "Evaluator")
    assert re.fullmatch(r"Refused, so .*\n  beat_base_rate: .*", "\n".join(lines[7:]))
    assert [stage["name"] for stage in facts["stages"]] == names
    assert (facts["outcome"], facts["reasons"], facts["served"]) == (
        "refused",
        [lines[8].strip()],
        None,
    )
    assert not (tmp_path / "served").exists()


def test_the_demo_overwrites_no_files_but_its_own(tmp_path):
    (tmp_path / "clicks.csv").write_text("mine")
    with pytest.raises(fk.InputError, match="would overwrite"):
        demo.write_files(tmp_path)
    assert (tmp_path / "clicks.csv").read_text() == "mine"


@pytest.mark.slow
def test_the_demo_finds_the_planted_pairs(tmp_path):
    result = call("demo", tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    own, best = map(float, re.findall(r"0\.\d+", result.stdout.splitlines()[-1]))
    assert own > best - 0.03

"""Most tests put a known landscape in the place of training, so that they need none."""

import json
import math
import signal

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_keras.analysis.outcomes import Outcomes
from fwfm_keras.cli.main import app
from fwfm_keras.search import moves, trials
from fwfm_keras.search.budget import Budget

RANDOM = np.random.default_rng(0)
LOGITS, NOISE = RANDOM.normal(size=(2, 3000))
LABELS = (RANDOM.logistic(size=3000) < LOGITS).astype(float)


@pytest.fixture
def config_file(tmp_path):
    fk.data.generate_clicks(600, num_fields=3).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "test.csv").write_bytes(b"\0 This cannot be read.")
    settings = {
        "name": "ads",
        "data": {"train": "log.csv", "test": "test.csv", "label": "click"},
        "fields": fk.data.click_fields(3),
    }
    (tmp_path / "ads.yaml").write_text(f"# Ours.\n{yaml.safe_dump(settings)}")
    return tmp_path / "ads.yaml"


@pytest.fixture
def landscape(monkeypatch):
    """Takes a function from a configuration to its logits on the validation rows."""

    def use(logits_of):
        def measure(config, rows, rival, budget):
            scores = 1 / (1 + np.exp(-logits_of(config)))
            measurement = Outcomes(config.task, LABELS, np.ones(len(LABELS))).measure(scores)
            return trials.Measured(config, measurement, [], {"l2": 0.001}, list(config.fields))

        monkeypatch.setattr(trials, "measure", measure)

    return use


def tune(*arguments):
    return CliRunner().invoke(app, ["tune", *map(str, arguments)])


def test_it_climbs_past_failures_and_writes_what_it_kept(config_file, landscape, capfd):
    def logits(config):
        if config.model.preset == "FmFM":
            raise fk.TrainingError("It diverged.")
        if config.model.preset == "FFM":
            raise MemoryError
        distance = abs(math.log((config.train.l2 or 0.001) / 0.009, 3)) + ("site" in config.fields)
        return LOGITS + (0.5 + 0.5 * distance) * NOISE

    landscape(logits)
    original, output = config_file.read_text(), config_file.parent / "new" / "better.yaml"
    result = tune(config_file, "--output", output, "--json")
    found = json.loads(result.stdout, parse_constant=pytest.fail)
    assert found["changes"] == {"train.l2": 0.009, "fields.site": None}
    assert found["ended"] == "finished"
    assert [t["error"] for t in found["trials"] if t["outcome"] == "failed"][:2] == [
        "It diverged.",
        "MemoryError()",
    ]
    gain = found["after"]["log_loss"] - found["before"]["log_loss"]
    assert found["difference"]["value"] == pytest.approx(gain)
    assert "trial 2, train.l2 = 0.003: log loss 0.7" in capfd.readouterr().err

    given, tuned = fk.config.load(config_file), fk.config.load(output)
    assert (tuned.train.l2, tuned.data) == (0.009, given.data)
    assert given.fields.keys() - tuned.fields.keys() == {"site"}
    assert output.read_text().startswith("# Ours.")
    assert config_file.read_text() == original

    assert fk.tune(config_file, keep_fields=True).changes == {"train.l2": 0.009}
    settings = yaml.safe_load(original) | {"pipeline": {"gates": {"data": {"ignore": ["site"]}}}}
    assert "site" in fk.tune(fk.config.parse(settings, config_file.parent)).config.fields


def test_a_gain_within_the_noise_is_not_kept(config_file, landscape):
    lucky = LOGITS + 0.3 * NOISE[::-1] * 0.8
    landscape(lambda config: lucky if config.train.l2 else LOGITS + 0.3 * NOISE)
    tuning = fk.tune(config_file)
    assert min(trial.difference.value for trial in tuning.trials[1:]) < 0
    assert (tuning.changes, tuning.difference, tuning.after) == ({}, None, tuning.before)
    assert "No change was clearly better" in tune(config_file).stdout
    assert config_file.with_suffix(".tuned.yaml").read_text() == config_file.read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_best_so_far(number, config_file, landscape):
    output, handler = config_file.with_suffix(".tuned.yaml"), signal.getsignal(number)

    def logits(config):
        if config.train.l2 == 0.009:
            assert fk.config.load(output).train.l2 == 0.003  # Even SIGKILL would leave this.
            signal.raise_signal(number)
        return LOGITS + (0 if config.train.l2 else NOISE)

    landscape(logits)
    result = tune(config_file)
    assert result.exit_code == 0
    assert "2 trials" in result.stdout
    assert all(part in result.stdout for part in ("stopped", "train.l2 = 0.003", "optimistic"))
    assert signal.getsignal(number) == handler


def test_mistakes_are_refused_before_any_training(config_file, landscape):
    landscape(pytest.fail)
    log = config_file.with_name("log.csv")
    for arguments, message in [
        (["--output", config_file], "add --force"),
        (["--output", log, "--force"], "not a YAML file"),
        (["--presets", "LR,FwMF"], "unknown preset 'FwMF'"),
        (["--minutes", "0"], "above 0 minutes"),
    ]:
        assert message in str(tune(config_file, *arguments).exception)
    assert not config_file.with_suffix(".tuned.yaml").exists()


def test_it_fails_if_nothing_can_be_trained(config_file, landscape):
    def diverge(config):
        raise fk.TrainingError(f"{config.model.preset} diverged.")

    landscape(diverge)
    with pytest.raises(fk.TrainingError, match="The first one failed: FwFM diverged"):
        fk.tune(config_file)


def test_a_regression_is_repaired_and_the_budget_ends_a_trial(tmp_path, monkeypatch):
    log = fk.data.generate_clicks(600, num_fields=2)
    log["stars"] = log["site"].factorize()[0] % 5 + RANDOM.normal(0, 0.1, 600)
    log.to_csv(tmp_path / "log.csv", index=False)
    config = fk.config.Config(
        name="stars",
        data={"train": tmp_path / "log.csv", "label": "stars"},
        fields=fk.data.click_fields(2),
        model={"preset": "LR", "task": "regression"},
        train={"learning_rate": 1e-6, "epochs": 3},
    )
    started, measure = [], trials.measure

    def counted(*arguments):
        started.append(arguments)
        return measure(*arguments)

    monkeypatch.setattr(trials, "measure", counted)
    monkeypatch.setattr(Budget, "left", property(lambda _: 60.0 * (len(started) < 3)))
    tuning = fk.tune(config, output=tmp_path / "tuned.yaml")
    assert [trial.outcome for trial in tuning.trials] == ["start", "kept", "out of time"]
    assert (tuning.ended, tuning.changes) == ("out of time", {"train.learning_rate": None})
    assert tuning.after["rmse"] < 0.8 * tuning.before["rmse"]
    assert fk.config.load(tmp_path / "tuned.yaml") == tuning.config
    assert started[2][2].weakest_fields[-1] == "site"


@pytest.mark.parametrize(
    ("curve", "is_hopeless"),
    [
        ([0.70, 0.70], False),  # too early to tell
        ([0.70, 0.70, 0.699], True),
        ([0.70, 0.67, 0.64], False),  # behind, but catching up
        ([0.55, 0.55, 0.55], False),  # ahead of the rival's third epoch
        ([0.55] * 6, True),
    ],
)
def test_a_trial_is_hopeless_only_if_it_is_behind_and_slow(curve, is_hopeless):
    assert trials.is_hopeless(np.array(curve), np.array([0.65, 0.6, 0.56, 0.5])) == is_hopeless


def test_a_search_within_a_space_starts_from_the_nearest_valid_choices(config_file):
    space = {"model.preset": ["LR", "FM"], "model.embedding_dim": [8, 16], "train.l2": [0.1, 1.0]}
    start = moves.start_within(space, fk.config.load(config_file))
    assert [moves.setting(start, key) for key in space] == ["FM", 16, 0.1]


def test_a_task_without_intervals_is_compared_by_its_row_losses(config_file, monkeypatch):
    config, scores = fk.config.load(config_file), 1 / (1 + np.exp(-LOGITS))
    rows = LABELS, scores, NOISE**2, LOGITS.round(1)
    expected = trials._measurement(config, rows).estimates["log_loss"]
    monkeypatch.setattr(type(config.task), "influences", lambda *_: {})
    assert trials._measurement(config, rows).estimates["log_loss"] == pytest.approx(expected)


def test_fields_that_something_depends_on_are_never_left_out():
    fields = dict.fromkeys(("site", "user", "ad"), fk.Categorical()) | {"price": fk.Numeric()}
    fields |= {"ts": fk.Timestamp(format="%d.%m.%Y"), "both": fk.TargetStats(of=["ad", "price"])}
    fields |= {"by_city": fk.TargetStats(of=["city"])}
    data = {"train": "logs", "label": "click", "time": "ts", "group": "user"}
    gates = {"model": {"slices": [{"field": "city"}]}}
    config = fk.config.Config(name="ads", data=data, fields=fields, pipeline={"gates": gates})
    assert moves._optional_fields(config) == ["site", "ad", "both"]

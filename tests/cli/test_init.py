import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import fwfm_keras as fk
from fwfm_keras.cli.main import app


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = fk.data.generate_clicks(500, num_fields=7)
    log.assign(**{"[bold]paid": log["click"]}).to_csv("log.csv", index=False)
    return lambda *words: CliRunner().invoke(app, ["init", *words], catch_exceptions=False).output


def test_the_configuration_finds_the_file_from_its_own_folder(init):
    shown = init("log.csv", "--label", "click", "--output", "configs/my ads.yaml")
    config = fk.config.load("configs/my ads.yaml")
    assert config.name == "my_ads"
    assert Path(config.data.train).samefile("log.csv")
    assert list(config.fields) == list(fk.data.click_fields(7))
    lines = {line.split()[0]: line.split()[1:] for line in shown.splitlines() if line.strip()}
    assert lines["device"] == ["categorical", "4", "0.0%"]
    assert lines["[bold]paid"][:2] == ["left", "out"]
    assert "kB of memory" in shown


def test_target_statistics_are_shown_and_written_unless_turned_off(init):
    random = np.random.default_rng(0)
    user, ad, site = random.integers(20, size=(3, 3000))
    click = random.random(3000) < random.beta(0.5, 0.5, (20, 20))[user, ad]
    pd.DataFrame({"click": click, "user": user, "ad": ad, "site": site}).to_parquet("log.parquet")
    assert re.search("user_ad_stats +target_stats +how often", init("log.parquet", "--label=click"))
    assert fk.config.load("model.yaml").fields["user_ad_stats"].of == ("user", "ad")
    init("log.parquet", "--label=click", "--no-target-stats", "--force")
    assert list(fk.config.load("model.yaml").fields) == ["user", "ad", "site"]


def test_nothing_is_replaced_unasked(init):
    Path("model.yaml").write_text("mine")
    with pytest.raises(fk.InputError, match="--force"):
        init("log.csv", "--label", "click")
    assert Path("model.yaml").read_text() == "mine"
    with pytest.raises(fk.InputError, match="is the data itself"):
        init("log.csv", "--label", "click", "--output", "log.csv", "--force")
    init("log.csv", "--label", "click", "--force")
    assert fk.config.load("model.yaml").data.label == "click"


def test_errors_suggest_flags_and_flags_reach_the_configuration(init):
    Path("log.csv").write_text("tier,site\n" + "gold,café\nsilver,b\nsilver,c\n" * 9, "cp1252")
    words = ["log.csv", "--label", "tier"]
    for flag, value in (("--encoding", "cp1252"), ("--positive-label", "gold")):
        with pytest.raises(fk.InputError, match=f"`{flag}`"):
            init(*words)
        assert not Path("model.yaml").exists()
        words += [flag, value]
    init(*words)
    data = fk.config.load("model.yaml").data
    assert (data.encoding, data.positive_label) == ("cp1252", "gold")


def test_the_configuration_may_be_written_to_a_url(init, tmp_path):
    url = f"file://{tmp_path}/configs/ads.yaml"
    init("log.csv", "--label", "click", "--output", url)
    assert Path(fk.config.load("configs/ads.yaml").data.train).samefile("log.csv")
    assert not Path("file:").exists()


def test_several_files_with_a_time_and_a_group(init):
    log = fk.data.generate_clicks(600, num_fields=2)
    log = log.assign(visit=log.index // 4, day=log.index // 60)
    log[:300].to_csv("a.csv", index=False)
    log[300:].to_parquet("b.parquet")
    shown = init("a.csv", "b.parquet", "--label", "click")
    data = fk.config.load("model.yaml").data
    assert [Path(path).name for path in data.train] == ["a.csv", "b.parquet"]
    assert (data.time, data.group) == ("day", "visit")
    assert "600 rows" in shown
    init("a.csv", "--label", "click", "--time", "", "--group", "site", "--force")
    data = fk.config.load("model.yaml").data
    assert (data.time, data.group) == (None, "site")


CELLS = st.sampled_from(
    [
        st.sampled_from(["a", "b", "", "NA", "a|b", "x y", "['a', 'b']", "[]", "|"]),
        st.integers(-3, 10**19).map(str),
        st.floats(width=32).map(str) | st.just(""),
        st.sampled_from(["2024-03-01", "2024-03-02 10:00", "13/03/2024", "0000-00-00", ""]),
        st.sampled_from(["1709251200", "1709337600", "20240301", "0", "$1", "5%", "1,5"]),
    ]
)


@st.composite
def tiny_logs(draw):
    rows = draw(st.integers(2, 40))
    labels = draw(st.sampled_from([st.integers(0, 1), st.integers(1, 5)]))
    names = draw(st.sets(st.sampled_from(["x", "day", "session", "price"]), min_size=1))
    cells = {"y": labels} | {name: draw(CELLS) for name in sorted(names)}
    return pd.DataFrame(
        {name: draw(st.lists(cell, min_size=rows, max_size=rows)) for name, cell in cells.items()}
    )


@given(tiny_logs())
@settings(
    max_examples=8,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
def test_what_it_writes_can_be_trained(init, rows):
    rows.to_csv("tiny.csv", index=False)
    try:
        init("tiny.csv", "--label", "y", "--force")
    except fk.InputError as error:
        if re.search("too few|no column to train|same in every row|not 0/1", str(error)):
            return
        raise
    config = fk.config.load("model.yaml")
    log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
    encoder.adapt(log.batches("train"))
    assert fk.training.Rows(config, encoder, log.batches("train"), training=True).label_variance
    model = config.model.build(encoder.layout)
    assert np.isfinite(model(encoder.encode(next(log.batches("validation"))))).all()


def test_one_field_trains(init):
    fk.data.generate_clicks(60, num_fields=2).drop(columns="ad").to_csv("one.csv", index=False)
    init("one.csv", "--label", "click")
    config = fk.config.load("model.yaml")
    log, encoder = fk.data.ClickLog(config), fk.FieldEncoder(config.fields)
    encoder.adapt(log.batches("train"))
    splits = log.batches("train"), log.batches("validation")
    assert fk.training.train(config, encoder, *splits, progress=False).metrics["log_loss"] < 2


def test_parts_with_no_header_in_folders_that_give_the_label(init):
    for click, rows in pd.read_csv("log.csv").groupby("click"):
        (folder := Path("parts", f"click={click}")).mkdir(parents=True)
        rows[["site", "price"]].to_csv(folder / "part-0.csv", header=False, index=False)
    assert "The label is in the folders' names" in init("parts", "--label", "click")
    assert list(fk.config.load("model.yaml").fields) == ["c0", "c1"]

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fwfm_keras as fk
from fwfm_keras.autoconfig.draft import Advice
from fwfm_keras.config.yaml_text import parse_yaml

ROWS = 4000


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    log = fk.data.generate_clicks(ROWS, num_fields=8)
    click = log["click"].to_numpy()
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(4e6, size=ROWS), "s")
    return log.assign(
        C14=random.choice(random.integers(10**5, size=300), ROWS),
        userId=random.integers(900, size=ROWS),
        zip=[f"{n:05}" for n in random.integers(200, size=ROWS)],
        I3=np.exp(random.normal(2, 1.5, ROWS)).astype(int),
        salary=(random.normal(5e4, 1e4, ROWS) + 1e4 * click).astype(int),
        city=random.choice(["New York", "Paris, TX", "Rome"], ROWS),
        seen=[",".join(random.choice(list("abcdef"), 3)) for _ in range(ROWS)],
        shown=times,
        ts=(times - pd.Timestamp(0)) // pd.Timedelta(seconds=1),
        hour=times.strftime("%y%m%d%H"),
        local=times.strftime("%d/%m/%Y %H:%M"),
        honest=np.where(random.random(ROWS) < 0.02, 1 - click, click),
        row=np.arange(ROWS),
        request=[f"r{n:x}" for n in random.integers(2**60, size=ROWS)],
        version="v1",
        note="",
        rating=np.where(click, random.integers(4, 6, ROWS), random.integers(1, 4, ROWS)),
        dwell=click * (1 + random.random(ROWS)),
        bought=np.where(click & (random.random(ROWS) < 0.1), "yes", ""),
        either=random.choice(["01/02/2024", "03/04/2024"], ROWS),
        spoilt=["free", *random.random(ROWS - 1).astype(str)],
    )


@pytest.fixture(scope="module")
def draft(log):
    return fk.config.infer(log, "click")


def test_kinds(draft):
    tokens = "site ad device advertiser country C14 userId zip city honest"
    assert draft.fields == {
        **dict.fromkeys(tokens.split(), fk.Categorical()),
        **dict.fromkeys(["price", "visits", "I3", "salary"], fk.Spline()),
        "tags": fk.MultiCategorical(separator="|"),
        "seen": fk.MultiCategorical(separator=","),
        "shown": fk.Timestamp(),
        "ts": fk.Timestamp(),
        "hour": fk.Timestamp("%y%m%d%H"),
        "local": fk.Timestamp("%d/%m/%Y %H:%M"),
    }


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("row", "row id"),
        ("request", "row id"),
        ("version", "the same in every row"),
        ("note", "always blank"),
        ("rating", "gives the label away"),
        ("dwell", "gives the label away"),
        ("bought", "only where the label is positive"),
        ("either", "'%d/%m/%Y' or '%m/%d/%Y'"),
        ("spoilt", "'free' is not a number"),
    ],
)
def test_left_out(draft, name, reason):
    assert reason in draft.left_out[name]


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_a_file_gives_the_frames_fields_and_a_configuration_that_reads(log, draft, tmp_path, style):
    log.to_csv(tmp_path / "log.csv", **style)
    path = tmp_path / "ads.yaml"
    path.write_text(fk.config.infer(tmp_path / "log.csv", "Click").to_yaml("ads", "log.csv"))
    config = fk.config.load(path)
    assert config.fields == draft.fields
    assert sum(map(len, fk.data.ClickLog(config).batches("train"))) > 0.8 * ROWS


def test_any_name_survives_the_configuration(tmp_path):
    names = ["no", "1", "a: b", "#x", "广告位", "x\ny", "p\u2028q", "'\"", "null", "<<", "1e3"]
    frame = pd.DataFrame(
        {"yes": [0, 1, 1], "same\nname: x": 1, **dict.fromkeys(names, ("a", "b", "a"))}
    )
    path = tmp_path / "ads.yaml"
    path.write_text(fk.config.infer(frame, "yes").to_yaml("ads", "my logs/*.csv"), "utf-8")
    assert list(fk.config.load(path).fields) == names


def test_regression(log):
    draft = fk.config.infer(log[["rating", "click", "site"]], "rating")
    assert draft.task == "regression"
    assert draft.left_out == {"click": "it gives the label away: the label decides its value"}


def test_a_stray_label_is_no_reason_for_regression(log):
    with pytest.raises(fk.InputError, match=r"Row 3999.*'2' is not 0/1"):
        fk.config.infer(log.assign(click=[*log["click"][:-1], 2]), "click")


def test_the_sample_covers_a_sorted_log(log, monkeypatch):
    monkeypatch.setattr("fwfm_keras.autoconfig.survey.SAMPLE_ROWS", 500)
    monkeypatch.setattr("fwfm_keras.autoconfig.survey.MOST_DISTINCT", 300)
    ordered = log[["click", "rating", "request", "userId", "site"]].sort_values("click")
    draft = fk.config.infer([ordered[n : n + 400] for n in range(0, ROWS, 400)], "click")
    assert list(draft.left_out) == ["rating", "request"]
    assert draft.fields == {"userId": fk.Categorical(max_size=1_000_000), "site": fk.Categorical()}


@pytest.mark.parametrize(("label", "name"), [("1", "label"), ("c1", "label"), ("click", "click")])
def test_a_file_without_a_header(log, tmp_path, label, name):
    log[["site", "click", "price"]].to_csv(tmp_path / "log", sep="\t", header=False, index=False)
    draft = fk.config.infer(tmp_path / "log", label)
    assert (draft.rows, draft.options.columns) == (ROWS, ("c0", name, "c2"))


def test_libffm_fields_keep_their_values(tmp_path):
    (tmp_path / "log").write_text("1 0:1:1 1:5:0.5\n0 0:2:1 1:6:0.5 1:7:0.5\n")
    assert fk.config.infer(tmp_path / "log", "click").fields == {
        "field_0": fk.Categorical(),
        "field_1": fk.MultiCategorical(2, separator=" ", weighted=True, pooling="sum"),
    }


def test_nothing_to_train_on(log):
    with pytest.raises(fk.InputError, match=r"no column to train on.\n  'row': like a row id"):
        fk.config.infer(log[["click", "row"]], "click")


def test_later_tables_may_spell_the_label_differently(log):
    rows = log[["click", "site", "rating"]]
    draft = fk.config.infer([rows[:2000], rows[2000:].rename(columns=str.title)], "click")
    assert (list(draft.fields), list(draft.left_out)) == (["site"], ["rating"])


@given(st.lists(st.text(min_size=1) | st.text("a :#'\n\x85é", min_size=100), unique=True))
@settings(max_examples=60, deadline=None)
def test_any_text_survives_the_yaml(names):
    field = fk.MultiCategorical(separator="".join(names[:1]) or " ", weighted=True)
    advice = [Advice(name, field, name, 2, 0.0) for name in dict.fromkeys(["=", *names])]
    options = fk.data.ReadOptions(label="no", columns=("007", *names), delimiter="\t")
    text = fk.config.Draft(advice, 9, options, "binary", "1e3").to_yaml("1e3", "~")
    read = parse_yaml(text.encode())
    expected = {"kind": field.kind, "separator": field.separator, "weighted": "true"}
    assert read["fields"] == dict.fromkeys(["=", *names], expected)
    assert read["data"] == {
        "train": "~",
        "label": "no",
        "columns": ["007", *names],
        "delimiter": "\t",
        "positive_label": "1e3",
    }
    assert read["name"] == "1e3"


def test_a_folder_that_is_partitioned_by_the_label(log, tmp_path):
    log[["rating", "site", "ad"]].to_parquet(tmp_path / "ratings", partition_cols=["rating"])
    assert fk.config.infer(tmp_path / "ratings", "rating").task == "regression"


def test_libfm_lines_of_any_length_interact_and_are_not_cut(tmp_path):
    lines = [
        f"{n % 2} qid:{n // 4} " + " ".join(f"{n + 7 * k}:1" for k in range(2 + n % 80))
        for n in range(200)
    ]
    (tmp_path / "log").write_text("\n".join(lines))
    draft = fk.config.infer(tmp_path / "log", "click")
    settings = parse_yaml(draft.to_yaml("ads", "log").encode())
    config = fk.config.parse(settings)
    assert (config.data.group, list(config.fields)) == ("qid", ["features"])
    assert config.fields["features"].max_length == 81
    assert (config.model.preset, config.model.arguments()["within_lists"]) == ("FM", True)


def test_large_weights_are_read_as_logarithms(tmp_path):
    (tmp_path / "log").write_text("1 0:1:-3e3 1:5:-0.5\n0 0:2:1 1:6:9 1:7:1\n")
    fields = fk.config.infer(tmp_path / "log", "click").fields
    assert [field.log_weights for field in fields.values()] == [True, False]
    rows = {"click": [0, 1], "seen": ["a:1|b:250", "b:2"]}
    assert fk.config.infer(rows, "click").fields["seen"].log_weights

"""What `init` makes of an ad log: several labels, totals, positions, histories and content."""

import numpy as np
import pandas as pd
import pytest
import yaml

import fwfm_keras as fk

ADS = fk.data.generate_ads(4000, conversion_rate=0.2)
PLAIN = ADS[["site", "ad", "click", "conversion"]]
RANDOM = np.random.default_rng(0)
CELLS = fk.data.generate_ads(30_000).groupby(["site", "position", "ad"], as_index=False)
TOTALS = CELLS.agg(
    impressions=("click", "size"), clicks=("click", "sum"), conversions=("conversion", "sum")
)


def configured(data, label, **choices):
    draft = fk.config.infer(data, label, **choices)
    return draft, fk.config.parse(yaml.safe_load(draft.to_yaml("ads", "log.csv")))


def conditions(config):
    return [(name, label.given) for name, label in config.data.labels.items()]


@pytest.mark.parametrize("name", ["ads.parquet", "ads.csv"])
def test_a_whole_ad_log(tmp_path, name):
    path = tmp_path / name
    ADS.to_parquet(path) if path.suffix == ".parquet" else ADS.to_csv(path, index=False)
    draft, config = configured(path, ["click", "conversion"], bias="position")
    assert conditions(config) == [("click", None), ("conversion", "click")]
    assert (config.data.time, config.data.group) == ("time", "request_id")
    assert config.fields["position"] == fk.Categorical(bias=True)
    assert config.fields["history"] == fk.MultiCategorical(share="ad")
    assert config.fields["content"] == fk.Vector(8)
    assert not draft.hints


def test_hints_name_the_options():
    draft = fk.config.infer(PLAIN.assign(position=ADS["position"]), "click")
    assert "conversion" in draft.left_out
    assert [hint.split(" add ")[1] for hint in draft.hints] == [
        "--label conversion.",
        "--bias position.",
    ]


def test_each_label_is_given_the_one_that_it_follows():
    def some(chance):
        return RANDOM.random(len(PLAIN)) < chance

    log = PLAIN.assign(
        conversion=PLAIN["conversion"] | some(0.003),  # after a view alone
        repeat=PLAIN["conversion"].where(PLAIN["click"] == 1) * some(0.5),
        shared=some(0.1),
    )
    log["revenue"] = log["conversion"] * RANDOM.random(len(log))
    draft, config = configured(log, ["click", "repeat", "shared", "conversion"])
    expected = [
        ("click", None),
        ("shared", None),
        ("conversion", "click"),
        ("repeat", "conversion"),
    ]
    assert conditions(config) == expected
    assert "do not count" in draft.later_labels["conversion"].reason
    assert list(config.fields) == ["site", "ad"]


def test_labels_with_different_spellings():
    log = PLAIN.assign(click=PLAIN["click"].map({1: "hit", 0: "miss"}))
    data = configured(log, ["click", "conversion"], positive_label="hit")[1].data
    assert [*map(data.positive_label_of, data.labels)] == ["hit", "1"]


def test_clicks_out_of_impressions_are_recognised():
    log = TOTALS.assign(
        ctr=TOTALS["clicks"] / TOTALS["impressions"],
        paid=TOTALS["impressions"] * RANDOM.uniform(0.9, 1.1, len(TOTALS)),
    )
    _, counts = configured(log, ["clicks", "conversions"])
    assert (counts.data.trials, counts.task.name) == ("impressions", "binary")
    assert conditions(counts) == [("clicks", None), ("conversions", "clicks")]
    _, rates = configured(log, "ctr")
    assert (rates.data.weight, rates.data.rates) == ("impressions", True)
    for config in (counts, rates):
        assert [name for name in config.fields if name in log] == ["site", "position", "ad"]


def test_totals_under_other_names():
    log = TOTALS[:2000].rename(columns={"impressions": "n"}).drop(columns="conversions")
    log.loc[0, ["n", "clicks"]] = 0, np.nan
    assert configured(log, "clicks", trials="n")[1].data.trials == "n"
    rates = log.assign(clicks=log["clicks"] / log["n"])
    for choice in ({"trials": "n"}, {"weight": "n", "task": "binary"}):
        assert configured(rates, "clicks", **choice)[1].data.rates
    draft = fk.config.infer(log[1:].assign(clicks=np.arange(1999) % 50), "clicks")
    assert draft.task == "regression"
    assert "--trials" in draft.hints[0]


def test_an_ad_with_one_row_of_totals_is_no_row_id():
    log = TOTALS.groupby("ad", as_index=False)[["impressions", "clicks"]].sum()
    assert list(fk.config.infer(log, "clicks").fields) == ["ad"]


def test_numbers_from_one_are_shared_only_under_related_names():
    def lists(size):
        return ["|".join(map(str, row)) for row in RANDOM.integers(size, size=(1000, 3))]

    ids = {name: RANDOM.integers(60, size=1000) for name in ("user_id", "movie_id")}
    log = {**ids, "genres": lists(50), "watched": lists(60), "click": ADS["click"][:1000]}
    fields = fk.config.infer(pd.DataFrame(log), "click").fields
    assert (fields["genres"].share, fields["watched"].share) == (None, "movie_id")


def test_vectors_of_different_lengths_are_left_out():
    log = PLAIN.assign(image=[own[: 7 + n % 2] for n, own in enumerate(ADS["content"])])
    for table in (log, log.astype({"image": str})):
        assert "length" in fk.config.infer(table, "click").left_out["image"]


@pytest.mark.parametrize(
    ("log", "label", "choices", "message"),
    [
        (PLAIN, ["click", "click"], {}, "several different ones"),
        (PLAIN, ["click", "conversoin"], {}, "Did you mean 'conversion'"),
        (PLAIN, ["click", "site"], {}, "need the same task"),
        (PLAIN.replace({"conversion": {0: None}}), ["click", "conversion"], {}, "write 0 where"),
        (PLAIN.assign(slot=1), "click", {"bias": "slot"}, "the same in every row"),
        (TOTALS, "impressions", {"trials": "clicks"}, "must be from 0 to the trials"),
        (TOTALS, "clicks", {"trials": "site"}, "must be 0 or more"),
        (TOTALS.assign(impressions=1), "clicks", {}, "Correct the log"),
        (TOTALS, "clicks", {"trials": "impressions", "weight": "conversions"}, "cannot go with"),
    ],
)
def test_choices_that_cannot_work(log, label, choices, message):
    with pytest.raises(fk.InputError, match=message):
        fk.config.infer(log, label, **choices)

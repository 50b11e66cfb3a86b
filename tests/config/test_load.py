import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fwfm_keras as fk

CLEAN = """\
name: ads
data:
  train: logs/train-*.csv.gz
  label: click
fields:
  site: {kind: categorical, min_count: 5}
  price: {kind: numeric, log: false}
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "ads.yaml"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return fk.config.load(path)

    return load


def test_a_configuration_survives_json(load):
    config = load(CLEAN)
    assert config.fields == {"site": fk.Categorical(min_count=5), "price": fk.Numeric(log=False)}
    again = fk.config.Config.model_validate_json(config.model_dump_json())
    assert again == config
    assert list(again.fields) == ["site", "price"]


def test_paths_start_from_the_file(load, tmp_path):
    config = load(
        CLEAN.replace("  label", "  test: gs://logs/a*\n  label")
        + "serving: {catalog: ../items.csv, item_key: ad}\npipeline: {score: {files: new}}"
    )
    assert config.data.train == str(tmp_path / "logs/train-*.csv.gz")
    assert config.data.test == "gs://logs/a*"
    assert str(config.serving.catalog) == str(tmp_path.parent / "items.csv")
    assert config.pipeline.score.files == str(tmp_path / "new")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        "---\nformat_version: 1\n" + CLEAN + "train:\n  # seed: 1\n...\n",
        CLEAN.replace("5", '"5"').replace("false", "No"),
        CLEAN.replace("{kind: categorical,", "{<<: {kind: categorical},"),
    ],
)
def test_yaml_as_people_save_it(load, text):
    assert load(text) == load(CLEAN)


def test_names_stay_text_and_exponents_are_numbers(load):
    names = ["no", "1", "007", "1e5", "null", "2024-01-01", "12:30"]
    config = load(
        "name: 2024\ndata: {train: 1, label: yes, positive_label: 01, columns: [on, 1.50]}\n"
        "model: {preset: my.model, rate: 1e-5, units: [2]}\ntrain: {l2: 1e-5}\nfields:\n"
        "  <<: {}\n" + "".join(f"  {name}: {{kind: hashed}}\n" for name in names)
    )
    assert list(config.fields) == names
    assert (config.name, config.data.label, config.data.positive_label) == ("2024", "yes", "01")
    assert config.data.columns == ("on", "1.50")
    assert config.model.model_extra == {"rate": 1e-5, "units": [2]}
    assert config.train.l2 == 1e-5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs the keys"),
        (CLEAN + "  site: {kind: hashed}", "line 8: the key 'site' is given twice"),
        (CLEAN + "\ttrain: {}", "line 8: .*not tabs"),
        (CLEAN.replace("name: ", "name:\u00a0"), "no-break spaces"),
        (CLEAN + "train: {sed: 1}", "train.sed: unknown key; the nearest is `seed`"),
        (CLEAN.replace("min_count", "mincount"), "fields.site.mincount: .*`min_count`"),
        (CLEAN.replace("numeric", "number"), "fields.price: unknown kind 'number'"),
        (CLEAN + "  user:", "fields.user: needs a kind"),
        (CLEAN.replace("5", "0"), "fields.site.min_count: .*greater than 0"),
        (CLEAN.replace("  label: click\n", ""), "data.label: this key is required"),
        (CLEAN.replace("click", "site"), "the label 'site' cannot also be a field"),
        (CLEAN.replace("click", "click\n  group: price"), "the group 'price' is a token"),
        (CLEAN.replace("click", "click\n  encoding: ansi-x"), "data.encoding: 'ansi-x' is not"),
        (CLEAN.replace("ads", "../ads"), "cannot name a folder"),
        (CLEAN + "format_version: 2\nnew_key: 1", "format version 2.*Upgrade fwfm-keras.$"),
        (CLEAN + "train: !!python/object/apply:os.getcwd []", "line 8: not valid YAML"),
        (CLEAN.replace("ads", "café").encode("cp1252"), "not UTF-8"),
        ("[" * 2000, "nested too deeply"),
        ("#" * 2_000_000, "too large"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(fk.InputError, match=f"ads.yaml: .*{message}"):
        load(text)


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    at=st.integers(0, len(CLEAN)),
    pieces=st.lists(
        st.sampled_from(
            [*"\n :-[]{},?\"'1", "&a ", "*a ", "<<: ", "!!int ", "~", "\\0", "model: "]
        ),
        max_size=5,
    ),
)
def test_any_edit_gives_a_configuration_or_a_message(load, at, pieces):
    try:
        outcome = load(CLEAN[:at] + "".join(pieces) + CLEAN[at:])
    except fk.InputError as error:
        outcome = str(error)
    assert isinstance(outcome, fk.config.Config) or "ads.yaml: " in outcome

"""Which file gets the blame. No test here trains more than the one model."""

import shutil

import numpy as np
import pytest

import fwfm_keras as fk
import tfx_pipeline
from tfx_pipeline.gates import FilesLeftOutWarning


class Validated(Exception):
    """Stops a run that has passed the data gates, and carries ExampleGen's summary."""


@pytest.fixture(scope="module")
def first(tmp_path_factory, make_config, deliver):
    folder = tmp_path_factory.mktemp("screening")
    deliver(folder, "2025-01-01")
    config = make_config(folder, pipeline={"days": {}})
    tfx_pipeline.run(config, folder / "served")
    return folder, config


@pytest.fixture
def validate(first):
    """Delivers files by name, and runs the pipeline as far as the data gates."""
    folder, config = first

    def run(logs, **options):
        summaries = {}

        def stop(stage):
            summaries[stage.name] = stage.summary
            if stage.name == "ExampleValidator":
                raise Validated

        (folder / "logs/new").mkdir(exist_ok=True)
        for name, log in logs.items():
            log.to_csv(folder / f"logs/new/{name}.csv", index=False)
        with pytest.raises(Validated):
            tfx_pipeline.run(config, folder / "served", stop, **options)
        return summaries["ExampleGen"]

    yield run
    shutil.rmtree(folder / "logs/new")


def day(seed, rows=6000):
    return fk.data.generate_clicks(rows, seed, num_fields=8, day=1)


@pytest.mark.parametrize("column", ["click", "device"])
def test_healthy_partitions_pass(validate, column):
    parts = {f"2025-01-02.{value}": rows for value, rows in day(1).groupby(column)}
    assert "left out" not in validate(parts)


def test_the_bad_files_of_a_day_are_left_out_until_they_are_accepted(validate):
    spoiled = {"blank": day(2).assign(site=""), "unclicked": day(3, 1000).assign(click=0)}
    logs = {f"2025-01-02.{name}": log for name, log in {"good": day(4), **spoiled}.items()}
    with pytest.warns(FilesLeftOutWarning, match=r"(?s)blank_jump.*blank\.csv.*every label is 0"):
        summary = validate(logs)
    assert summary.count("left out") == 2
    assert "good.csv" not in summary
    assert "left out" not in validate({}, accept_data=True)


def test_small_files_are_judged_together_too(validate):
    log = day(5)
    log.loc[::3, "click"] = np.roll(log["click"][::3], 1)
    with pytest.raises(tfx_pipeline.Refused, match=r"max_loss_jump: .* and \d+ more"):
        validate({f"2025-01-02.{n}": log[n * 200 : (n + 1) * 200] for n in range(12)})

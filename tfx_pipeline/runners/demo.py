"""The steps of `fwfm-tfx demo` before and after its run."""

from pathlib import Path

import yaml

from fwfm_keras import InputError, analysis, data, serving

NAME = "ads"

_HEADER = "# Written by `fwfm-tfx demo`.\n"
_ROWS, _NEW_ROWS = 60_000, 10_000


def write_files(folder: Path) -> Path:
    """Writes a generated log and its configuration, and returns the configuration's path."""
    config_file, log_file = folder / f"{NAME}.yaml", folder / "clicks.csv"
    is_ours = config_file.exists() and config_file.read_text().startswith(_HEADER)
    if not is_ours and (config_file.exists() or log_file.exists()):
        raise InputError(f"{folder} has files that the demo would overwrite. Name another folder.")
    settings = {
        "name": NAME,
        "data": {"train": log_file.name, "label": "click"},
        "fields": data.click_fields(),
        "model": {"preset": "FwFM"},
    }
    if not is_ours:  # a second demo runs what the user has changed since
        folder.mkdir(parents=True, exist_ok=True)
        text = yaml.safe_dump(settings, sort_keys=False, default_flow_style=None)
        config_file.write_text(_HEADER + text)
    data.generate_clicks(_ROWS).to_csv(log_file, index=False)
    return config_file


def score_new_rows(output: Path) -> str:
    rows = data.generate_clicks(_NEW_ROWS, seed=1, probability=True)
    rows["prediction"] = serving.load(output).predict(rows)
    own, best = (
        analysis.metrics(rows["click"], rows[name])["auc"] for name in ("prediction", "probability")
    )
    shown = rows[["site", "ad", "device", "click", "probability", "prediction"]].head()
    return (
        f"\nNew rows, scored by the pushed model:\n{shown.round(3).to_string(index=False)}\n"
        f"AUC on {_NEW_ROWS:,} new rows: {own:.3f}. The true probabilities reach {best:.3f}."
    )

"""`fwfm compare`: presets side by side."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from fwfm_keras.cli import console
from fwfm_keras.cli.options import ConfigFile, Json

if TYPE_CHECKING:
    import pandas as pd

_USUAL_PRESETS = ("LR", "FM", "FwFM", "DeepFwFM")

_COSTS = {
    "parameters": ("parameters", ",.0f"),
    "epochs": ("epochs", ".0f"),
    "train_seconds": ("training s", ".1f"),
    "latency_ms_1": ("1 row ms", ".2f"),
    "latency_ms_100": ("100 rows ms", ".2f"),
}


def compare(
    config_file: ConfigFile,
    presets: Annotated[
        str | None,
        typer.Option(
            help="Preset names or import paths, separated by commas, or 'all'.",
            show_default=f"{', '.join(_USUAL_PRESETS)} and the configuration's",
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many runs each preset gets.")] = 3,
    as_json: Json = False,
) -> None:
    """Train several presets on one configuration, and print their quality and cost."""
    console.import_quietly()
    import pandas as pd

    import fwfm_keras as fk
    from fwfm_keras.analysis.text import metric_title
    from fwfm_keras.runs import comparison
    from fwfm_keras.training.scoring import headline_keys

    config = fk.config.load(config_file)
    names = presets.replace(",", " ").split() if presets else [*_USUAL_PRESETS, config.model.preset]
    titles = {key: metric_title(key) for key in (*headline_keys(config), "group_auc")}
    runs: list[dict[str, Any]] = []
    failures: list[dict[str, Any]] = []
    for run in comparison.compare(
        config, [*fk.models.PRESETS] if names == ["all"] else names, seeds
    ):
        if "error" in run:
            failures.append(run)
            runs = [other for other in runs if other["preset"] != run["preset"]]
        else:
            runs.append(run)
        typer.echo(_progress(run, titles), err=True)
    if as_json:
        console.print_json({"runs": runs, "failures": failures})
    elif runs:
        print(_table(pd.DataFrame(runs), titles, config.task.loss_metric))
        spread = f": mean ± standard deviation of {seeds} seeds" if seeds > 1 else ""
        print(f"\nOn the validation rows{spread}. Latency is the export's, without a network.")
    if failures:
        raise fk.FwfmError(
            "\n".join(map("{preset} failed with seed {seed}: {error}".format_map, failures))
        )


def _progress(run: dict[str, Any], titles: dict[str, str]) -> str:
    metrics = [f"{title} {run[key]:.4f}" for key, title in titles.items() if key in run]
    outcome = "failed" if "error" in run else f"{', '.join(metrics)}, on {run['device']}"
    return f"{run['preset']}, seed {run['seed']}: {outcome}"


def _table(runs: "pd.DataFrame", titles: dict[str, str], loss: str) -> str:
    """Returns a line for each preset, with the lowest loss first."""
    import pandas as pd

    by_preset = runs.groupby("preset", sort=False)
    columns = {title: by_preset[key].apply(_spread) for key, title in titles.items() if key in runs}
    for key, (title, style) in _COSTS.items():
        columns[title] = by_preset[key].mean().apply(format, args=(style,))
    order = by_preset[loss].mean().sort_values().index
    table = pd.DataFrame(columns).loc[order]
    widths = {title: 1 + max(len(title), *map(len, cells)) for title, cells in table.items()}
    return table.to_string(index_names=False, col_space=widths)


def _spread(values: "pd.Series") -> str:
    return f"{values.mean():.4f}" + (f" ± {values.std():.4f}" if len(values) > 1 else "")

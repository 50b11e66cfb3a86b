"""The results as Markdown: means over the seeds, gaps to the best peer and means over the sets."""

import pandas as pd

from benchmarks.accuracy.runs import OURS

TITLES = {
    OURS: "`init` and `train`",
    "catboost": "CatBoost",
    "lightgbm": "LightGBM",
    "regression": "Logistic regression",
}
_MEAN = "**Mean**"
_METRICS = ["auc", "log_loss", "calibration", "seconds", "init_seconds"]


def markdown(results: pd.DataFrame, sets: list[str], seeds: int) -> str:
    """Returns a table of accuracy and one of calibration and CPU time.

    Args:
        results: a row for each run, with its `set`, its `model` and its metrics.
        sets: the names of the sets, in order.
        seeds: the number of seeds. A cell is blank if it lacks one, and so is all that needs it.
    """
    results = results.reindex(columns=["set", "model", *_METRICS])
    cells = pd.MultiIndex.from_product([sets, list(TITLES)])
    runs = results.groupby(["set", "model"]).filter(lambda rows: len(rows) == seeds)
    by_cell = runs.astype(dict.fromkeys(_METRICS, float)).groupby(["set", "model"])

    def by_set(values: pd.Series) -> pd.DataFrame:
        return values.reindex(cells).unstack().loc[sets, list(TITLES)]

    auc, loss, calibration, seconds, init = (by_set(by_cell[name].mean()) for name in _METRICS)
    auc_range = by_set(by_cell["auc"].max() - by_cell["auc"].min())[OURS]
    auc_gap = auc[OURS] - auc.drop(columns=OURS).max(axis=1, skipna=False)
    loss_gap = loss[OURS] - loss.drop(columns=OURS).min(axis=1, skipna=False)

    accuracy = {
        title: _cells("{:.4f} / {:.4f}", auc[model], loss[model]) for model, title in TITLES.items()
    }
    accuracy["Ours minus the best peer"] = _cells("{:+.4f} / {:+.4f}", auc_gap, loss_gap)
    accuracy["Range of our AUC"] = _cells("{:.4f}", auc_range)
    cost = {
        title: _cells("{:.3f} / {:.1f}", calibration[model], seconds[model])
        for model, title in TITLES.items()
    }
    cost["Seconds of `init` + `train`"] = _cells(
        "{:.1f} + {:.1f}", init[OURS], seconds[OURS] - init[OURS]
    )
    cost["Our CPU time over CatBoost's"] = _cells("{:.2f}", seconds[OURS] / seconds["catboost"])
    tables = {"Test AUC / log loss": accuracy, "Predicted over actual / CPU seconds": cost}
    return "\n\n".join(_table(corner, [*sets, _MEAN], tables[corner]) for corner in tables)


def _cells(form: str, *values: pd.Series) -> list[str]:
    """A cell for each set and one for their mean."""
    rows = pd.concat(values, axis=1, ignore_index=True)
    rows.loc[_MEAN] = rows.mean(skipna=False)
    return ["" if row.isna().any() else form.format(*row) for _, row in rows.iterrows()]


def _table(corner: str, names: list[str], columns: dict[str, list[str]]) -> str:
    header, rule = [corner, *columns], ["---", *["--:"] * len(columns)]
    rows = [header, rule, *zip(names, *columns.values(), strict=True)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)

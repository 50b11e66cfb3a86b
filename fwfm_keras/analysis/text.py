"""Text for labels and headings."""

_TITLES = {
    "auc": "AUC",
    "group_auc": "group AUC",
    "log_loss": "log loss",
    "normalized_entropy": "normalised entropy",
    "calibration": "predicted / observed",
    "rmse": "RMSE",
    "r2": "R²",
}


def metric_title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " "))


def shorten(text: object, length: int) -> str:
    """Returns one line of at most `length` characters. It keeps both ends, where names differ."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
    if len(line) <= length:
        return line
    return f"{line[: length // 2]}…{line[-((length - 1) // 2) :]}"

"""The model card: an export's metadata, for people."""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fwfm_keras.analysis.diagnosis import by_label
from fwfm_keras.data import ColumnType, VectorColumn
from fwfm_keras.fields import FieldEncoder
from fwfm_keras.serving.dense import dense_columns
from fwfm_keras.tasks import TASKS


def model_card(metadata: Mapping[str, Any], encoder: FieldEncoder) -> str:
    """Returns the card as Markdown. It names the fields, but shows none of their values."""
    facts = ("created", "preset", "parameters", "table_dtype")
    summary = [(key, metadata[key]) for key in facts]
    summary.append(("signatures", ", ".join(metadata["signatures"])))
    if catalog := metadata["catalog"]:
        summary.append(("catalogue", f"{catalog['items']:,} items by {catalog['item_key']}"))
        summary.append(("item fields", ", ".join(catalog["item_fields"])))
    fields: list[tuple[Any, ...]] = []
    types = encoder.columns
    for fitted in encoder.fitted:
        settings = dataclasses.asdict(fitted.field)
        kind = settings.pop("kind")
        sent_as = ", ".join(_sent_as(types[column]) for column in fitted.sources)
        sent_as = "not sent" if fitted.field.is_bias else sent_as
        settings["bias"] = settings.get("bias") or None
        settings = {k: list(v) if isinstance(v, tuple) else v for k, v in settings.items()}
        listed = ", ".join(f"{k}={v!r}" for k, v in settings.items() if v is not None)
        fields.append((fitted.name, kind, sent_as, sum(p.size for p in fitted.parts()), listed))
    for name, kind in dense_columns(metadata["dense_inputs"]).items():
        fields.append((name, "model input", _sent_as(kind), "", "not encoded, so never blank"))
    sections = [
        f"# {_cell(metadata['name'])}",
        _table(("", ""), summary),
        *_scores(metadata, encoder),
        "## Metrics",
        *_metrics(metadata),
        "## Fields",
        _table(("name", "kind", "sent as", "values", "settings"), fields),
        'Send `""` for a missing string and `NaN` for a missing float. `request.json` is a sample.',
        "## Versions",
        _table(("library", "version"), metadata["versions"].items()),
    ]
    return "\n\n".join(sections) + "\n"


def _sent_as(kind: ColumnType) -> str:
    if isinstance(kind, VectorColumn):
        return f"{kind.size:,} floats"
    return "float" if kind == "number" else "string"


def _scores(metadata: Mapping[str, Any], encoder: FieldEncoder) -> Iterator[str]:
    """Says what the scores mean, unless there is only one and it is the plain prediction."""
    labels, bias = metadata["labels"], encoder.layout.bias
    if labels[1:] or bias:
        yield "## Scores"
    if labels[1:]:
        settings = ((metadata["config"] or {}).get("data") or {}).get("labels") or {}
        given = {label: settings.get(label, {}).get("given") for label in labels}
        rows = [(own, f"{own}, given that {by} is 1" if by else own) for own, by in given.items()]
        yield _table(("output", "predicts"), rows)
        if any(given.values()):
            yield "Multiply a score by that of its condition to get the score for any row."
    if bias:
        yield (
            f"Requests leave out the bias fields: {_cell(', '.join(bias))}. A served score has "
            "their mean effect on the logit of the training rows. For a position, it is the score "
            "at an average position, so it compares items fairly. Training and evaluation measure "
            "the model with the logged values of these fields."
        )


def _metrics(metadata: Mapping[str, Any]) -> Iterator[str]:
    splits = {"validation": metadata["metrics"], "test": metadata["test_metrics"]}
    splits = {split: metrics for split, metrics in splits.items() if metrics}
    if not splits:
        yield "None were given."
        return
    names = dict.fromkeys(name for metrics in splits.values() for name in metrics)
    rows = ((name, *(metrics.get(name, "") for metrics in splits.values())) for name in names)
    yield _table(("metric", *(f"on {split}" for split in splits)), rows)
    if metadata["refit"]:
        yield (
            "The validation metrics were measured before the refit, in which these weights "
            "learned from the validation rows too."
        )
    # An export without a configuration does not name its task, but its metrics show it.
    for split, metrics in splits.items():
        for label, own in by_label(metrics).items():
            found = (text for task in TASKS.values() for text in task.problems(own))
            where = f"the {split} rows" + (f", for {_cell(label)}" if label else "")
            yield from (f"**On {where}:** {text}" for text in dict.fromkeys(found))


def _table(header: tuple[str, ...], rows: Iterable[Iterable[Any]]) -> str:
    lines = [header, ["---"] * len(header), *(map(_cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, float) and math.isnan(value):
        return "undefined"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.5g}"
    # Users' names stay text: no markup, HTML or formulas. `_` inside a word is harmless.
    markup = r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(markup, r"\\\g<0>", " ".join(str(value).split()))

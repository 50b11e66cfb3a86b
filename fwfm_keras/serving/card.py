"""The model card: an export's metadata, for people."""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fwfm_keras.fields import FieldEncoder
from fwfm_keras.tasks import TASKS


def model_card(metadata: Mapping[str, Any], encoder: FieldEncoder) -> str:
    """Returns the card as Markdown. It names the fields, but shows none of their values."""
    facts = ("created", "preset", "parameters", "table_dtype")
    summary = [(key, metadata[key]) for key in facts]
    summary.append(("signatures", ", ".join(metadata["signatures"])))
    if catalog := metadata["catalog"]:
        summary.append(("catalogue", f"{catalog['items']:,} items by {catalog['item_key']}"))
        summary.append(("item fields", ", ".join(catalog["item_fields"])))
    fields, types = [], encoder.columns
    for fitted in encoder.fitted:
        settings = dataclasses.asdict(fitted.field)
        kind = settings.pop("kind")
        sent_as = ", ".join("float" if types[c] == "number" else "string" for c in fitted.sources)
        settings = {k: list(v) if isinstance(v, tuple) else v for k, v in settings.items()}
        listed = ", ".join(f"{k}={v!r}" for k, v in settings.items() if v is not None)
        fields.append((fitted.name, kind, sent_as, sum(p.size for p in fitted.parts()), listed))
    sections = [
        f"# {_cell(metadata['name'])}",
        _table(("", ""), summary),
        "## Metrics",
        *_metrics(metadata),
        "## Fields",
        _table(("name", "kind", "sent as", "values", "settings"), fields),
        'Send `""` for a missing string and `NaN` for a missing float. `request.json` is a sample.',
        "## Versions",
        _table(("library", "version"), metadata["versions"].items()),
    ]
    return "\n\n".join(sections) + "\n"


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
        found = (text for task in TASKS.values() for text in task.problems(metrics))
        yield from (f"**On the {split} rows:** {text}" for text in dict.fromkeys(found))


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

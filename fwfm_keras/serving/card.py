"""The model card: an export's metadata, for people."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any

from fwfm_keras.fields import FieldEncoder


def model_card(metadata: Mapping[str, Any], encoder: FieldEncoder) -> str:
    """Returns the card as Markdown. It names the fields, but shows none of their values."""
    facts = ("created", "preset", "parameters", "table_dtype")
    summary = [(key, metadata[key]) for key in facts]
    summary.append(("signatures", ", ".join(metadata["signatures"])))
    if catalog := metadata["catalog"]:
        summary.append(("catalogue", f"{catalog['items']:,} items by {catalog['item_key']}"))
        summary.append(("item fields", ", ".join(catalog["item_fields"])))
    fields = []
    for fitted in encoder.fitted:
        settings = dataclasses.asdict(fitted.field)
        kind = settings.pop("kind")
        sent_as = "float" if fitted.field.column_type == "number" else "string"
        listed = ", ".join(f"{k}={v!r}" for k, v in settings.items() if v is not None)
        fields.append((fitted.name, kind, sent_as, sum(p.size for p in fitted.parts()), listed))
    sections = [
        f"# {_cell(metadata['name'])}",
        _table(("", ""), summary),
        "## Metrics",
        _table(("metric", "on validation"), metadata["metrics"].items())
        if metadata["metrics"]
        else "None were given.",
        "## Fields",
        _table(("name", "kind", "sent as", "values", "settings"), fields),
        'Send `""` for a missing string and `NaN` for a missing float. `request.json` is a sample.',
        "## Versions",
        _table(("library", "version"), metadata["versions"].items()),
    ]
    return "\n\n".join(sections) + "\n"


def _table(header: tuple[str, ...], rows: Iterable[Iterable[Any]]) -> str:
    lines = [header, ["---"] * len(header), *(map(_cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.5g}"
    # Users' names stay text: no markup, HTML or formulas. `_` inside a word is harmless.
    markup = r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(markup, r"\\\g<0>", " ".join(str(value).split()))

"""Reads JSON Lines, in which each line is one row. A nested key is a column such as `user.age`."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from fwfm_keras.data.columns import Chunk, absent_names, find_columns, list_names
from fwfm_keras.data.limits import MAX_COLUMNS
from fwfm_keras.data.partitions import Wanted
from fwfm_keras.data.text import Block
from fwfm_keras.errors import InputError

# Each key, with a function that gives its column. Most of the keys may not be wanted.
_Columns = dict[str, Callable[[], pa.Array]]

_MOST_BRACKETS = 200
_ADVICE = 'Write one object on each line, as pandas does with `orient="records", lines=True`.'


def is_json(text: bytes, path: str) -> bool:
    """Checks for JSON Lines, and refuses JSON that is one document."""
    if re.match(rb"\s*\[\s*[\[{]", text):
        raise InputError(f"{path} is a JSON array, not JSON Lines. {_ADVICE}")
    # The second form is how pandas writes a DataFrame by default.
    if re.match(rb'\s*\{[ \t]*\n|\{"[^"]*":\{"0":[^\n]*\n\Z|\{"columns":\[[^\n]*\n\Z', text):
        raise InputError(f"{path} is one JSON document, not JSON Lines. {_ADVICE}")
    return bool(re.match(rb'\s*\{[ \t]*["}]', text))


def json_chunks(blocks: Iterator[Block], path: str, wanted: Wanted) -> Iterator[Chunk]:
    """Yields the wanted columns, or else those of the first block. An absent key is a blank."""
    seen: dict[str, None] = {}
    for block in blocks:
        lines = block.lines()
        filled = np.flatnonzero(pc.not_equal(lines, ""))
        if not len(filled):
            continue
        lines, place = lines.take(filled), partial(_place, path, block.line + filled)
        columns = _parse(block.text, lines) or _parse_slowly(lines, place)
        seen |= dict.fromkeys(header := list(columns))
        if len(seen) > MAX_COLUMNS:
            raise InputError(f"{path} has more keys than the limit of {MAX_COLUMNS:,}.")
        wanted = wanted._replace(names=wanted.names or header)
        names = wanted.in_file(list(seen)) or [""]  # One column at least counts the rows.
        present = set(names).difference(absent_names(names, header))
        arrays = {n: columns[header[at]]() for n, at in find_columns(header, present, path).items()}
        blank = pa.nulls(len(lines), pa.string())
        yield Chunk({name: arrays.get(name, blank) for name in names}, place)
    if missing := absent_names(wanted.in_file([]) or (), seen):
        raise InputError(
            f"{path} has no key {list_names(missing)}. It has {list_names([*seen])}. "
            "If the value is missing on every line, write it as null."
        )


def _place(path: str, numbers: np.ndarray, row: int) -> str:
    return f"{path}, line {numbers[row]}"


def _parse(text: bytes, lines: pa.Array) -> _Columns | None:
    """Parses with Arrow. Returns None if that fails, or might not keep every value as it is."""
    # Arrow crashes on a line that is `null`, and on very deep nesting.
    opened = pc.add(pc.count_substring(lines, "["), pc.count_substring(lines, "{"))
    if not pc.all(pc.starts_with(lines, "{")).as_py() or pc.max(opened).as_py() > _MOST_BRACKETS:
        return None
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)

    def read(text: bytes, schema: pa.Schema | None) -> pa.Table:
        typed = pyarrow.json.ParseOptions(explicit_schema=schema)
        return pyarrow.json.read_json(pa.BufferReader(text), options, typed)

    try:
        # Some of the lines usually show the types, and then the block is parsed only once.
        some = lines.take(np.arange(0, len(lines), len(lines) // 200 + 1))
        sample = read("\n".join(some.to_pylist()).encode(), None)
        if _flat(sample).num_columns * len(lines) > len(text):
            return None  # Most keys are rare, and Arrow would store a cell for each on every line.
        table = read(text, _with_text(sample.schema))
        if (schema := _with_text(table.schema)) != table.schema:
            table = read(text, schema)
        table.validate(full=True)  # Arrow miscounts a list that starts with null.
        table = _flat(table)
        columns = dict(zip(table.column_names, table.columns, strict=True))
    except (pa.ArrowException, UnicodeError):
        return None
    if (len(lines), len(columns)) != table.shape or any(map(_may_be_rounded, table.columns)):
        return None
    return {name: column.combine_chunks for name, column in columns.items()}


def _flat(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _with_text(schema: pa.Schema) -> pa.Schema:
    """Puts text in place of times, because Arrow would drop their zones and spelling."""

    def convert(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(kind):
            return pa.struct([(field.name, convert(field.type)) for field in kind])
        if pa.types.is_list(kind):
            return pa.list_(convert(kind.value_type))
        return pa.string() if pa.types.is_timestamp(kind) else kind

    return pa.schema([(field.name, convert(field.type)) for field in schema])


def _may_be_rounded(values: pa.ChunkedArray) -> bool:
    """Arrow reads an id of 64 bits as a float."""
    if pa.types.is_list(values.type):
        return _may_be_rounded(pc.list_flatten(values))
    return pa.types.is_floating(values.type) and (pc.max(pc.abs(values)).as_py() or 0) >= 2**53


def _parse_slowly(lines: pa.Array, place: Callable[[int], str]) -> _Columns:
    """Reads every value as text, so a key may mix types. It also finds the line of an error."""
    cells: dict[str, dict[int, Any]] = {}
    for row, line in enumerate(lines.to_pylist()):
        try:
            record = json.loads(line, parse_int=str)
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
            for name, value in _flatten(record, ""):
                cells.setdefault(name, {})[row] = value
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise InputError(f"{place(row)} is not a row of JSON Lines: {cause}.") from None
        if len(cells) > MAX_COLUMNS:
            raise InputError(
                f"{place(row)}: there are more keys than the limit of {MAX_COLUMNS:,}."
            )
    return {name: partial(_to_array, by_row, len(lines)) for name, by_row in cells.items()}


def _flatten(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield prefix + key, list(map(_to_text, value))
        else:
            yield prefix + key, _to_text(value)


def _to_text(value: Any) -> bytes | None:
    if value is None or value != value:
        return None
    return (value if isinstance(value, str) else json.dumps(value)).encode()


def _to_array(by_row: dict[int, Any], count: int) -> pa.Array:
    cells, kind = list(by_row.values()), pa.string()
    if any(isinstance(cell, list) for cell in cells):
        cells, kind = [[c] if isinstance(c, bytes) else c for c in cells], pa.list_(kind)
    places = np.full(count, -1)
    places[list(by_row)] = range(len(cells))
    return pa.array(cells, kind).take(pa.array(places, mask=places < 0))

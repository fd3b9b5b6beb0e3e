"""Add items to one field of one entry.

ruamel.yaml keeps the field's quotes, comments and list style, but it would respace the rest of
an entry. So it is given the field alone, and what it writes is spliced in.
"""

import io
import json
from collections.abc import Sequence
from typing import Any

from opgen.sources.text import LINE_END, SourceFile, Span
from opgen.sources.yaml.entry import YamlEntry
from opgen.sources.yaml.tree import Items, Scalar


def with_items(entry: YamlEntry, key: str, items: Sequence[str]) -> tuple[Span, str]:
    """The span to replace and its new text, which add the items to the entry's field."""
    file, table = entry.file, entry.table
    if key not in table.keys or not table.start <= table.keys[key].start < table.end:
        return _new_field(entry, key, [*entry.names(key), *items])
    name, value = table.keys[key], table.values[key]
    is_alias = value.start < name.start
    if is_alias or (isinstance(value, Scalar) and value.is_null):
        return _new_value(entry, key, items)
    if isinstance(value, Items) and not value.flow:
        return _new_lines(file, value, items)
    span = Span(file, value.start, value.end)
    if LINE_END.search(span.text) or span.text.startswith("&"):
        if isinstance(value, Items) and not value.items:
            return Span(file, value.end - 1, value.end - 1), ", ".join(items)
        if isinstance(value, Scalar) and not entry.words(key):
            end = value.start + len(span.text.rstrip())
            return Span(file, name.end, end), _value(entry, key, items)
        end = value.items[-1].end if isinstance(value, Items) else entry.words(key)[-1].span.end
        return Span(file, end, end), "".join(f", {item}" for item in items)
    return span, _dump(_extended(_editor().load(span.text), key, items), flow=table.flow)


def _new_lines(file: SourceFile, listed: Items, items: Sequence[str]) -> tuple[Span, str]:
    """Add to a block list. Each new line starts as the last does, which keeps any indentation."""
    last = listed.items[-1]
    lead = file.text[file.line_start(last.start) : last.start]
    if lead.strip() != "-":
        lead = " " * _column(file, listed.start) + "- "
    end = file.line_end(last.end)
    return Span(file, end, end), "".join(file.newline + lead + item for item in items)


def _new_field(entry: YamlEntry, key: str, items: Sequence[str]) -> tuple[Span, str]:
    file, table = entry.file, entry.table
    field = key + _value(entry, key, items)
    if table.flow:
        if file.text[table.start : table.end].lstrip("{ \t\r\n").startswith('"'):  # JSON stays so.
            field = f'"{key}": {json.dumps(_extended(None, key, items))}'
        end = table.last_end
        return Span(file, end, end), f", {field}"
    first = min(name.start for name in table.keys.values() if name.start >= table.start)
    # After the last line's comment, and before the blank lines that end a block scalar.
    end = file.line_end(table.start + len(file.text[table.start : table.end].rstrip()))
    return Span(file, end, end), file.newline + " " * _column(file, first) + field


def _new_value(entry: YamlEntry, key: str, items: Sequence[str]) -> tuple[Span, str]:
    """Write out what an empty value or an alias stood for, since other entries share the anchor."""
    file, name = entry.file, entry.table.keys[key]
    rest = file.text[name.end : file.line_end(name.end)]
    for stop in (" #", ",", "}") if entry.table.flow else (" #",):
        rest = rest.partition(stop)[0]
    end, value = name.end + len(rest.rstrip()), entry.table.values[key]
    if value.end > value.start > end:  # A `null` on a line of its own.
        return entry.span(value), _value(entry, key, items).removeprefix(": ")
    return Span(file, name.end, end), _value(entry, key, [*entry.names(key), *items])


def _value(entry: YamlEntry, key: str, items: Sequence[str]) -> str:
    """What follows the key."""
    return f": {_dump(_extended(None, key, items), flow=entry.table.flow)}"


def _column(file: SourceFile, offset: int) -> int:
    return offset - file.line_start(offset)


def _extended(value: Any, key: str, items: Sequence[str]) -> Any:
    """The value with the items added, in the form that torchgen expects.

    torchgen wants `autogen` as one string with commas, and several `tags` as a list.
    """
    if isinstance(value, list):
        value.extend(items)
        return value
    every = [*filter(None, map(str.strip, str(value or "").split(","))), *items]
    if key == "tags" and len(every) > 1:
        return every
    return (type(value) if isinstance(value, str) else str)(", ".join(every))


def _dump(value: Any, *, flow: bool) -> str:
    """The value on one line, quoted as its place in a flow or a block mapping demands."""
    from ruamel.yaml.comments import CommentedMap, CommentedSeq

    if isinstance(value, list):
        value = CommentedSeq(value)
        value.fa.set_flow_style()
    mapping, stream = CommentedMap(key=value), io.StringIO()
    if flow:
        mapping.fa.set_flow_style()
    _editor().dump(mapping, stream)
    text = stream.getvalue().strip()
    return (text[1:-1] if flow else text).removeprefix("key: ")


def _editor() -> Any:
    from ruamel.yaml import YAML

    editor = YAML()
    editor.preserve_quotes, editor.width = True, 2**30
    return editor

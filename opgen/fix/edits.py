"""Turn a change to an op into the smallest edits of its file."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from opgen.fix.draft import Change
from opgen.fix.yaml_field import with_items
from opgen.schema.model import Argument, Schema, innermost
from opgen.sources.op import Decorator, Op
from opgen.sources.text import Literal, SourceFile, Span

_ANNOTATION = re.compile(r"\w+((?:\s*(?:!|\([^)]*\)))?)")


class TextEdit(NamedTuple):
    span: Span
    text: str


def edits_for(op: Op, change: Change) -> Iterator[TextEdit]:
    """The edits that make the change to the op's declaration."""
    assert op.literal
    old, new = op.schema, change.schema
    if op.is_inferred:
        yield TextEdit(op.literal.span(), str(new))
    elif not (op.decorator and op.decorator.inferred):
        for before, after in zip(
            old.arguments + old.returns, new.arguments + new.returns, strict=True
        ):
            if before.type != after.type:
                yield _annotation(op.literal, before, after)
    if op.decorator and len(new.written) > len(old.written):
        yield _mutates_args(op.decorator, old, new)
    if op.entry:
        for key, items in (("tags", change.tags), ("autogen", change.autogen)):
            if items:
                yield TextEdit(*with_items(op.entry, key, items))


def edited(file: SourceFile, edits: Iterable[TextEdit]) -> SourceFile:
    """The file with the edits made.

    An edit that overlaps the one before is left out, which the check of the result notices.
    """
    pieces: list[str] = []
    at = 0
    for span, text in sorted(
        dict.fromkeys(edits), key=lambda edit: (edit.span.start, edit.span.end)
    ):
        if span.start >= at:
            pieces += file.text[at : span.start], text
            at = span.end
    return replace(file, text="".join([*pieces, file.text[at:]]))


def _annotation(literal: Literal, before: Argument, after: Argument) -> TextEdit:
    found = _ANNOTATION.search(literal.value, before.start, before.type_end)
    assert found
    start, end = found.span(1)
    text = str(innermost(after.type).alias or "")
    if not text and literal.value[end : end + 1].isidentifier():  # As in `int!n`.
        text = " "
    # Counted from the type's last letter, since the next character may be in another literal.
    first = literal.offsets[start - 1] + 1
    return TextEdit(Span(literal.file, first, literal.offsets[end - 1] + 1), text)


def _mutates_args(decorator: Decorator, old: Schema, new: Schema) -> TextEdit:
    """Add to the tuple, list or set, which keeps its brackets, quotes and comments.

    A constant is written out in its place, since other ops may share it.
    """
    span = decorator.mutates_args
    written = span.text
    is_spelt_out = written.startswith(("(", "[", "{"))
    names = [a.name for a in new.written if not (is_spelt_out and old.argument(a.name).is_written)]
    quote = "'" if "'" in written and '"' not in written else '"'
    items = ", ".join(f"{quote}{name}{quote}" for name in names)
    if decorator.insertion:
        return TextEdit(span, decorator.insertion.format(f"[{items}]"))
    found = re.finditer(r"""#.*|(["']\w+["'])""", written if is_spelt_out else "")
    if ends := [span.start + each.end() for each in found if each[1]]:
        return TextEdit(Span(span.file, ends[-1], ends[-1]), f", {items}")
    if len(names) == 1 and not written.startswith(("[", "{")):
        items += ","
    if is_spelt_out:
        return TextEdit(Span(span.file, span.start + 1, span.start + 1), items)
    return TextEdit(span, f"({items})")

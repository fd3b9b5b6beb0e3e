"""YAML as a tree of text with positions.

The tree is built from parser events, without recursion: libyaml's own composer overflows the
stack on deep input. No tag is ever constructed, and every scalar stays a string.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from opgen.sources.text import Literal, SourceFile, Span, UnreadableError

MAX_DEPTH = 100
MAX_ALIASED_NODES = 200_000
MAX_ALIASED_CHARACTERS = 8 * 2**20

_TOO_DEEP = f"collections nest deeper than the limit of {MAX_DEPTH}"
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+(?:#.*\s+)*)*")
_ESCAPE_LENGTHS = {"x": 4, "u": 6, "U": 10}


@dataclass(slots=True, eq=False)
class Scalar:
    """A YAML scalar, as text. `style` is its quote or its block indicator, if it has one."""

    start: int
    end: int
    value: str
    style: str | None = None

    @property
    def is_null(self) -> bool:
        return not self.style and self.value in ("", "~", "null", "Null", "NULL")

    def literal(self, file: SourceFile) -> Literal:
        """The value, without the blank end that a block scalar has."""
        value = self.value.rstrip()
        if self.end - self.start == len(value):
            return Literal(file, value, range(self.start, self.end + 1))
        return Literal(file, value, _align(file, self, value))


@dataclass(slots=True, eq=False)
class Items:
    """A YAML sequence. `flow` says that it is written in brackets."""

    start: int
    end: int
    flow: bool
    items: list[Node] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Table:
    """A YAML mapping.

    `last_end` is where the last value of a flow mapping ends, before any comma or comment.
    """

    start: int
    end: int
    flow: bool
    keys: dict[str, Scalar] = field(default_factory=dict)
    values: dict[str, Node] = field(default_factory=dict)
    last_end: int = 0


Node = Scalar | Items | Table


@dataclass
class Tree:
    """The documents of a file, and the faults that did not stop the parser."""

    documents: list[Node] = field(default_factory=list)
    faults: list[UnreadableError] = field(default_factory=list)


class LimitError(UnreadableError):
    """The file is past a limit, so no part of it is read."""


def compose(file: SourceFile, text: str) -> Tree:
    """Parse `text`, which is the file's own, perhaps with some lines blanked out."""
    import yaml

    try:
        return _Composer(file).run(getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text))
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed far from where it was opened.
        opened = re.search("quoted|flow [ms]|simple key", error.context or "")
        mark = error.context_mark if opened else error.problem_mark
        at = min(mark.index if mark else 0, len(text))
        message = " ".join(filter(None, (error.problem, error.context)))
        if "nesting depth" in message:  # Newer libyaml looks further ahead than we have come.
            raise LimitError(_TOO_DEEP, Span(file, at, at + 1)) from error
        if "\t" in text[file.line_start(at) : at + 1]:
            message = "YAML is indented with spaces, and this line has a tab"
        elif "mapping values are not allowed" in message:
            message += "; check the indentation, and quote a value that contains `: `"
        raise UnreadableError(message, Span(file, at, at + 1)) from error


@dataclass(slots=True)
class _Open:
    """A collection whose end has not come yet, and the counts when it began."""

    node: Items | Table
    anchor: str | None
    nodes: int
    characters: int
    key: Node | None = None


class _Composer:
    """Builds the tree from the parser's events, and limits what aliases may expand to."""

    def __init__(self, file: SourceFile) -> None:
        self.file, self.tree = file, Tree()
        self.open: list[_Open] = []
        self.anchors: dict[str, tuple[Node, int, int]] = {}
        self.nodes = self.characters = self.aliased_nodes = self.aliased_characters = 0

    def run(self, parser: Any) -> Tree:
        import yaml

        for event in iter(parser.get_event, None):
            kind, start, end = type(event), event.start_mark.index, event.end_mark.index
            if kind is yaml.ScalarEvent:
                node: Node = Scalar(start, end, event.value, event.style)
                self.nodes += 1
                self.characters += end - start
                if event.anchor:
                    self.anchors[event.anchor] = node, 1, end - start
                self.add(node, end)
            elif kind is yaml.MappingStartEvent:
                self.begin(Table(start, end, bool(event.flow_style)), event.anchor)
            elif kind is yaml.SequenceStartEvent:
                self.begin(Items(start, end, bool(event.flow_style)), event.anchor)
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                self.close(end)
            elif kind is yaml.AliasEvent:
                self.add(self.aliased(event.anchor, Span(self.file, start, end)), end)
        return self.tree

    def begin(self, node: Items | Table, anchor: str | None) -> None:
        if len(self.open) == MAX_DEPTH:
            raise LimitError(_TOO_DEEP, Span(self.file, node.start, node.start + 1))
        self.open.append(_Open(node, anchor, self.nodes, self.characters))
        self.nodes += 1

    def close(self, end: int) -> None:
        closed = self.open.pop()
        node = closed.node
        if node.flow:
            if isinstance(node, Table):
                node.last_end = node.end
            node.end = end
        if isinstance(node, Table) and "<<" in node.values:
            self.merge(node)
        if closed.anchor:
            size = self.nodes - closed.nodes, self.characters - closed.characters
            self.anchors[closed.anchor] = node, *size
        self.add(node, node.end)

    def aliased(self, anchor: str, span: Span) -> Node:
        if anchor not in self.anchors:
            raise UnreadableError(f"`*{anchor}` names no anchor that ends before it", span)
        node, nodes, characters = self.anchors[anchor]
        self.nodes += nodes
        self.characters += characters
        self.aliased_nodes += nodes
        self.aliased_characters += characters
        if (
            self.aliased_nodes > MAX_ALIASED_NODES
            or self.aliased_characters > MAX_ALIASED_CHARACTERS
        ):
            limit = f"{MAX_ALIASED_NODES:,} nodes or {MAX_ALIASED_CHARACTERS // 2**20} MiB"
            raise LimitError(f"aliases expand past the limit of {limit}", span)
        return node

    def add(self, node: Node, end: int) -> None:
        if not self.open:
            self.tree.documents.append(node)
            return
        parent = self.open[-1]
        collection, key = parent.node, parent.key
        collection.end = end
        if isinstance(collection, Items):
            collection.items.append(node)
        elif key is None:
            parent.key = node
        else:
            parent.key = None
            if not isinstance(key, Scalar):
                self.fault("a key must be a string", key)
            elif key.value in collection.keys:
                line, _ = self.file.position(collection.keys[key.value].start)
                self.fault(f"the key `{key.value}` is repeated; it is first on line {line}", key)
            else:
                collection.keys[key.value], collection.values[key.value] = key, node

    def merge(self, table: Table) -> None:
        key, merged = table.keys.pop("<<"), table.values.pop("<<")
        for base in merged.items if isinstance(merged, Items) else [merged]:
            if not isinstance(base, Table):
                self.fault("`<<` takes a mapping or a list of mappings", key)
                continue
            for name, value in base.values.items():
                if name not in table.keys:
                    table.keys[name], table.values[name] = base.keys[name], value

    def fault(self, message: str, node: Node) -> None:
        self.tree.faults.append(UnreadableError(message, Span(self.file, node.start, node.end)))


def _align(file: SourceFile, scalar: Scalar, value: str) -> list[int]:
    """Find each character of a quoted, folded or anchored scalar in the text."""
    text, end = file.text, scalar.end
    properties = _PROPERTIES.match(text, scalar.start, end)
    at = properties.end() if properties else scalar.start
    if scalar.style in ("|", ">"):
        at = min(file.line_end(at), end)
    elif scalar.style:
        at += 1
    offsets = []
    for character in value:
        blank = character.isspace()
        while at < end and not (blank and text[at].isspace()):
            continued = scalar.style == '"' and text.startswith(("\\\n", "\\\r"), at)
            if not (continued or text[at].isspace()):
                break
            at += 1
        offsets.append(min(at, end))
        if scalar.style == '"' and text.startswith("\\", at):
            at += _ESCAPE_LENGTHS.get(text[at + 1 : at + 2], 2)
        elif scalar.style == "'" == character:
            at += 2
        elif not blank or text[at : at + 1].isspace():
            at += 1
    return [*offsets, min(at, end)]

"""Build the tree of a YAML file from the parser's events.

It uses no recursion, since libyaml's own composer overflows the stack on deep input. No tag is ever
constructed.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from opgen.sources.text import SourceFile, Span, UnreadableError
from opgen.sources.yaml.tree import Items, Node, Scalar, Table

MAX_DEPTH = 100
MAX_ALIASED_NODES = 200_000
MAX_ALIASED_CHARACTERS = 8 * 2**20

_TOO_DEEP = f"collections nest deeper than the limit of {MAX_DEPTH}"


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
        raise _explained(error, file, text) from error


def _explained(error: Any, file: SourceFile, text: str) -> UnreadableError:
    """PyYAML's error with a better place and some advice. Only its wording tells what it is."""
    # An unclosed quote or bracket is noticed far from where it was opened.
    opened = re.search("quoted|flow [ms]|simple key", error.context or "")
    mark = error.context_mark if opened else error.problem_mark
    at = min(mark.index if mark else 0, len(text))
    message = " ".join(filter(None, (error.problem, error.context)))
    if "nesting depth" in message:  # Newer libyaml looks further ahead than we have come.
        return LimitError(_TOO_DEEP, Span(file, at, at + 1))
    if "\t" in text[file.line_start(at) : at + 1]:
        message = "YAML is indented with spaces, and this line has a tab"
    elif "mapping values are not allowed" in message:
        message += "; check the indentation, and quote a value that contains `: `"
    return UnreadableError(message, Span(file, at, at + 1))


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

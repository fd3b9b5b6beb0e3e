"""Waivers: findings that a project has accepted, each with its reason.

Lint, watch and the pytest plugin all ask `Waivers.waives`.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from opgen.errors import OpgenError
from opgen.sources.contents import Contents, Extent, Problem
from opgen.sources.op import name_matches
from opgen.sources.project import Project
from opgen.sources.spelling import did_you_mean
from opgen.sources.text import LINE_END, SourceFile, Span

_DIRECTIVE = re.compile(r"opgen:\s*(?:ignore|$)")
_COMMENT = re.compile(r"opgen:\s*ignore\[([^\]]*)\][\s:-]*(.*)", re.DOTALL)
_TARGET = re.compile(r"\s*([\w-]+)(?:\(\s*(\w+)\s*\))?\s*")
_COMMENT_LINE = re.compile(r"\s*(?:#|//|/?\*)")
_KEYS = ("op", "rule", "argument", "reason")


@dataclass(frozen=True, eq=False)
class Waiver:
    """Accepts the findings of one rule, for one op or a glob of them.

    One that is written as a comment also `covers` a declaration in its file.
    """

    rule: str
    op: str | None
    argument: str | None
    reason: str
    span: Span
    covers: Span | None = None

    def matches(self, rule: str, op: str | None, argument: str | None, span: Span | None) -> bool:
        if rule != self.rule or self.argument not in (None, argument):
            return False
        if self.covers and span and self.covers.holds(span):
            return True
        return bool(op and self.op and name_matches(op, self.op))


@dataclass
class Waivers:
    """A run's waivers, and which of them were used.

    `idle` are those whose rule was applied to their op, and found nothing to waive.
    """

    waivers: list[Waiver] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    used: set[Waiver] = field(default_factory=set)
    idle: list[Waiver] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Each finding meets only the waivers that may match it, so that many cost no more each.
        self._by_name: defaultdict[str, list[Waiver]] = defaultdict(list)
        self._by_line: defaultdict[tuple[SourceFile, int], list[Waiver]] = defaultdict(list)
        self._globs: list[Waiver] = []
        for waiver in self.waivers:
            if waiver.op and is_glob(waiver.op):
                self._globs.append(waiver)
            elif waiver.op:
                self._by_name[waiver.op.removesuffix(".default")].append(waiver)
            if span := waiver.covers:
                first, last = (span.file.position(at)[0] for at in (span.start, span.end))
                for line in range(first, last + 1):
                    self._by_line[span.file, line].append(waiver)

    def waives(
        self, rule: str, op: str | None, argument: str | None = None, span: Span | None = None
    ) -> bool:
        """Whether a finding is waived. `op` is its qualified name; `span` may be left out."""
        candidates = list(self._globs)
        for name in {op, op.rpartition("::")[2]} if op else ():
            candidates += self._by_name.get(name, ())
        if span and self._by_line:
            candidates += self._by_line.get((span.file, span.file.position(span.start)[0]), ())
        matching = [waiver for waiver in candidates if waiver.matches(rule, op, argument, span)]
        self.used.update(matching)
        return bool(matching)


def is_glob(pattern: str) -> bool:
    return not set(pattern).isdisjoint("*?[")


def read_waivers(project: Project | None, files: Iterable[Contents] = ()) -> Waivers:
    """The waivers in `[tool.opgen]`, and those in the comments of `files`."""
    waivers = _configured(project) if project else []
    problems: list[Problem] = []
    for contents in files:
        if not contents.comments:
            continue
        extents = sorted(contents.extents, key=lambda extent: extent.span.start)
        for comment in contents.comments:
            try:
                waivers += _commented(comment, extents)
            except ValueError as error:
                if not contents.skipped:  # Its declaration may be in the part that was not read.
                    problems.append(Problem("invalid-waiver", str(error), comment))
    return Waivers(waivers, problems)


def _commented(comment: Span, extents: list[Extent]) -> list[Waiver]:
    """The waivers in one comment. It raises `ValueError` if the comment is malformed."""
    text = comment.text.removesuffix("*/").strip()
    if not _DIRECTIVE.search(text):  # Prose that happens to begin with our name.
        return []
    found = _COMMENT.search(text)
    targets = [_TARGET.fullmatch(item) for item in found[1].split(",")] if found else []
    if not found or not all(targets):
        raise ValueError("a waiver is written `opgen: ignore[RULE] REASON`")
    if not found[2]:
        raise ValueError("the waiver gives no reason, so it does not count; write one after `]`")
    extent = _covered(comment, extents)
    if not extent:
        raise ValueError("the waiver is neither on a declaration nor directly above one")
    return [Waiver(t[1], extent.op, t[2], found[2], comment, extent.span) for t in targets if t]


def _covered(comment: Span, extents: list[Extent]) -> Extent | None:
    """The declaration on whose lines the comment stands, or else the one directly below."""
    file = comment.file
    index = bisect_right(extents, comment.start, key=lambda extent: extent.span.start)
    before = extents[index - 1] if index else None
    if before and comment.start <= file.line_end(max(before.span.end - 1, 0)):
        return before
    after = extents[index] if index < len(extents) else None
    if after and not _only_comments(file.text[comment.end : after.span.start]):
        after = None
    # An indented comment that ends a YAML entry is that entry's.
    if before and _only_comments(file.text[before.span.end : comment.start]):
        rivals = [before, after] if after else [before]
        if all(_indent(comment) > _indent(extent.span) for extent in rivals):
            return before
    return after


def _only_comments(between: str) -> bool:
    """Whether each whole line of the text is a comment."""
    return all(map(_COMMENT_LINE.match, LINE_END.split(between)[1:-1]))


def _indent(span: Span) -> int:
    lead = span.file.text[span.file.line_start(span.start) : span.start]
    return len(lead) - len(lead.lstrip())


def _configured(project: Project) -> list[Waiver]:
    """The waivers in `[tool.opgen]`."""
    file, waivers, at = project.settings_file, [], 0
    for number, table in enumerate(project.waivers, 1):
        assert file
        if complaint := _complaint(table):
            raise OpgenError(f"{file.path}: waiver {number} in [tool.opgen] {complaint}")
        # tomllib keeps no positions, so look for the op's name after the previous waiver's.
        found = re.compile(rf"\bop\s*=\s*['\"]{re.escape(table['op'])}['\"]").search(file.text, at)
        start, at = found.span() if found else (at, at)
        rules = [table["rule"]] if isinstance(table["rule"], str) else table["rule"]
        details = table["op"], table.get("argument"), table["reason"], Span(file, start, at)
        waivers += [Waiver(rule, *details) for rule in rules]
    return waivers


def _complaint(table: Mapping[str, Any]) -> str | None:
    """What is wrong with one waiver's table, as the end of a sentence."""
    for key, value in table.items():
        if key not in _KEYS:
            return f"has the unknown key `{key}`{did_you_mean(key, _KEYS)}"
        items = value if key == "rule" and isinstance(value, list) and value else [value]
        if not all(isinstance(item, str) and item.strip() for item in items):
            return f"needs text for `{key}`"
    missing = [key for key in ("op", "rule", "reason") if key not in table]
    return f"has no `{missing[0]}`" if missing else None

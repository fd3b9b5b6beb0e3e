"""The C++ files that were read, as one program: who includes whom, and what each defines."""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property, partial
from typing import TypeVar

from opgen.sources.cpp.syntax.macros import Expander, Run, body_of
from opgen.sources.cpp.syntax.outline import Class, Function, Outline, outline
from opgen.sources.cpp.syntax.preprocessor import Macro, Source, preprocess
from opgen.sources.cpp.syntax.tokens import Tokens, tokenize
from opgen.sources.text import SourceFile, Span

T = TypeVar("T")

# How many tokens macros may add to one definition. All together they may add a fixed number, and
# one for each character of source.
MAX_EXPANSION = 30_000
_MAX_TOTAL_EXPANSION = 1_000_000
# How far to look for braces in a macro, which show that it may define a function.
_MAX_MACRO_DEPTH, _MAX_MACRO_VARIANTS = 3, 4
# A shorter name, or a shorter start of a templated one, would match by chance.
_MIN_MACRO_NAME, _MIN_PREFIX = 5, 4
_MAX_TOKEN_LENGTH = 200
_NAMESPACE_ALIAS = re.compile(r"namespace\s++(\w++)\s*+=\s*+(?:\w*+::)*+(\w+)")
_STRING_CONSTANT = r'{name}(?<!\w{name})\s*+(?:\[\s*+\]\s*+)?=(\s*+R?"[^;]*+);'
# Aten's way to give a function one kernel for each device or instruction set.
_STUB = re.compile(r"\w*REGISTER_\w*DISPATCH\w*\s*+\(\s*+(\w++)\s*+,\s*+&?(?:\w*+::)*+(\w+)")


class Program:
    """The functions, classes and macros of a set of files.

    Only an outline of each file is made at once. A body is read when a trace comes to it.
    """

    def __init__(self, files: Sequence[SourceFile]) -> None:
        self.sources: list[Source] = []
        self.functions: dict[str, list[Function]] = defaultdict(list)
        self.classes: dict[str, list[Class]] = defaultdict(list)
        self.classes_in: dict[Source, list[Class]] = defaultdict(list)
        self.macros: dict[str, list[Macro]] = defaultdict(list)
        self.stubs: dict[str, list[Function]] = defaultdict(list)
        self._by_name: dict[str, list[Source]] = defaultdict(list)
        # Cached for each program, so that nothing outlives it.
        self.visible = cache(self._visible)
        self._included = cache(self._find_included)
        self._macro_elsewhere = cache(self._find_macro_elsewhere)
        self._includers = cache(self._find_includers)
        self._body_of = cache(body_of)
        self._shared_length = cache(shared_length)
        self.may_meet = cache(self._may_meet)
        self._defines = cache(self._may_define)
        base = 0
        for file in files:
            source = preprocess(file, base)
            base += len(file.text) + 1
            self.sources.append(source)
            self._by_name[file.path.name].append(source)
            for macro in source.macros:
                self.macros[macro.name].append(macro)
        self._budget = _MAX_TOTAL_EXPANSION + base
        for source in self.sources:
            self._add(source, outline(source))
        self._templated = [name for name in self.functions if name.find("$") >= _MIN_PREFIX]

    def _add(self, source: Source, found: Outline) -> None:
        for function in found.functions:
            self.functions[function.name].append(function)
        for class_ in found.classes:
            self.classes[class_.name].append(class_)
        self.classes_in[source.home] += found.classes
        for start, end, scope in found.macro_uses if not source.expanded_in else ():
            name = source.code[start : source.code.index("(", start)].strip()
            if stub := "DISPATCH" in name and _STUB.match(source.code, start, end):
                named = self.functions.get(stub[2], ())
                self.stubs[stub[1]] += (each for each in named if each.source is source)
            elif self._defines(name, _MAX_MACRO_DEPTH):
                expansion = self._expansion(source, start, end)
                self._add(expansion, outline(expansion, scope))

    def _expansion(self, source: Source, start: int, end: int) -> Source:
        """What a macro that is used outside any function expands to, as a source of its own."""
        texts = self.tokens(source, start, end).texts
        code = " ".join(map(_blanked, texts))
        return Source(source.file, source.base + start, " ".join(texts), code, expanded_in=source)

    def _may_define(self, name: str, depth: int) -> bool:
        """Whether a macro has braces, itself or through a few others."""
        bodies = map(
            self._body_of, self.macros.get(name, [])[:_MAX_MACRO_VARIANTS] if depth else ()
        )
        words = {word for body in bodies for word in body}
        return "{" in words or any(
            self._defines(word, depth - 1) for word in words & self.macros.keys()
        )

    def tokens(self, source: Source, start: int, end: int, *, expand: bool = True) -> Tokens:
        """The tokens between two offsets of a source, by default with macros expanded."""
        code, text = source.code[start:end], source.text[start:end]
        texts, places = tokenize(code, text, source.base + start)
        if source.expanded_in:
            return Tokens(texts, [source.base] * len(texts))
        run = Run(texts, places)
        if expand:
            budget = min(MAX_EXPANSION + len(texts), self._budget)
            expander = Expander(self.macros, partial(self._macro, source), budget)
            run = expander.expand(run)
            self._budget -= budget - expander.budget
        return Tokens(*run)

    def span(self, place: int) -> Span:
        """The token at a place."""
        source = self.sources[bisect_right(self.sources, place, key=lambda s: s.base) - 1]
        start = place - source.base
        code = source.code[start : start + _MAX_TOKEN_LENGTH]
        texts, _ = tokenize(code, code, 0)
        return Span(source.file, start, start + len("".join(texts[:1])))

    def nearest(self, items: Sequence[T], source_of: Callable[[T], Source], to: Source) -> list[T]:
        """The items whose folder has most in common with that of `to`."""
        if len(items) < 2:
            return list(items)
        shared = [self._shared_length(to.folder, source_of(item).folder) for item in items]
        most = max(shared)
        return [item for item, count in zip(items, shared, strict=True) if count == most]

    @cached_property
    def namespace_aliases(self) -> set[tuple[str, str]]:
        """Each alias with the last part of the name that it stands for."""
        return {pair for source in self.sources for pair in _NAMESPACE_ALIAS.findall(source.code)}

    def string_constant(self, name: str, user: Source) -> list[str]:
        """The tokens of `name = "...";`, if the source and its headers have just one such."""
        pattern = re.compile(_STRING_CONSTANT.format(name=re.escape(name)))
        found = [
            (source, match.span(1))
            for source in self.visible(user)
            for match in pattern.finditer(source.code)
        ]
        return self.tokens(found[0][0], *found[0][1]).whole.texts if len(found) == 1 else []

    def functions_named(self, name: str) -> list[Function]:
        """The functions of this name.

        A name from a Jinja template matches any text in place of its expressions.
        """
        return self.functions.get(name) or [
            function
            for pattern in self._templated
            if fits_template(name, pattern)
            for function in self.functions[pattern]
        ]

    def links(self, function: Function, caller: Function) -> bool:
        """Whether a definition that the caller's file does not include is within its reach."""
        if not function.source.is_header:
            return not function.is_internal
        if not (function.is_internal or function.is_inline):
            return True  # Another file may instantiate it.
        return self.may_meet(function.source, caller.source)

    def _may_meet(self, header: Source, other: Source) -> bool:
        """Whether some file includes both. One that nothing is seen to include may be anywhere."""
        theirs = self._includers(header.home)
        return header.is_header and (
            len(theirs) == 1 or not theirs.isdisjoint(self._includers(other.home))
        )

    @cached_property
    def _included_by(self) -> dict[Source, list[Source]]:
        found = defaultdict(list)
        for source in self.sources:
            for header in self._included(source):
                found[header].append(source)
        return found

    def _find_includers(self, source: Source) -> frozenset[Source]:
        return _closure(source, self._included_by.__getitem__)

    def _visible(self, source: Source) -> frozenset[Source]:
        """The source and all that it includes, directly or not."""
        return _closure(source.home, self._included)

    def _find_included(self, source: Source) -> list[Source]:
        """The files that a source includes directly.

        The include path is not known, so a file counts if its path ends as the name does.
        """
        found = []
        for name in source.includes:
            if not (named := self._by_name.get(name.rpartition("/")[2])):
                continue
            parts = tuple(part for part in name.split("/") if part not in (".", ".."))
            beside = os.path.normpath(os.path.join(source.file.path.parent, name))
            fitting = [other for other in named if os.path.normpath(other.file.path) == beside]
            fitting = fitting or [o for o in named if _ends_alike(o.file.path.parts, parts)]
            found += self.nearest(fitting, lambda other: other, source)
        return found

    def _macro(self, source: Source, name: str, place: int) -> tuple[Macro, list[str]] | None:
        if name not in self.macros:
            return None
        own, other = self._macro_elsewhere(source, name)
        before = bisect_right(own, place - source.base, key=lambda macro: macro.start)
        macro = own[before - 1] if before else other
        return (macro, self._body_of(macro)) if macro else None

    def _find_macro_elsewhere(self, source: Source, name: str) -> tuple[list[Macro], Macro | None]:
        """The source's own definitions, and the one that holds before those."""
        every, visible = self.macros[name], self.visible(source)
        others = [m for m in every if m.source in visible and m.source is not source]
        if (
            not others and name.isupper() and len(name) >= _MIN_MACRO_NAME
        ):  # An includer may provide it.
            others = [m for m in every if m.source.is_header and m.source is not source]
            others = self.nearest(others, lambda macro: macro.source, source)
        # Of the variants under `#if`, an empty one would show nothing.
        fullest = max(others, key=lambda macro: macro.end - macro.start, default=None)
        return [macro for macro in every if macro.source is source], fullest


def shared_length(path: tuple[str, ...], other: tuple[str, ...]) -> int:
    """The number of leading parts that two paths have in common."""
    pairs = enumerate(zip(path, other, strict=False))
    return next((at for at, (left, right) in pairs if left != right), min(len(path), len(other)))


def fits_template(name: str, pattern: str) -> bool:
    return fnmatchcase(name, re.sub(r"\$\w*\$", "*", pattern))


def _blanked(token: str) -> str:
    """The token, with blanks for the inside of a string or a character."""
    is_quoted = len(token) > 1 and token[0] in "\"'"
    return '"' + " " * (len(token) - 2) + '"' if is_quoted else token


def _closure(start: Source, neighbours: Callable[[Source], list[Source]]) -> frozenset[Source]:
    seen, waiting = {start}, [start]
    while waiting:
        new = [other for other in neighbours(waiting.pop()) if other not in seen]
        seen.update(new)
        waiting += new
    return frozenset(seen)


def _ends_alike(path: tuple[str, ...], name: tuple[str, ...]) -> bool:
    """Whether one ends with the other. The path is the shorter if opgen runs inside the name."""
    return path[-len(name) :] == name or name[-len(path) :] == path

"""The C++ files that were read, as one program: who includes whom, and what each defines."""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import TypeVar

from opgen.sources.cpp.expansion import Expansion
from opgen.sources.cpp.syntax.conditionals import MAX_READINGS
from opgen.sources.cpp.syntax.lexer import tokenize
from opgen.sources.cpp.syntax.outline import Class, FileOutline, Function, outline
from opgen.sources.cpp.syntax.preprocessor import CppSource, preprocess
from opgen.sources.cpp.syntax.tokens import Fragment
from opgen.sources.text import SourceFile, Span

T = TypeVar("T")

_MIN_PREFIX = 4  # A shorter start of a templated name would match by chance.
_MAX_TOKEN_LENGTH = 200
_NAMESPACE_ALIAS = re.compile(r"namespace\s++(\w++)\s*+=\s*+(?:\w*+::)*+(\w+)")
_TYPE_ALIAS = re.compile(
    r"using\s++(\w++)\s*+=([^;]{1,500});|typedef\s([^;{]{1,500}?)\b(\w++)\s*+;"
)
_STRING_CONSTANT = r'{name}(?<!\w{name})\s*+(?:\[\s*+\]\s*+)?=(\s*+R?"[^;]*+);'
# The way of aten and others to give a name one kernel for each device or instruction set.
_STUB = re.compile(r"\w*+\s*+\(\s*+(\w++)\s*+,(?:[\s\w:]*+,)?\s*+&?(?:\w*+::)*+(\w++)\s*+[<)]")


class CppProgram:
    """The functions, classes and macros of a set of files.

    Only an outline of each file is made at once. A body is read when a trace comes to it. `stops`
    has each place where that reached a limit, with the reason.
    """

    def __init__(self, files: Sequence[SourceFile]) -> None:
        self.sources: list[CppSource] = []
        self.functions: dict[str, list[Function]] = defaultdict(list)
        self.classes: dict[str, list[Class]] = defaultdict(list)
        self.classes_in: dict[CppSource, list[Class]] = defaultdict(list)
        self.stops: dict[int, str] = {}
        self._registered: list[tuple[str, str, CppSource]] = []
        self._by_name: dict[str, list[CppSource]] = defaultdict(list)
        # Cached for each program, so that nothing outlives it.
        self.visible = cache(self._visible)
        self._included = cache(self._find_included)
        self._includers = cache(self._find_includers)
        self._shared_length = cache(shared_length)
        self.type_alias = cache(self._type_alias)
        self._aliases = cache(_aliases)
        self.may_meet = cache(self._may_meet)
        base = 0
        for file in files:
            source = preprocess(file, base)
            base += len(file.text) + 1
            self.sources.append(source)
            self._by_name[file.path.name].append(source)
        self.expansion = Expansion(self)
        self.macros, self.tokens = self.expansion.macros, self.expansion.tokens
        for source in self.sources:
            self._add_readings(source)
        self._templated = [name for name in self.functions if name.find("$") >= _MIN_PREFIX]

    def _add_readings(self, source: CppSource) -> None:
        """Add the source's definitions, and those that differ with other arms of its `#if`s."""
        seen: set[str] = set()

        def is_new(code: str) -> bool:
            count = len(seen)
            seen.add(code)
            return len(seen) > count

        for reading in source.readings():
            found, code = outline(reading), reading.code
            if source.arms.whole.readings > 1:
                found = FileOutline(
                    [f for f in found.functions if is_new(f"{f.opening}{code[f.opening : f.end]}")],
                    [c for c in found.classes if is_new(f"{c.name}{c.bases}{c.fields}")],
                    [use for use in found.macro_uses if is_new(f"{use}{code[use[0] : use[1]]}")],
                )
            self._add(reading, found)
        if arm := source.arms.first_unread():
            reason = f"the file's `#if`s take more than {MAX_READINGS} readings"
            self.stop(source.base + arm.start, reason)

    def _add(self, source: CppSource, found: FileOutline) -> None:
        for function in found.functions:
            self.functions[function.name].append(function)
        for class_ in found.classes:
            self.classes[class_.name].append(class_)
        self.classes_in[source.home] += found.classes
        for start, end, scope in () if source.is_expansion else found.macro_uses:
            name = source.code[start : source.code.index("(", start)].strip()
            if stub := "REGISTER" in name and _STUB.match(source.code, start, end):
                self._registered.append((stub[1], stub[2], source.home))
            if self.expansion.may_define(name):
                for expanded in self.expansion.as_sources(source, start, end):
                    self._add(expanded, outline(expanded, scope))

    def stop(self, place: int, reason: str) -> None:
        """Note that a trace goes no further than a place."""
        self.stops.setdefault(place, reason)

    def source_at(self, place: int) -> CppSource:
        return self.sources[bisect_right(self.sources, place, key=lambda source: source.base) - 1]

    def span(self, place: int) -> Span:
        """The token at a place."""
        source = self.source_at(place)
        start = place - source.base
        code = source.code[start : start + _MAX_TOKEN_LENGTH]
        texts, _ = tokenize(code, code, 0)
        return Span(source.file, start, start + len("".join(texts[:1])))

    def nearest(
        self, items: Sequence[T], source_of: Callable[[T], CppSource], to: CppSource
    ) -> list[T]:
        """The items whose folder has most in common with that of `to`."""
        if len(items) < 2:
            return list(items)
        shared = [self._shared_length(to.folder, source_of(item).folder) for item in items]
        most = max(shared)
        return [item for item, count in zip(items, shared, strict=True) if count == most]

    @cached_property
    def kernels(self) -> list[Function]:
        return [each for named in self.functions.values() for each in named if each.is_kernel]

    @cached_property
    def stubs(self) -> dict[str, list[Function]]:
        """The functions that a macro such as `REGISTER_DISPATCH` puts under each name."""
        found: dict[str, list[Function]] = {}
        for stub, name, source in dict.fromkeys(self._registered):
            named = self.functions.get(name, ())
            own = [each for each in named if each.source.home is source]
            linked = [each for each in named if not each.is_internal]
            if functions := own or self.nearest(linked, lambda each: each.source, source):
                found.setdefault(stub, []).extend(functions)
        return found

    def methods_of(self, owner: str) -> set[str]:
        """The names of the methods that any class of this name defines."""
        return self._members.get(owner, set())

    @cached_property
    def _members(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for name, functions in self.functions.items():
            for function in functions:
                if function.scope:
                    found[function.scope[-1]].add(name)
        return found

    @cached_property
    def namespace_aliases(self) -> set[tuple[str, str]]:
        """Each alias with the last part of the name that it stands for."""
        return {pair for source in self.sources for pair in _NAMESPACE_ALIAS.findall(source.code)}

    def string_constant(self, name: str, user: CppSource) -> list[str]:
        """The tokens of `name = "...";`, if the source and its headers have just one such."""
        pattern = re.compile(_STRING_CONSTANT.format(name=re.escape(name)))
        found = [
            (source, match.span(1))
            for source in self.visible(user)
            for match in pattern.finditer(source.code)
        ]
        return self.tokens(found[0][0], *found[0][1]).whole.texts if len(found) == 1 else []

    def _type_alias(self, name: str, user: CppSource) -> Fragment | None:
        """The type that the source or its headers give this name, if they give it only one."""
        found = {
            source.code[slice(*offsets)].strip(): (source, offsets)
            for source in self.visible(user)
            for offsets in self._aliases(source).get(name, ())
        }
        if len(found) != 1:
            return None
        ((source, offsets),) = found.values()
        return self.tokens(source, *offsets).whole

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

    def _may_meet(self, header: CppSource, other: CppSource) -> bool:
        """Whether some file includes both. One that nothing is seen to include may be anywhere."""
        theirs = self._includers(header.home)
        return header.is_header and (
            len(theirs) == 1 or not theirs.isdisjoint(self._includers(other.home))
        )

    @cached_property
    def _included_by(self) -> dict[CppSource, list[CppSource]]:
        found = defaultdict(list)
        for source in self.sources:
            for header in self._included(source):
                found[header].append(source)
        return found

    def _find_includers(self, source: CppSource) -> frozenset[CppSource]:
        return _closure(source, self._included_by.__getitem__)

    def _visible(self, source: CppSource) -> frozenset[CppSource]:
        """The source and all that it includes, directly or not."""
        return _closure(source.home, self._included)

    def _find_included(self, source: CppSource) -> list[CppSource]:
        return [file for name in source.includes.values() for file in self.included(name, source)]

    def included(self, name: str, source: CppSource) -> list[CppSource]:
        """The files that an `#include` of the source may mean.

        The include path is not known, so a file counts if its path ends as the name does.
        """
        if not (named := self._by_name.get(name.rpartition("/")[2])):
            return []
        parts = tuple(part for part in name.split("/") if part not in (".", ".."))
        beside = os.path.normpath(os.path.join(source.file.path.parent, name))
        fitting = [other for other in named if os.path.normpath(other.file.path) == beside]
        fitting = fitting or [o for o in named if _ends_alike(o.file.path.parts, parts)]
        return self.nearest(fitting, lambda other: other, source)


def _aliases(source: CppSource) -> dict[str, list[tuple[int, int]]]:
    """The offsets of the type in each `using` and `typedef`, by its new name."""
    found = defaultdict(list)
    for match in _TYPE_ALIAS.finditer(source.code):
        found[match[1] or match[4]].append(match.span(2 if match[1] else 3))
    return found


def shared_length(path: tuple[str, ...], other: tuple[str, ...]) -> int:
    """The number of leading parts that two paths have in common."""
    pairs = enumerate(zip(path, other, strict=False))
    return next((at for at, (left, right) in pairs if left != right), min(len(path), len(other)))


def fits_template(name: str, pattern: str) -> bool:
    return fnmatchcase(name, re.sub(r"\$\w*\$", "*", pattern))


def _closure(
    start: CppSource, neighbours: Callable[[CppSource], list[CppSource]]
) -> frozenset[CppSource]:
    seen, waiting = {start}, [start]
    while waiting:
        new = [other for other in neighbours(waiting.pop()) if other not in seen]
        seen.update(new)
        waiting += new
    return frozenset(seen)


def _ends_alike(path: tuple[str, ...], name: tuple[str, ...]) -> bool:
    """Whether one ends with the other. The path is the shorter if opgen runs inside the name."""
    return path[-len(name) :] == name or name[-len(path) :] == path

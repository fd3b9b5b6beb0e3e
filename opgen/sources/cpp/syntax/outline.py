"""Finds a file's functions and classes, and skips their bodies without making tokens of them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property

from opgen.sources.cpp.syntax.preprocessor import CppSource

_BRACE = re.compile(r"[{}]")
_NAMESPACE = re.compile(
    r'\bnamespace\b\s*+([\w:]*+)\s*+(?:\w+\s*\([^{}]*\)\s*)?\Z|\bextern\s*" *"\s*\Z'
)
_CLASS = re.compile(
    r"\b(?:struct|class|union)\s++"
    r"(?:\w+\s*\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)\s*+|\[\[[^\]]*+\]\]\s*+"
    r"|[A-Z_]++\s++(?=\w)(?!final))*+"
    r"(\w*+)\s*+(?:<[^{}]*>\s*)?(?:final\s*)?(?::(?!:)([^{}]*))?\Z"
)
_TEMPLATE = re.compile(r"template\s*<")
_ANGLE = re.compile(r"\([^()]*\)|<<|[<>]=|[<>]")
# Matched on the text before a bracket, reversed.
_NAME_BACKWARDS = re.compile(
    r"\s*+(?:([^\w\s]{1,3}\s*rotarepo)\b|(?:>(?:[^<>]|>(?:[^<>]|>[^<>]*+<)*+<)*+<\s*)?([\w$]++~?))"
    r"((?:\s*::\s*(?:>[^<>]*+<)?\w++)*+)"
)
_QUALIFIERS = re.compile(r"(?:\s|&|\b(?:const|noexcept|override|final|[A-Z_]{4,})\b)*+")
_ATTRIBUTES = re.compile(r"__\w+__|__declspec|alignas|decltype|noexcept|requires|sizeof|throw")
_MACRO_USE = re.compile(r"[A-Z](?<![^\s;][A-Z])[A-Z0-9_]{3,}+(?=\s*\()")
_NOT_A_FIELD = re.compile(r"\b(?:using|typedef|static|friend|template|enum|operator)\b|\(")
_INLINE = re.compile("inline|INLINE|__device__|_DEVICE|constexpr")
# How many characters to look back for a definition's head, its name, and a member's name.
_MAX_HEAD, _MAX_NAME, _MAX_MEMBER = 20_000, 300, 80
_MAX_SCOPES = 32


@dataclass(eq=False)
class Class:
    """A struct or class. `skeleton` is the text of its body, without what is in further braces."""

    name: str
    source: CppSource
    bases: str = ""
    is_nested: bool = False
    skeleton: list[str] = field(default_factory=list)

    @cached_property
    def fields(self) -> list[str]:
        """Its own data members, in order."""
        names = []
        for member in "".join(self.skeleton).split(";"):
            member = re.sub(r"<.{0,500}>|\[[^\[\]]*+\]|=[^,]*", " ", member, flags=re.DOTALL)
            if not _NOT_A_FIELD.search(member):
                words = (re.findall(r"\w+", declarator) for declarator in member.split(","))
                names += [found[-1] for found in words if found]
        return names


@dataclass(frozen=True, eq=False)
class Function:
    """A definition, by the offsets of its first word, its parameters' `(` and its end.

    `scope` names the namespaces and classes round it. An anonymous namespace has an empty name.
    `build` says which definition counts, of each macro that has several.
    """

    name: str
    scope: tuple[str, ...]
    source: CppSource
    start: int
    opening: int
    end: int
    build: int = 0

    @property
    def is_internal(self) -> bool:
        """Whether only its own file, or one that includes that, can call it."""
        return "" in self.scope or "static " in self.source.code[self.start : self.opening]

    @property
    def is_kernel(self) -> bool:
        return self.source.code.find("__global__", self.start, self.opening) >= 0

    @property
    def is_inline(self) -> bool:
        return _INLINE.search(self.source.code, self.start, self.opening) is not None


@dataclass
class FileOutline:
    """The definitions in a source.

    `macro_uses` has the offsets and the scope of each call outside a function.
    """

    functions: list[Function] = field(default_factory=list)
    classes: list[Class] = field(default_factory=list)
    macro_uses: list[tuple[int, int, tuple[str, ...]]] = field(default_factory=list)


def outline(source: CppSource, outer: tuple[str, ...] = ()) -> FileOutline:
    """Find the definitions by going from brace to brace, and reading the head before each."""
    code, result = source.code, FileOutline()
    scopes: list[tuple[tuple[str, ...], Class | None]] = [(outer, None)]
    start = head_start = at = unclosed = 0
    while brace := _BRACE.search(code, at):
        (scope, owner), opening = scopes[-1], brace.start()
        if (semicolon := code.rfind(";", at, opening)) >= 0:
            head_start, unclosed = semicolon + 1, 0
        else:
            head_start = max(start, head_start, opening - _MAX_HEAD)
        counted = max(at, head_start)
        unclosed += code.count("(", counted, opening) - code.count(")", counted, opening)
        head, at = code[head_start:opening], brace.end()
        declarations_end = opening
        if brace[0] == "}":
            del scopes[max(len(scopes) - 1, 1) :]
        elif unclosed > 0 and opening - start < _MAX_HEAD:  # A default argument, as in `= {}`.
            at = closing(code, opening, "{}")
            continue
        elif len(scopes) > _MAX_SCOPES:
            at = closing(code, opening, "{}")
        elif ("namespace" in head or "extern" in head) and (found := _NAMESPACE.search(head)):
            names = [] if found[1] is None else found[1].split("::")  # `extern "C"` has none.
            scopes.append(((*scope, *names), None))
        elif _has_class_word(head) and (found := _CLASS.search(head, _after_templates(head))):
            result.classes.append(Class(found[1], source, found[2] or "", owner is not None))
            scopes.append(((*scope, found[1] or "struct"), result.classes[-1]))
            declarations_end = head_start + found.start()
        else:
            at = closing(code, opening, "{}")
            if named := _function_name(head):
                (*qualifiers, name), parameters_at, has_initializers = named
                if has_initializers and re.search(r"[\w>]\s*\Z", head[-_MAX_MEMBER:]):
                    continue  # The brace is that of a member, as in `: x{0}`.
                offsets = head_start, head_start + parameters_at, at
                result.functions.append(Function(name, (*scope, *qualifiers), source, *offsets))
                declarations_end = head_start if owner else head_start + parameters_at
        if owner:
            owner.skeleton.append(code[start:declarations_end])
        else:
            result.macro_uses += _macro_uses(code, start, declarations_end, scope)
        start, unclosed = at, 0
    result.macro_uses += _macro_uses(code, start, len(code), outer)
    return result


def _has_class_word(head: str) -> bool:
    return "struct" in head or "class" in head or "union" in head


def closing(code: str, opening: int, brackets: str, stop: int | None = None) -> int:
    """The offset after the bracket that closes the one at `opening`."""
    depth, stop = 0, len(code) if stop is None else stop
    left, right = brackets[0], brackets[1]
    while (found := code.find(right, opening, stop)) >= 0:
        depth += code.count(left, opening, found) - 1
        opening = found + 1
        if depth <= 0:
            return opening
    return stop


def _macro_uses(
    code: str, at: int, stop: int, scope: tuple[str, ...]
) -> list[tuple[int, int, tuple[str, ...]]]:
    uses = []
    while found := _MACRO_USE.search(code, at, stop):
        at = closing(code, found.end(), "()", stop)
        uses.append((found.start(), at, scope))
    return uses


def _after_templates(head: str) -> int:
    """Where the head goes on after each `template <...>`."""
    at = 0
    while found := _TEMPLATE.search(head, at):
        depth, at = 1, len(head)
        for angle in _ANGLE.finditer(head, found.end()):
            depth += (angle[0] == "<") - (angle[0] == ">")
            if not depth:
                at = angle.end()
                break
    return at


def _function_name(head: str) -> tuple[list[str], int, bool] | None:
    """The parts of the name, the offset of the parameters, and whether initializers follow."""
    at, named = _after_templates(head), None
    while (opening := head.find("(", at)) >= 0:
        before = head[max(at, opening - _MAX_NAME) : opening]
        if before.rstrip().endswith("operator") and head.startswith("()", opening):
            before, opening = before + "()", head.find("(", opening + 1)
        at = closing(head, opening, "()") if opening >= 0 else len(head)
        found = _NAME_BACKWARDS.match(before[::-1])
        name = "".join((found[1] or found[2])[::-1].split()) if found else ""
        if found and not _ATTRIBUTES.fullmatch(name):
            qualifiers = re.findall(r"\w+", re.sub(r"<[^<>]*>", "", found[3][::-1]))
            named = [*qualifiers, name], opening
        qualified = _QUALIFIERS.match(head, at)
        rest = head[qualified.end() :][:8] if qualified else ""
        has_initializers = rest.startswith(":") and not rest.startswith("::")
        if named and (not rest or has_initializers or rest.startswith(("->", "requires"))):
            return *named, has_initializers
    return None

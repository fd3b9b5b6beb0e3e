"""A file's code without its comments, strings and directives, at unchanged offsets."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from opgen.sources.cpp import lexer
from opgen.sources.files import HEADER_SUFFIXES, suffix_of
from opgen.sources.text import SourceFile

_MAX_NESTING = 32

# Each choice begins with a plain character, which lets the search skip what lies between.
_HIDDEN = re.compile(
    rf"""{lexer.COMMENT}|"(?<=R"){lexer.RAW_STRING[1:]}|{lexer.STRING}"""
    rf"""|'(?<![0-9a-fA-F]'){lexer.CHARACTER[1:]}"""
    rf"""|\#[ \t]*+(?P<directive>\w*+)"""
    rf"""(?:[^\\\r\n/"]++|\\\r?\n|{lexer.COMMENT}|{lexer.STRING}|[\\/])*+""",
    re.DOTALL,
)
_DEFINED = re.compile(r"(?:\s|\\\r?\n)*+(\w+)(?:\(([^()]*+)\))?")
_INCLUDED = re.compile(r'\s*["<]([^">]+)')
_JINJA_USE = re.compile(r"\{%-? *(?:if|for|set|macro)\b|_\{\{ \w+ \}\}")
_JINJA = re.compile(r"\{%.{0,2000}?%\}|\{#.{0,2000}?#\}|\{\{.{0,500}?\}\}", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Macro:
    """A `#define`. Its body lies between two offsets, and `parameters` is None with no brackets."""

    name: str
    parameters: tuple[str, ...] | None
    source: Source
    start: int
    end: int


@dataclass(eq=False)
class Source:
    """One file of a program. `base` added to an offset gives a place, unique in the program.

    `code` is `text` with blanks for all that could hide or fake a bracket. What a macro expands to
    outside any function is a source too, with one place, in the source that it is `expanded_in`.
    """

    file: SourceFile
    base: int
    text: str
    code: str = ""
    macros: list[Macro] = field(default_factory=list)
    includes: list[str] = field(default_factory=list)
    expanded_in: Source | None = None

    @property
    def home(self) -> Source:
        return self.expanded_in or self

    @cached_property
    def is_header(self) -> bool:
        return suffix_of(self.file.path) in HEADER_SUFFIXES

    @cached_property
    def folder(self) -> tuple[str, ...]:
        return self.file.path.parts[:-1]


def preprocess(file: SourceFile, base: int) -> Source:
    """Blank out the file's comments, strings and directives, and note its macros and includes."""
    source = Source(file, base, _without_jinja(file.text))
    conditionals: list[re.Match[str]] = []

    def blank(found: re.Match[str]) -> str:
        text, directive = found[0], found["directive"]
        if text[0] in "\"'":
            return '"' + " " * (len(text) - 2) + '"' if len(text) > 1 else " "
        if directive == "define":
            _define(source, found)
        elif directive == "include":
            if included := _INCLUDED.match(source.text, found.end("directive"), found.end()):
                source.includes.append(included[1])
        elif directive and directive.startswith(("if", "el", "endif")):
            conditionals.append(found)
        return " " * len(text)

    source.code = _choose_branches(_HIDDEN.sub(blank, source.text), conditionals)
    return source


def _define(source: Source, directive: re.Match[str]) -> None:
    if found := _DEFINED.match(source.text, directive.end("directive"), directive.end()):
        listed = found[2]
        parameters = None if listed is None else tuple(re.findall(r"\w*\.\.\.|\w+", listed))
        source.macros.append(Macro(found[1], parameters, source, found.end(), directive.end()))


def _choose_branches(code: str, conditionals: list[re.Match[str]]) -> str:
    """Blank out the `#if` branches that would unbalance the code.

    Every branch that is whole statements stays. Of those that are not, only the longest does.
    """
    dropped: list[tuple[int, int]] = []
    groups: list[list[re.Match[str]]] = []
    for found in conditionals:
        if found["directive"].startswith("if"):
            groups.append([])
        if groups:
            groups[-1].append(found)
        if groups and found["directive"] == "endif":
            group, live = groups.pop(), list[tuple[int, int]]()
            for opening, closing in pairwise(group):
                is_dead = lexer.is_never(opening.string[opening.end("directive") : opening.end()])
                (dropped if is_dead else live).append((opening.end(), closing.start()))
            is_choice = len(live) > 1 and len(groups) < _MAX_NESTING
            if is_choice and not all(_is_whole(code[start:end]) for start, end in live):
                dropped += sorted(live, key=lambda branch: branch[0] - branch[1])[1:]
    parts, at = list[str](), 0
    for start, end in sorted(dropped):
        if start >= at:
            parts += code[at:start], " " * (end - start)
            at = end
    return "".join([*parts, code[at:]])


def _is_whole(branch: str) -> bool:
    is_balanced = all(branch.count(left) == branch.count(right) for left, right in ("{}", "()"))
    return is_balanced and (";" in branch or "}" in branch or not branch.strip())


def _without_jinja(text: str) -> str:
    """The text with each Jinja expression as part of a name, between two `$`."""

    def replaced(found: re.Match[str]) -> str:
        if found[0].startswith("{{"):
            return "$" + re.sub(r"\W", "_", found[0][1:-1]) + "$"
        return " " * len(found[0])

    is_template = ("{%" in text or "_{{" in text) and _JINJA_USE.search(text)
    return _JINJA.sub(replaced, text) if is_template else text

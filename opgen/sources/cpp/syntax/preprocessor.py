"""A file's code without its comments, strings and directives, at unchanged offsets."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from opgen.sources.cpp.syntax import lexer
from opgen.sources.cpp.syntax.conditionals import MAX_READINGS, Arms
from opgen.sources.files import HEADER_SUFFIXES, suffix_of
from opgen.sources.text import SourceFile

# Each choice begins with a plain character, which lets the search skip what lies between.
_QUOTED = f"{lexer.COMMENT}|{lexer.RAW_STRING}|{lexer.STRING}|{lexer.CHARACTER}|{lexer.SPLICE}"
_DIRECTIVE = (
    r"\#[ \t]*+(?P<directive>\w*+)"
    rf"""(?:[^\\\r\n/"']++|{lexer.SPLICE}|{lexer.COMMENT}|{lexer.STRING}|{lexer.CHARACTER}|[\\/'])*+"""
)
_HIDDEN = re.compile(f"{_QUOTED}|{_DIRECTIVE}", re.DOTALL)
_HIDDEN_IN_DIRECTIVE = re.compile(_QUOTED, re.DOTALL)
_LONE_RETURN = re.compile(r"\r(?!\n)")
_DEFINED = re.compile(rf"(?:\s|{lexer.SPLICE})*+(\w+)(?:\(([^()]*+)\))?")
_INCLUDED = re.compile(r'\s*["<]([^">]+)')
_JINJA_USE = re.compile(r"\{%-? *(?:if|for|set|macro)\b|_\{\{ \w+ \}\}")
_JINJA = re.compile(r"\{%.{0,2000}?%\}|\{#.{0,2000}?#\}|\{\{.{0,500}?\}\}", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Macro:
    """A `#define`. Its body lies between two offsets, and `parameters` is None with no brackets."""

    name: str
    parameters: tuple[str, ...] | None
    source: CppSource
    start: int
    end: int

    @cached_property
    def tokens(self) -> tuple[list[str], list[int]]:
        """The tokens of its body, and their places."""
        text = self.source.text[self.start : self.end]
        code = _HIDDEN_IN_DIRECTIVE.sub(lambda found: lexer.blanked(found[0]), text)
        return lexer.tokenize(code, text, self.source.base + self.start)


@dataclass(eq=False)
class CppSource:
    """One file of a program. `base` added to an offset gives a place, unique in the program.

    `code` is `text` with blanks for all that could hide or fake a bracket. `includes` are names, by
    their offsets. A further reading of the file's `#if`s is a source too, `made_from` the first. So
    is what a macro expands to outside any function, which has only one place.
    """

    file: SourceFile
    base: int
    text: str
    code: str
    arms: Arms
    macros: list[Macro] = field(default_factory=list)
    includes: dict[int, str] = field(default_factory=dict)
    made_from: CppSource | None = None
    is_expansion: bool = False

    @property
    def home(self) -> CppSource:
        return self.made_from or self

    @cached_property
    def is_header(self) -> bool:
        return suffix_of(self.file.path) in HEADER_SUFFIXES

    @cached_property
    def folder(self) -> tuple[str, ...]:
        return self.file.path.parts[:-1]

    def readings(self) -> Iterator[CppSource]:
        """The source itself, and then those with the other arms of its `#if`s."""
        yield self
        for number in range(1, min(self.arms.whole.readings, MAX_READINGS)):
            yield replace(self, code=self.arms.reading(number), made_from=self)

    def comments(self) -> Iterator[tuple[int, int]]:
        """The offsets of each comment, those in directives among them."""
        for found in _HIDDEN.finditer(self.text):
            for each in _HIDDEN_IN_DIRECTIVE.finditer(self.text, *found.span()):
                if each[0].startswith("/"):
                    yield each.span()


def preprocess(file: SourceFile, base: int) -> CppSource:
    """Blank out the file's comments, strings and directives, and note its macros and includes."""
    text = _without_jinja(_LONE_RETURN.sub("\n", file.text) if "\r" in file.text else file.text)
    directives: list[re.Match[str]] = []

    def blank(found: re.Match[str]) -> str:
        if found["directive"]:
            directives.append(found)
        return lexer.blanked(found[0])

    code = _HIDDEN.sub(blank, text)
    arms = Arms(code, [d for d in directives if d["directive"].startswith(("if", "el", "endif"))])
    source = CppSource(file, base, text, arms.reading(0), arms)
    for found in directives:
        name, rest = found["directive"], (found.end("directive"), found.end())
        if name not in ("define", "include") or arms.at(found.start()).is_dead:
            continue
        if name == "include" and (included := _INCLUDED.match(text, *rest)):
            source.includes[found.start()] = included[1]
        elif name == "define" and (defined := _DEFINED.match(text, *rest)):
            listed = defined[2]
            parameters = None if listed is None else tuple(re.findall(r"\w*\.\.\.|\w+", listed))
            source.macros.append(Macro(defined[1], parameters, source, defined.end(), found.end()))
    return source


def _without_jinja(text: str) -> str:
    """The text with each Jinja expression as part of a name, between two `$`."""

    def replaced(found: re.Match[str]) -> str:
        if found[0].startswith("{{"):
            return "$" + re.sub(r"\W", "_", found[0][1:-1]) + "$"
        return " " * len(found[0])

    is_template = ("{%" in text or "_{{" in text) and _JINJA_USE.search(text)
    return _JINJA.sub(replaced, text) if is_template else text

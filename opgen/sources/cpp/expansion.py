"""Makes the tokens of a definition, with the macros expanded that its file may see."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from opgen.sources.cpp.syntax.lexer import blanked, tokenize
from opgen.sources.cpp.syntax.macros import Expander, TokenRun
from opgen.sources.cpp.syntax.preprocessor import CppSource, Macro
from opgen.sources.cpp.syntax.tokens import Tokens

if TYPE_CHECKING:
    from opgen.sources.cpp.program import CppProgram

# How many tokens macros may add to one definition. To a whole file they may add a fixed number,
# and some for each character, so that no file can use up another's share.
MAX_EXPANSION = 100_000
FILE_EXPANSION, EXPANSION_PER_CHARACTER = 500_000, 10
MAX_BUILDS = 4  # How many definitions of one macro, each under an `#if`, are read.
_MAX_MACRO_DEPTH = 3  # How far to look for braces, which show that it may define a function.
_MIN_MACRO_NAME = 5  # A shorter name would match that of another file by chance.
_ATTRIBUTES = frozenset({"__attribute__", "__declspec", "__launch_bounds__", "_Pragma", "__pragma"})


class Expansion:
    """The macros of a program, and what is left of each file's budget for them."""

    def __init__(self, program: CppProgram) -> None:
        self.program = program
        self.macros: dict[str, list[Macro]] = defaultdict(list)
        self._budgets: dict[CppSource, int] = {}
        for source in program.sources:
            self._budgets[source] = FILE_EXPANSION + EXPANSION_PER_CHARACTER * len(source.text)
            for macro in source.macros:
                self.macros[macro.name].append(macro)
        self.may_define = cache(self._may_define)
        self._known = cache(self._find_known)
        self._choices = cache(self._find_choices)

    def tokens(self, source: CppSource, start: int, end: int, build: int = 0) -> Tokens:
        """The tokens between two offsets. `build` chooses among the definitions of each macro."""
        run, home, builds = TokenRun(*_plain(source, start, end)), source.home, 1
        if source.is_expansion:
            return Tokens(*run)

        def lookup(name: str, place: int) -> Macro | None:
            nonlocal builds
            choices = self._definitions(home, name, place - home.base)
            builds = max(builds, len(choices))
            return choices[build % len(choices)] if choices else None

        budget = min(MAX_EXPANSION + len(run.texts), self._budgets[home])
        expander = Expander(self.macros, lookup, budget)
        tokens = Tokens(*expander.expand(run), builds=min(builds, MAX_BUILDS))
        self._budgets[home] -= budget - expander.budget
        if expander.stop:
            self.program.stop(*expander.stop)
        if builds > MAX_BUILDS:
            self.program.stop(run.places[0], f"a macro has more than {MAX_BUILDS} definitions")
        return tokens

    def as_sources(self, source: CppSource, start: int, end: int) -> Iterator[CppSource]:
        """What a macro that is used outside any function expands to, in each build."""
        first = self.tokens(source, start, end)
        others = (self.tokens(source, start, end, build) for build in range(1, first.builds))
        for texts in (tokens.texts for tokens in (first, *others)):
            code = (blanked(text) if text.startswith(('"', "'")) else text for text in texts)
            yield CppSource(
                source.file,
                source.base + start,
                " ".join(texts),
                " ".join(code),
                source.arms,
                made_from=source.home,
                is_expansion=True,
            )

    def _may_define(self, name: str, depth: int = _MAX_MACRO_DEPTH) -> bool:
        """Whether a macro has braces, itself or through a few others."""
        macros = self.macros.get(name, [])[:MAX_BUILDS] if depth else []
        words = {word for macro in macros for word in macro.tokens[0]}
        return "{" in words or any(
            self.may_define(word, depth - 1) for word in words & self.macros.keys()
        )

    def _definitions(self, source: CppSource, name: str, offset: int) -> tuple[Macro, ...]:
        """What a name may stand for at an offset, in one build or another."""
        if name not in self.macros:
            return ()
        own, included = self._known(source, name)
        found = []
        for at in reversed(range(bisect_right(own, offset, key=lambda macro: macro.start))):
            found.append(own[at])
            arm = source.arms.at(own[at].start)
            if arm.start <= offset <= arm.end or len(found) > MAX_BUILDS:
                return self._choices(*found)  # No build that has the use lacks this one.
        return self._choices(*found, *included)

    def _find_known(self, source: CppSource, name: str) -> tuple[list[Macro], list[Macro]]:
        """The source's own definitions, and those of the one other file that likely counts."""
        every, visible = self.macros[name], self.program.visible(source)
        others = [m for m in every if m.source in visible and m.source is not source]
        if not others and name.isupper() and len(name) >= _MIN_MACRO_NAME:
            # A file that includes this one may provide it.
            others = [m for m in every if m.source.is_header and m.source is not source]
            others = self.program.nearest(others, lambda macro: macro.source, source)
        others.sort(key=lambda macro: macro.start - macro.end)
        theirs = [macro for macro in others if macro.source is others[0].source]
        return [macro for macro in every if macro.source is source], theirs

    @staticmethod
    def _find_choices(*macros: Macro) -> tuple[Macro, ...]:
        """The definitions that differ in what they do."""
        bodies = {tuple(macro.tokens[0]): macro for macro in reversed(macros)}
        acting = [macro for body, macro in bodies.items() if _does_something(body)]
        return tuple(reversed(acting)) or macros[:1]


def _does_something(body: tuple[str, ...]) -> bool:
    """Whether a macro is more than a number, a type or an attribute, of which any one will do."""
    is_call = "(" in body and body[body.index("(") - 1] not in _ATTRIBUTES
    return is_call or ";" in body or "=" in body


def unexpanded(source: CppSource, start: int, end: int) -> Tokens:
    """The tokens between two offsets, as they are written."""
    return Tokens(*_plain(source, start, end))


def _plain(source: CppSource, start: int, end: int) -> tuple[list[str], list[int]]:
    texts, places = tokenize(source.code[start:end], source.text[start:end], source.base + start)
    return texts, [source.base] * len(texts) if source.is_expansion else places

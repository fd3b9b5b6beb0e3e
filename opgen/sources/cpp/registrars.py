"""The functions and statements that register ops with torch, and the calls in them that do."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from opgen.sources.cpp.lookup import Lookup
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax.outline import closing
from opgen.sources.cpp.syntax.tokens import Fragment, is_name

ANY_LIBRARY_MACRO = re.compile(r"\w*TORCH_LIBRARY\w*")
_LEGACY = "RegisterOperators"
_LEGACY_USE = re.compile(rf"{_LEGACY}\b(?!\s*::)")
_BRACKET_OR_END = re.compile(r"[();{}]")


class RegistrarCall(NamedTuple):
    """A `def`, an `impl`, a legacy `op`, or a macro from outside that may stand for one.

    `name` is the argument with the op's name or schema, and `at` the index of the callee.
    """

    registrar: Routine
    at: int
    name: Fragment
    function: Fragment | None

    @property
    def arguments(self) -> Fragment:
        return self.name.tokens.inside(self.at + 1)

    @property
    def is_legacy(self) -> bool:
        return not self.registrar.name

    @property
    def is_macro(self) -> bool:
        return self.name.tokens.texts[self.at].isupper()

    @property
    def is_expanded(self) -> bool:
        """Whether it comes from one of the project's macros."""
        tokens = self.name.tokens
        return self.registrar.program.span(tokens.places[self.at]).text != tokens.texts[self.at]

    @property
    def declares(self) -> bool:
        return self.is_legacy or self.name.tokens.texts[self.at] == "def"


def registrars(lookup: Lookup) -> Iterator[Routine]:
    """Each library's block, each function that has a library, and each `RegisterOperators`."""
    program = lookup.program
    for functions in program.functions.values():
        for function in functions:
            has_library = function.source.code.find("Library", function.opening, function.end) >= 0
            if has_library or ANY_LIBRARY_MACRO.fullmatch(function.name):
                yield lookup.routine(function)
                yield from lookup.routine(function).other_builds
    for source in program.sources:
        for reading in source.readings() if _LEGACY in source.text else ():
            end = 0
            while found := _LEGACY_USE.search(reading.code, end):
                end = _statement_end(reading.code, found.end())
                yield Routine.of_statement(program, reading, found.start(), end)


def _statement_end(code: str, at: int) -> int:
    while (found := _BRACKET_OR_END.search(code, at)) and found[0] == "(":
        at = closing(code, found.start(), "()")
    return found.start() if found else len(code)


def calls(registrar: Routine) -> Iterator[RegistrarCall]:
    tokens = registrar.body.tokens
    texts = tokens.texts
    for opening in sorted(tokens.ends):
        callee, is_method = texts[opening - 1], texts[opening - 2] in (".", "->")
        if texts[opening] != "(":
            continue
        if registrar.name:
            # A macro whose header was not read is taken to register the function that it is given.
            is_macro = callee.isupper() and texts[opening + 2] == "," and "CHECK" not in callee
            is_wanted = is_macro or (is_method and callee in ("impl", "def"))
        else:  # The constructor takes an op too.
            is_wanted = (is_method and callee == "op") or opening <= 2
        if is_wanted and (arguments := tokens.inside(opening).split()):
            yield RegistrarCall(registrar, opening - 1, *_name_and_function(arguments))


def _name_and_function(arguments: list[Fragment]) -> tuple[Fragment, Fragment | None]:
    name, *others = arguments
    options = next((each for each in arguments if "options" in each.texts[:8]), None)
    others = [o for o in others if o.first != "{" and "Tag" not in o.words and o is not options]
    function = others[-1] if others else None
    # The legacy API may take either as one of its options.
    for method, given in _options(options) if options else ():
        if method == "schema":
            name = given
        elif method in ("kernel", "catchAllKernel"):
            function = function or given
    return name, function


def _options(chain: Fragment) -> Iterator[tuple[str, Fragment]]:
    """Each method of a chain, with its last template argument or else its last argument."""
    tokens = chain.tokens
    for opening in (at for at in chain.outermost() if tokens.texts[at] == "("):
        at = tokens.name_before(opening)
        given = Fragment(tokens, at + 2, opening - 1).split() or tokens.inside(opening).split()
        if given and is_name(tokens.texts[at]):
            yield tokens.texts[at], given[-1]


def constant_named(name: str, registrar: Routine, *, may_be_global: bool = True) -> list[str]:
    """The tokens that a variable of the registrar, or a constant of its files, is given."""
    if values := registrar.assigned(name):
        return values[0].texts if len(values) == 1 else []
    source = registrar.function.source
    return registrar.program.string_constant(name, source) if may_be_global else []

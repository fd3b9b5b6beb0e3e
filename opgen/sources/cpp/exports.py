"""The functions that each pybind11 module gives to Python."""

from __future__ import annotations

import re
from typing import NamedTuple

from opgen.sources.cpp.bindings import KernelBinding
from opgen.sources.cpp.libraries import BEFORE_A_STATEMENT, arguments_of, receivers
from opgen.sources.cpp.lookup import Lookup
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.tokens import Fragment, Tokens

_MODULE_MACRO = re.compile(r"(?:PYBIND11|NB)_(?:EMBEDDED_)?MODULE")
_TAKES_MODULE = re.compile(r"::\s*module_?\b\s*&?\s*(\w+)\s*[,)]")
_NAME = re.compile(r'"(\w+)"')
_BINDERS = frozenset({"py", "pybind11", "nb", "nanobind"})
_MAX_HELPER_DEPTH = 8


class BoundModule(NamedTuple):
    """A module, or a class in one, whose methods' names then have a `prefix`.

    A module that only the build names goes by its file's stem, and `library` is that file's path.
    """

    name: str
    library: str = ""
    prefix: str = ""


class Export(NamedTuple):
    """One `def`. `keywords` are its `py::arg`s, each with the default that it is given."""

    module: BoundModule
    binding: KernelBinding
    name: Fragment
    at: int
    keywords: list[tuple[str, Fragment | None]]


def exports(lookup: Lookup) -> tuple[list[Export], list[int]]:
    """Each `def`, and the places at which a module may be given functions that cannot be seen."""
    walk, program = _ModuleWalk(lookup), lookup.program
    for name in filter(_MODULE_MACRO.fullmatch, list(program.functions)):
        for routine in map(lookup.routine, program.functions[name]):
            if len(given := routine.parameter_list.split()) >= 2:
                walk.follow(routine, {given[1].last: _module_of(routine, given[0])})
    # The module that a helper is given may be made in a file that was not read.
    for function in [each for functions in program.functions.values() for each in functions]:
        code = function.source.code
        has_defs = code.find(".def", function.opening, function.end) >= 0
        found = has_defs and _TAKES_MODULE.search(code, function.opening, function.end)
        if found and (routine := lookup.routine(function)) not in walk.reached:
            walk.follow(routine, {found[1]: _module_of(routine, None)})
    return list(walk.found.values()), sorted(walk.gaps)


def _module_of(routine: Routine, name: Fragment | None) -> BoundModule:
    spelled, file = "".join(name.texts if name else ()), routine.function.source.file
    is_macro = spelled.isupper() and len(spelled.strip("_")) > 1
    if spelled.isidentifier() and not is_macro and not file.extension:
        return BoundModule(spelled)
    return (
        BoundModule(file.extension)
        if file.extension
        else BoundModule(file.path.stem, str(file.path))
    )


class _ModuleWalk:
    """Follows a module's variable through its block, its submodules and its helpers."""

    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup
        self.found: dict[tuple[BoundModule, str, int, str], Export] = {}
        self.reached: set[Routine] = set()
        self.gaps: set[int] = set()
        self._followed: set[tuple[Routine, tuple[tuple[str, BoundModule], ...]]] = set()

    def follow(self, routine: Routine, modules: dict[str, BoundModule], depth: int = 0) -> None:
        key = routine, tuple(modules.items())
        if depth > _MAX_HELPER_DEPTH:
            reason = f"a module passes through more than {_MAX_HELPER_DEPTH} helpers"
            routine.program.stop(routine.place, reason)
        elif key not in self._followed:
            self._followed.add(key)
            self.reached.add(routine)
            for build in (routine, *routine.other_builds):
                self._follow_body(build, dict(modules), depth)

    def _follow_body(self, routine: Routine, modules: dict[str, BoundModule], depth: int) -> None:
        tokens = routine.body.tokens
        chains = receivers(tokens)
        for opening in sorted(at for at in tokens.ends if tokens.texts[at] == "("):
            at, arguments = tokens.name_before(opening), tokens.inside(opening).split()
            callee, owner = tokens.texts[at], modules.get(chains.get(at, ""))
            given = [modules.get(each.first) if len(each) == 1 else None for each in arguments]
            names = [found[1] for each in arguments[:2] if (found := _string_in(each))]
            if owner and callee in ("def", "def_static") and len(arguments) > 1:
                if spelled := _string_in(arguments[0]):
                    self._add(routine, owner, spelled[1], at)
                elif not owner.prefix:
                    self.gaps.add(tokens.places[at])
            elif owner and callee == "def_submodule" and names:
                inner = owner._replace(name=f"{owner.name}.{names[0]}")
                modules[_assigned_to(tokens, at - 2)] = inner
            elif names and given[0] and _is_class(tokens, at):
                class_ = given[0]._replace(prefix=f"{names[0]}.")
                modules[callee] = modules[_assigned_to(tokens, at)] = class_
            elif any(given) and at not in chains:
                name = Fragment(tokens, tokens.name_start(at), at + 1)
                self._follow_call(routine, name, given, depth)

    def _follow_call(
        self, caller: Routine, callee: Fragment, given: list[BoundModule | None], depth: int
    ) -> None:
        name = expression(callee)
        if not isinstance(name, nodes.Name) or not _BINDERS.isdisjoint(name.scope):
            return
        helpers = self.lookup.functions(name.name, name.scope, caller.function, len(given))
        for helper in helpers:
            pairs = zip(helper.parameters, given, strict=False)
            self.follow(helper, {p.name: module for p, module in pairs if module}, depth + 1)
        # A name that follows a type is that of a variable, as in `py::enum_<E> kinds(m, "E")`.
        is_call = callee.tokens.texts[callee.start - 1] in BEFORE_A_STATEMENT
        if is_call and not (helpers or caller.local(name.name) or name.name in ("if", "enum_")):
            self.gaps.add(name.place)

    def _add(self, routine: Routine, module: BoundModule, name: str, at: int) -> None:
        spelled, function, *extras = arguments_of(routine.body.tokens, at)
        binding = KernelBinding(module.name, module.prefix + name, "", function, routine)
        keywords = [found for extra in extras if (found := _keyword(extra))]
        key = module, name, spelled.place, "".join(function.texts)
        self.found.setdefault(key, Export(module, binding, spelled, at, keywords))


def _string_in(argument: Fragment) -> re.Match[str] | None:
    """The name that an argument spells, perhaps in several strings."""
    is_string = argument and all(text.startswith('"') for text in argument.texts)
    return _NAME.fullmatch("".join(argument.texts).replace('""', "")) if is_string else None


def _is_class(tokens: Tokens, at: int) -> bool:
    """Whether the call is `class_<T>(...)` or `class_<T> name(...)`."""
    return "class_" in (tokens.texts[at], tokens.texts[tokens.name_before(at)])


def _assigned_to(tokens: Tokens, value: int) -> str:
    """The variable that the expression at an index is given to, or else a text that is no name."""
    start = tokens.name_start(value)
    return tokens.texts[start - 2] if tokens.texts[start - 1] == "=" else "="


def _keyword(extra: Fragment) -> tuple[str, Fragment | None] | None:
    """The name and the default of `py::arg("x") = 1` or `"x"_a`."""
    head, equals = extra.texts[:6], extra.find("=")
    names = [found[1] for text in head if (found := _NAME.fullmatch(text))]
    if not names or {"arg", "arg_v", "_a"}.isdisjoint(head):
        return None
    return names[0], None if equals is None else extra.after(equals)

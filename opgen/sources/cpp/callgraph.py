"""Which of the project's functions a function calls, launches or hands on."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from opgen.sources.cpp import outside
from opgen.sources.cpp.lookup import Lookup
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.preprocessor import CppSource
from opgen.sources.cpp.syntax.tokens import Fragment, is_name

_AUTOGRAD = ("forward", "backward")
_AFTER_A_TYPE = frozenset({"::", "*", "&", "&&"})  # Where no object of it is made.


class Edge(NamedTuple):
    """A use of a function's name, at the index `at`. `arguments` is None if it is not called."""

    at: int
    target: Routine
    arguments: Sequence[Fragment] | None


class CallGraph:
    """The edges of each function, found from its tokens alone when they are first asked for."""

    def __init__(self, lookup: Lookup) -> None:
        self.lookup, self.program = lookup, lookup.program
        self.edges = cache(self._edges)
        self._is_known = cache(self._may_be_known)

    def reached(self, roots: Sequence[Routine]) -> set[Routine]:
        """All that the roots lead to. A kernel is reached, but not entered."""
        seen, waiting = set(roots), list(roots)
        while waiting:
            routine = waiting.pop()
            for build in () if routine.is_kernel else (routine, *routine.other_builds):
                new = {edge.target for edge in self.edges(build)} - seen
                seen |= new
                waiting += new
        return seen

    def _may_be_known(self, text: str) -> bool:
        program = self.program
        is_other = text == "apply" or text in program.stubs or text in program.classes
        return is_other or (is_name(text) and bool(program.functions_named(text)))

    def _edges(self, routine: Routine) -> list[Edge]:
        body = routine.body
        names = set(filter(self._is_known, set(body.texts)))
        uses = (at for at, text in enumerate(body.texts, body.start) if text in names)
        return [edge for at in uses for edge in self._of_use(routine, at)]

    def _of_use(self, routine: Routine, at: int) -> Iterator[Edge]:
        tokens, caller, lookup = routine.body.tokens, routine.function, self.lookup
        name, after = tokens.texts[at], _after(routine.body, at)
        if tokens.texts[after] in _AFTER_A_TYPE:
            return
        arguments = tokens.inside(after).split() if tokens.texts[after] == "(" else None
        is_open = arguments is None or any(each.last == "..." for each in arguments)
        arity = None if is_open else len(arguments or ())
        if tokens.texts[at - 1] in (".", "->"):
            targets = self._methods(routine, at, arity) if arguments is not None else []
        elif (scope := self._scope(routine, at)) or not routine.local(name):
            targets = lookup.functions(name, scope, caller, arity)
            if arguments is None and tokens.texts[after] != "<<<":
                targets = [each for each in targets if self._is_declared(each, caller.source)]
            if not targets and name == "apply" and scope:  # An autograd function.
                methods = (lookup.methods(scope[-1], way, caller, None) for way in _AUTOGRAD)
                yield from (Edge(at, method, None) for found in methods for method in found)
            if not (scope and scope[0] in outside.NAMESPACES):
                yield from (Edge(at, each, None) for each in self._indirect(routine, at, after))
        else:
            targets = []
        yield from (Edge(at, target, arguments) for target in targets)

    def _is_declared(self, target: Routine, user: CppSource) -> bool:
        """Whether a name that is not called can mean a function, and not a namesake."""
        visible = self.program.visible(user)
        prototype = re.compile(rf"{re.escape(target.name)}(?<=[\s*&]{re.escape(target.name)})\s*\(")
        is_seen = target.function.source.home in visible
        return is_seen or any(prototype.search(source.code) for source in visible)

    def _indirect(self, routine: Routine, at: int, after: int) -> Iterator[Routine]:
        """What a dispatch stub stands for, and what runs where a class is made or is a functor."""
        tokens, caller, lookup = routine.body.tokens, routine.function, self.lookup
        texts, name = tokens.texts, tokens.texts[at]
        yield from map(lookup.routine, self.program.stubs.get(name, ()))
        if name not in self.program.classes or not lookup.class_named(name, caller):
            return
        if texts[after] not in (">", ",") or texts[tokens.name_start(at) - 2] in outside.MAKERS:
            yield from lookup.methods(name, name, caller, None)
        # A class with just one method is a functor, whatever that is called.
        methods = self.program.methods_of(name) - {name}
        only = methods.pop() if len(methods) == 1 and texts[after] in (">", ",") else "operator()"
        yield from lookup.methods(name, only, caller, None)

    def _methods(self, routine: Routine, at: int, arity: int | None) -> list[Routine]:
        """The methods of the object's class, or else those of the one class that has the name."""
        texts, caller = routine.body.tokens.texts, routine.function
        if texts[at] in outside.QUERIES:
            return []
        type_ = routine.type_of(nodes.Name(texts[at - 2], (), None, 0))
        type_ = self.lookup.unaliased(type_, routine)
        if type_ in outside.SCHEMA_TYPES:
            return []
        owner = type_ if self.lookup.class_named(type_, caller) else ""
        found = self.lookup.methods(owner, texts[at], caller, arity)
        return found if owner or len({each.function.scope for each in found}) == 1 else []

    def _scope(self, routine: Routine, at: int) -> tuple[str, ...]:
        """The qualifiers before a name, without their template arguments."""
        texts, parts = routine.body.tokens.texts, list[str]()
        at -= texts[at - 1] == "template"
        while texts[at - 1] == "::":
            at = routine.body.tokens.name_before(at - 1)
            if not is_name(texts[at]) or texts[at] in ("return", "else"):
                break
            parts.insert(0, texts[at])
        return (*parts[:-1], self.lookup.unaliased(parts[-1], routine)) if parts else ()


def _after(body: Fragment, name: int) -> int:
    """The index after a name and its template arguments."""
    end = body.tokens.texts[name + 1] == "<" and body.tokens.template_end(name + 1, body.stop)
    return (end or name) + 1

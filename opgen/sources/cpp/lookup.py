"""Finds what a name in a body may mean, without types: by scope, visibility and arity."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from opgen.sources.cpp import outside
from opgen.sources.cpp.program import Program
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import parse_type
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.outline import Class, Function
from opgen.sources.cpp.syntax.tokens import Fragment

# A function that picks one of many instances of a kernel is followed to the first few.
_MAX_REFERENTS = 4
_MAX_OVERLOADS = 16
_MAX_HOPS = 8
# How many arguments may stand between a kernel and its own, the usual launch configuration first.
_LAUNCH_GAPS = (4, 0, 2, 3, 1, 5)


class Lookup:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.routine = cache(lambda function: Routine(program, function))
        self.functions = cache(self._functions)
        self.methods = cache(self._methods)
        self.class_named = cache(self._class_named)
        self.fields = cache(self._fields)
        self.lineage = cache(self._lineage)
        self._lambda = cache(Routine.inner)
        self._returned = cache(self._find_returned)

    def _functions(
        self, name: str, scope: tuple[str, ...], caller: Function, arity: int | None
    ) -> list[Routine]:
        """The definitions that `scope::name(...)` may call. With no arity, any overload counts."""
        program, visible = self.program, self.program.visible(caller.source)
        named = [f for f in program.functions_named(name) if self._is_in(f, scope, caller)]
        seen = [function for function in named if function.source.home in visible]
        if found := self._overloads(seen, caller, arity):
            return found
        linked = [f for f in named if f.source.home not in visible and program.links(f, caller)]
        linked = program.nearest(linked, lambda function: function.source, caller.source)
        if found := self._overloads(linked, caller, arity):
            return found
        # The defaults may stand in a prototype alone.
        lone = [self.routine(f) for f in linked if len(named) == 1 and f.name == name]
        return [routine for routine in lone if len(routine.parameters) > (arity or 0)]

    def _overloads(
        self, named: list[Function], caller: Function, arity: int | None
    ) -> list[Routine]:
        fitting = [f for f in named[: _MAX_OVERLOADS * 8] if self._takes(f, arity)]
        fitting = [f for f in fitting if _encloses(f, caller)] or fitting
        return list(map(self.routine, fitting[:_MAX_OVERLOADS]))

    def _takes(self, function: Function, arity: int | None) -> bool:
        return arity is None or self.routine(function).takes(arity)

    def _is_in(self, function: Function, scope: tuple[str, ...], caller: Function) -> bool:
        if owner := self.owner(function):
            named = scope[-1] if scope else self.owner(caller)
            return owner in self.lineage(named, caller) and function.name != owner
        own = tuple(filter(None, function.scope))
        if not scope or own[-len(scope) :] == scope:
            return True
        # The namespace may be reached through an alias, or be named by a macro.
        is_alike = bool(own) and (own[-1] == scope[-1] or own[-1] in self.program.macros)
        return is_alike and scope[0] not in outside.NAMESPACES

    def owner(self, function: Function) -> str:
        """The class that a function is a member of, if any."""
        return (
            function.scope[-1]
            if function.scope and function.scope[-1] in self.program.classes
            else ""
        )

    def is_method(self, name: str, caller: Function) -> bool:
        """Whether the caller's own class has a method of this name."""
        owners = self.lineage(self.owner(caller), caller)
        return name not in owners and any(
            self.owner(f) in owners for f in self.program.functions[name]
        )

    def _methods(self, owner: str, name: str, caller: Function, arity: int | None) -> list[Routine]:
        """With no `owner`, those of every class that the caller can see."""
        visible, owners = self.program.visible(caller.source), self.lineage(owner, caller)
        named = [
            function
            for function in self.program.functions.get(name, ())
            if (self.owner(function) in owners if owner else self.owner(function))
        ]
        seen = [function for function in named if function.source.home in visible]
        if owner and not seen:
            seen = self.program.nearest(named, lambda function: function.source, caller.source)
        fitting = (f for f in seen[: _MAX_OVERLOADS * 8] if self._takes(f, arity))
        return list(map(self.routine, fitting))[: _MAX_OVERLOADS * 2]

    def _class_named(self, name: str, caller: Function) -> Class | None:
        named, visible = self.program.classes.get(name, []), self.program.visible(caller.source)
        seen = [class_ for class_ in named if class_.source.home in visible]
        seen = seen or [c for c in named if self.program.may_meet(c.source, caller.source)]
        seen = self.program.nearest(seen, lambda class_: class_.source, caller.source)
        return max(seen[:_MAX_OVERLOADS], key=lambda class_: len(class_.fields), default=None)

    def _lineage(self, name: str, caller: Function) -> list[str]:
        """A class and its bases."""
        names = [name] if name else []
        for each in names:
            if len(names) < _MAX_OVERLOADS and (class_ := self.class_named(each, caller)):
                bases = re.findall(r"\w+", re.sub(r"<.*>", "", class_.bases, flags=re.DOTALL))
                names += [b for b in bases if b in self.program.classes and b not in names]
        return names

    def _fields(self, name: str, caller: Function) -> list[str]:
        classes = (self.class_named(each, caller) for each in reversed(self.lineage(name, caller)))
        return [field for class_ in classes if class_ for field in class_.fields]

    def unaliased(self, name: str, caller: Routine) -> str:
        """What a `using` in the caller's body makes of a type's name."""
        aliased = {parse_type(value).name for value in caller.assigned(name)}
        return aliased.pop() if len(aliased) == 1 else name

    def referents(
        self, node: nodes.Expression, caller: Routine, hops: int = _MAX_HOPS
    ) -> list[Routine]:
        """The functions and lambdas that an expression may have as its value."""
        if not hops:
            return []
        further: Sequence[nodes.Expression] = ()
        match node := expression(node):
            case nodes.Lambda():
                return [self._lambda(caller, node, "a lambda")]
            case nodes.Name(name, scope) if not scope and (local := caller.local(name)):
                further = caller.reaching(node) or ([local.value] if local.value else [])
            case nodes.Name(name, scope):
                return self.functions(name, scope, caller.function, None)
            case nodes.Unary("&" | "*" | "+", operand) | nodes.Cast(_, operand):
                further = [operand]
            case nodes.Index(table):
                further = [table]
            case nodes.Braces(items) | nodes.Series(items):
                further = items
            case nodes.Conditional(_, chosen, otherwise):
                further = [chosen, otherwise]
            case nodes.Call(nodes.Name(name), arguments) if name in outside.FUNCTION_WRAPPERS:
                further = arguments[-1:]
            case nodes.Call(nodes.Name(name, scope), arguments):
                choosers = self.functions(name, scope, caller.function, len(arguments))
                return _first(self._returned(chooser, hops - 1) for chooser in choosers)
        return _first(self.referents(each, caller, hops - 1) for each in further[:_MAX_REFERENTS])

    def launched(
        self, arguments: Sequence[Fragment], callables: Callable[[Fragment], Sequence[Routine]]
    ) -> list[tuple[Routine, int]]:
        """The kernels that a launcher is given, each with the position of its first argument."""
        found = []
        for at, argument in enumerate(arguments[:2]):
            for kernel in callables(argument) if argument.first != "[" else ():
                starts = (at + 1 + gap for gap in _LAUNCH_GAPS if at + 1 + gap < len(arguments))
                fitting = [start for start in starts if kernel.takes(len(arguments) - start)]
                found += [(kernel, start) for start in fitting[:1]]
        return found

    def _find_returned(self, chooser: Routine, hops: int) -> list[Routine]:
        tokens = chooser.body.tokens
        returns = tokens.occurrences.get("return", [])[:_MAX_OVERLOADS]
        values = (Fragment(tokens, at + 1, chooser.statement_end(at)) for at in returns)
        return _first(self.referents(value, chooser, hops) for value in values)


def _first(groups: Iterable[list[Routine]]) -> list[Routine]:
    found: dict[Routine, None] = {}
    for group in groups:
        found |= dict.fromkeys(group)
        if len(found) >= _MAX_REFERENTS:
            break
    return list(found)


def _encloses(function: Function, caller: Function) -> bool:
    """Whether the caller is inside the function's namespace."""
    own, theirs = (tuple(filter(None, each.scope)) for each in (function, caller))
    return theirs[: len(own)] == own

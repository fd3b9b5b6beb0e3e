"""Finds what a name in a body may mean, without types: by scope, visibility and arity."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from opgen.sources.cpp import outside
from opgen.sources.cpp.program import CppProgram
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import parse_type
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.outline import Class, Function
from opgen.sources.cpp.syntax.preprocessor import CppSource
from opgen.sources.cpp.syntax.tokens import Fragment

# A function that picks one of many instances of a kernel is followed to the first few.
_MAX_REFERENTS = 4
_MAX_OVERLOADS = 16
_MAX_METHODS = 32
_MAX_NAMESAKES = 128  # That are parsed to see whether they take a call's arguments.
_MAX_HOPS = 8
# How many arguments may stand between a kernel and its own, the usual launch configuration first.
_LAUNCH_GAPS = (4, 0, 2, 3, 1, 5)


class Lookup:
    """Resolves the names of functions, methods and classes in one program, with caching."""

    def __init__(self, program: CppProgram) -> None:
        self.program = program
        self.routine = cache(lambda function: Routine(program, function))
        self.functions = cache(self._functions)
        self.methods = cache(self._methods)
        self.classes_named = cache(self._classes_named)
        self.class_named = cache(self._class_named)
        self.position_of = cache(self._position_of)
        self.fields = cache(self._fields)
        self.lineage = cache(self._lineage)
        self._lambda = cache(Routine.inner)
        self._returned = cache(self._find_returned)

    def _functions(
        self, name: str, scope: tuple[str, ...], caller: Function, arity: int | None
    ) -> list[Routine]:
        """The definitions that `scope::name(...)` may call. With no arity, any overload counts.

        A function that is registered under the name of another stands in for it on some device.
        """
        found = self._defined(name, scope, caller, arity)
        stubs = self.program.stubs.get(name, ()) if found else ()
        return found + [self.routine(each) for each in stubs if self._takes(each, arity)]

    def _defined(
        self, name: str, scope: tuple[str, ...], caller: Function, arity: int | None
    ) -> list[Routine]:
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
        fitting = [f for f in named[:_MAX_NAMESAKES] if self._takes(f, arity)]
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
        if not own or scope[0] in outside.NAMESPACES:
            return False
        is_alike = own[-1] == scope[-1] or own[-1] in self.program.macros
        return is_alike or (scope[-1], own[-1]) in self.program.namespace_aliases

    def owner(self, function: Function) -> str:
        """The class that a function is a member of, if any."""
        scope = function.scope
        return scope[-1] if scope and scope[-1] in self.program.classes else ""

    def is_method(self, name: str, caller: Function) -> bool:
        """Whether the caller's own class has a method of this name."""
        owners = self.lineage(self.owner(caller), caller)
        return name not in owners and any(
            self.owner(f) in owners for f in self.program.functions[name]
        )

    def _methods(self, owner: str, name: str, caller: Function, arity: int | None) -> list[Routine]:
        """The methods of a class. With no `owner`, those of every class that the caller sees."""
        visible, owners = self.program.visible(caller.source), self.lineage(owner, caller)
        named = [
            function
            for function in self.program.functions.get(name, ())
            if (self.owner(function) in owners if owner else self.owner(function))
        ]
        seen = [function for function in named if function.source.home in visible]
        if owner and not seen:
            seen = [function for function in named if self._shares_class(function, caller)]
            seen = self.program.nearest(seen, lambda function: function.source, caller.source)
        fitting = (f for f in seen[:_MAX_NAMESAKES] if self._takes(f, arity))
        return list(map(self.routine, fitting))[:_MAX_METHODS]

    def _shares_class(self, method: Function, caller: Function) -> bool:
        """Whether a method is of the class that the caller knows, and not of a namesake."""
        classes = self.classes_named(self.owner(method), caller)
        return any(each.source.home in self.program.visible(method.source) for each in classes)

    def _classes_named(self, name: str, caller: Function) -> list[Class]:
        named, visible = self.program.classes.get(name, []), self.program.visible(caller.source)
        seen = [class_ for class_ in named if class_.source.home in visible]
        # Unrelated classes each have a `Params` or an `Arguments` of their own.
        seen = seen or [
            class_
            for class_ in named
            if not class_.is_nested and self.program.may_meet(class_.source, caller.source)
        ]
        return self.program.nearest(seen, lambda class_: class_.source, caller.source)

    def _class_named(self, name: str, caller: Function) -> Class | None:
        named = self.classes_named(name, caller)[:_MAX_OVERLOADS]
        return max(named, key=lambda class_: len(class_.fields), default=None)

    def layouts(self, name: str, count: int, caller: Function) -> set[tuple[str, ...]]:
        """The fields of each class of this name that a list of `count` items may initialize."""
        named = self.classes_named(name, caller)[:_MAX_OVERLOADS]
        if len(named) == 1:
            return {tuple(self.fields(name, caller))}
        return _tightest((class_.fields for class_ in named), count)

    def _position_of(self, field: str, count: int, source: CppSource) -> int | None:
        """Which of `count` items in braces is this field, if all classes in sight agree."""
        seen = (c for each in self.program.visible(source) for c in self.program.classes_in[each])
        layouts = _tightest((c.fields for c in seen if field in c.fields), count)
        positions = {layout.index(field) for layout in layouts}
        return positions.pop() if len(positions) == 1 else None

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
            case nodes.Name(name, _, Fragment() as functor) if name in outside.FUNCTOR_KERNELS:
                return self.call_operators(functor, caller)
            case nodes.Name(name, scope, template):
                found = self.functions(name, scope, caller.function, None)
                return self._unwrapped(found, template.split() if template else [], caller, hops)
            case nodes.Unary("&" | "*" | "+", operand) | nodes.Cast(_, operand):
                further = [operand]
            case nodes.Index(table):
                further = [table]
            case nodes.Braces(items) | nodes.Series(items):
                further = items
            case nodes.Ternary(_, chosen, otherwise):
                further = [chosen, otherwise]
            case nodes.CallExpr(nodes.Name(name), arguments) if name in outside.FUNCTION_WRAPPERS:
                further = arguments[-1:]
            case nodes.CallExpr(nodes.Lambda() as chooser):
                return self._returned(self._lambda(caller, chooser, "a lambda"), hops - 1)
            case nodes.CallExpr(nodes.Name(name, scope), arguments):
                choosers = self.functions(name, scope, caller.function, len(arguments))
                found = _first(self._returned(chooser, hops - 1) for chooser in choosers)
                addresses = [each for each in arguments if each.first == "&"]
                return self._unwrapped(found, addresses, caller, hops)
        return _first(self.referents(each, caller, hops - 1) for each in further[:_MAX_REFERENTS])

    def _unwrapped(
        self, found: list[Routine], given: list[Fragment], caller: Routine, hops: int
    ) -> list[Routine]:
        """The `f` of `adapt<f>` or `adapt(&f)`, if the adapter is variadic or unknown."""
        if len(given) != 1 or not all(each.is_variadic for each in found):
            return found
        return self.referents(given[0], caller, hops - 1) or found

    def call_operators(self, type_: Fragment, caller: Routine) -> list[Routine]:
        """`operator()` of each class that a type names, as both arms of a `conditional_t` do."""
        names = [name for each in (type_, *caller.assigned(type_.first)) for name in each.texts]
        classes = (name for name in dict.fromkeys(names) if name in self.program.classes)
        return _first(self.methods(name, "operator()", caller.function, 2) for name in classes)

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
        inside = range(chooser.body.start, chooser.body.stop)
        returns = [at for at in tokens.occurrences.get("return", ()) if at in inside]
        del returns[_MAX_OVERLOADS:]
        values = (Fragment(tokens, at + 1, tokens.statement_end(at)) for at in returns)
        return _first(self.referents(value, chooser, hops) for value in values)


def _first(groups: Iterable[list[Routine]]) -> list[Routine]:
    found: dict[Routine, None] = {}
    for group in groups:
        found |= dict.fromkeys(group)
        if len(found) >= _MAX_REFERENTS:
            break
    return list(found)


def _tightest(layouts: Iterable[list[str]], count: int) -> set[tuple[str, ...]]:
    """The layouts with `count` fields, or else with more, the last being left to defaults."""
    roomy = {tuple(fields) for fields in layouts if len(fields) >= count}
    return {fields for fields in roomy if len(fields) == count} or roomy


def _encloses(function: Function, caller: Function) -> bool:
    """Whether the caller is inside the function's namespace."""
    own, theirs = (tuple(filter(None, each.scope)) for each in (function, caller))
    return theirs[: len(own)] == own

"""The functions that a call may reach."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from opgen.sources.python.autograd_functions import is_autograd_function, takes_context
from opgen.sources.python.classes import ClassDefinition, FunctionDefinition, definitions_at
from opgen.sources.python.modules import Defined, LexicalScope, Meaning, SourceModule
from opgen.sources.python.syntax import callee_name, dotted, last_name
from opgen.sources.python.tracing import effects
from opgen.sources.python.tracing.arguments import CallArguments
from opgen.sources.python.tracing.facts import UNKNOWN, Fact

_MAX_HOPS = 3
# With this many keywords, a call says which family of methods it is for.
_TELLING_KEYWORDS = 2
_METHOD = re.compile(r"def (\w+)\((?=\s*self\b)")
_END_OF_HEADER = re.compile(r":[ \t]*(?:#|\r|\n|$)")
_BUILTIN_METHODS = frozenset(name for kind in (dict, list, set, str) for name in dir(kind))


class BoundCallee(NamedTuple):
    """A function of the files, and what it is given before the call's own arguments."""

    function: FunctionDefinition
    leading: tuple[Fact, ...] = ()


# A string is the dotted name of something that is not in the files.
Reached = BoundCallee | ClassDefinition | str


def callees_of(
    scope: LexicalScope, node: ast.AST | None, hops: int = _MAX_HOPS
) -> Iterator[Reached]:
    """What an expression may call. `kernel[grid]` and `autotune(...)(kernel)` are the kernel."""
    match node:
        case ast.FunctionDef():
            yield BoundCallee(FunctionDefinition(scope, node))
        case ast.ClassDef():
            yield ClassDefinition(scope, node)
        case ast.Subscript(kernel):
            yield from callees_of(scope, kernel, hops)
        case ast.IfExp(_, body, orelse):
            yield from callees_of(scope, body, hops)
            yield from callees_of(scope, orelse, hops)
        case ast.Call(_, [function, *_]) if effects.is_wrapper(callee_name(node)):
            yield from callees_of(scope, function, hops)
        case ast.Call(maker):
            for definition in _classes(scope, maker):
                yield from instance_call(definition)
        case _ if dotted(node).startswith("tl."):  # Projects import it through their own modules.
            yield dotted(node)
        case ast.Attribute(owner, name) if methods := list(_methods(scope, owner, name)):
            yield from methods
        case _ if dotted(node):
            for meaning in scope.meanings(node):
                if isinstance(meaning, str):
                    yield meaning
                elif hops:
                    yield from callees_of(meaning.scope, meaning.node, hops - 1)


def members_of(reference: Defined, name: str) -> Iterator[Reached]:
    """What `value.name` may call, if the value is that class or global name."""
    scope, node = reference
    if isinstance(node, ast.ClassDef):
        yield from method_of(ClassDefinition(scope, node), name, on_instance=False)
    elif isinstance(node, ast.expr):
        yield from callees_of(scope, ast.Attribute(node, name))


def method_of(
    definition: ClassDefinition,
    name: str,
    *,
    on_instance: bool,
    after: ClassDefinition | None = None,
) -> Iterator[BoundCallee]:
    """The method, bound as Python binds it. `Function.apply(x)` calls `forward(ctx, x)`."""
    is_applied = name == "apply" and is_autograd_function(definition)
    if method := definition.method("forward" if is_applied else name, after):
        leading = receiver_of(method, definition, on_instance=on_instance)
        if is_applied and takes_context(definition):
            leading += (UNKNOWN,)
        yield BoundCallee(method, leading)


def receiver_of(
    method: FunctionDefinition, definition: ClassDefinition, *, on_instance: bool = False
) -> tuple[Fact, ...]:
    if method.has_decorator("classmethod"):
        return (Fact(references=(Defined(*definition),)),)
    if on_instance and method.owner and not method.has_decorator("staticmethod"):
        return (Fact(instance_of=definition),)
    return ()


def instance_call(definition: ClassDefinition) -> Iterator[BoundCallee]:
    """What calling an object runs, which for a module of torch is `forward`."""
    name = "__call__" if definition.method("__call__") else "forward"
    return method_of(definition, name, on_instance=True)


def _classes(scope: LexicalScope, node: ast.expr) -> list[ClassDefinition]:
    return _among(scope.meanings(node)) if dotted(node) else []


def _among(meanings: Sequence[Meaning]) -> list[ClassDefinition]:
    defined = (meaning for meaning in meanings if isinstance(meaning, Defined))
    return [ClassDefinition(at, node) for at, node in defined if isinstance(node, ast.ClassDef)]


def _methods(scope: LexicalScope, owner: ast.expr, name: str) -> Iterator[BoundCallee]:
    """The methods of `Class.name`, and of `value.name` where the value is `Class(...)`."""
    meanings = scope.meanings(owner)
    for definition in _among(meanings):
        yield from method_of(definition, name, on_instance=False)
    for meaning in meanings:
        if isinstance(meaning, Defined) and isinstance(meaning.node, ast.Call):
            for definition in _classes(meaning.scope, meaning.node.func):
                yield from method_of(definition, name, on_instance=True)


class MethodIndex:
    """The methods of all the files by name, for a call on an object whose class is not known."""

    def __init__(self, modules: Sequence[SourceModule]) -> None:
        self.modules = modules

    def knows(self, name: str) -> bool:
        return name in _BUILTIN_METHODS or name in self._places

    def callees(self, call: CallArguments) -> Iterator[BoundCallee]:
        """The only method of that name, or else each that takes the keywords of the call."""
        name = last_name(call.node.func)
        places = [] if name in _BUILTIN_METHODS else self._places.get(name, [])
        if len(places) > 1 and len(call.keywords) < _TELLING_KEYWORDS:
            return
        for module, offset in places:
            text = module.file.text
            end = _END_OF_HEADER.search(text, offset)
            header = text[offset : end.start() if end else None]
            if not all(keyword in header for keyword in call.keywords):
                continue  # This saves parsing the file.
            for scope, node in definitions_at(module, [offset]):
                method = (
                    FunctionDefinition(scope, node) if isinstance(node, ast.FunctionDef) else None
                )
                if method and method.owner and call.after([UNKNOWN]).fits(method.node):
                    yield BoundCallee(method, (Fact(instance_of=method.owner),))

    @cached_property
    def _places(self) -> dict[str, list[tuple[SourceModule, int]]]:
        places = defaultdict(list)
        for module in self.modules:
            for found in _METHOD.finditer(module.file.text):
                places[found[1]].append((module, found.start()))
        return dict(places)

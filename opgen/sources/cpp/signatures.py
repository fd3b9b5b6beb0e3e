"""The parameters and results of each registered C++ function, in a schema's terms."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from opgen.schema import model
from opgen.sources.cpp import outside
from opgen.sources.cpp.analysis import Analysis
from opgen.sources.cpp.bindings import Binding
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import parse_type
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.outline import Function, closing
from opgen.sources.cpp.syntax.tokens import Fragment
from opgen.sources.op import Op
from opgen.sources.registry import Registry
from opgen.sources.text import Span

_MAX_NESTING = 4
_MAX_RETURN_TYPE = 400  # Characters.
_BOXED_TYPES = ("OperatorHandle", "Stack", "StableIValue")


@dataclass(frozen=True)
class Signature:
    """The parameters and results of a C++ function.

    Each type is as `type_of` spells it, or None if it is not known. `results` is None if their
    number is not known either.
    """

    name: str
    span: Span
    parameters: tuple[tuple[str, str | None], ...]
    results: tuple[str | None, ...] | None


@dataclass(frozen=True)
class Registration:
    """A function that is registered under a name. Any of `ops` may be what it is built with.

    `definitions` are its overloads, or its variants for several builds. `prototypes` finds the
    declarations that the registration sees, which takes longer.
    """

    ops: list[Op]
    definitions: list[Signature]
    analysis: Analysis
    binding: Binding

    def prototypes(self) -> Iterator[Signature | None]:
        """The declarations that the registration sees, with None for one not understood."""
        program, name = self.analysis.program, self.definitions[0].name
        declared = re.compile(rf"{re.escape(name)}\s*\(")
        for source in program.visible(self.binding.registrar.function.source):
            for found in declared.finditer(source.code):
                end = closing(source.code, found.end() - 1, "()")
                before = source.code[max(0, found.start() - _MAX_RETURN_TYPE) : found.start()]
                head = re.split("[;{}]", before)[-1]
                if re.fullmatch(r"(?!\s*return\b)[\w\s:<>,&*]*(?:\w\s|[>&*])\s*", head):
                    start = found.start() - len(head)
                    function = Function(name, (), source, start, found.end() - 1, end)
                    yield _signature(Routine(program, function))


def registrations(registry: Registry) -> Iterator[Registration]:
    analysis, ops = Analysis.of(registry), defaultdict(list)
    for op in registry.ops:
        for binding in analysis.registered(op) if op.literal else ():
            ops[binding].append(op)
    for binding, named in ops.items():
        routines = analysis.bindings.kernels(binding) if _names_a_function(binding) else []
        signatures = [signature for signature in map(_signature, routines) if signature]
        if signatures and len(signatures) == len(routines):
            yield Registration(named, signatures, analysis, binding)


def _names_a_function(binding: Binding) -> bool:
    """Whether it is a function's name or a lambda, and not what a call makes of one."""
    node = expression(binding.function)
    while True:
        match node:
            case nodes.Unary("&", operand):
                node = expression(operand)
            case nodes.Call(nodes.Name(name), [*_, last]) if name in outside.PLAIN_WRAPPERS:
                node = expression(last)
            case nodes.Name(name):
                return not binding.registrar.local(name)
            case _:
                return isinstance(node, nodes.Lambda)


def _signature(routine: Routine) -> Signature | None:
    """The signature, or None if a pack, an outside macro or `#if` decides the parameters."""
    function, parameters = routine.function, routine.op_parameters
    end = closing(function.source.code, function.opening, "()")
    listed = function.source.text[function.opening : end]
    has_macro = any(
        item.first.isupper() and item.last in (item.first, ")")
        for item in routine.parameter_list.split(is_type=True)
    )
    if routine.is_variadic or routine.is_templated or has_macro or re.search(r"#\s*if|\{%", listed):
        return None
    if any(parameter.type.name in _BOXED_TYPES for parameter in parameters):
        return None  # A boxed kernel takes any arguments.
    typed = tuple((parameter.name, _spelled(parameter.type)) for parameter in parameters)
    if routine.outer:
        return Signature(routine.name, routine.program.span(routine.body.place), typed, None)
    head = routine.head
    named = [at for at in head.outermost(is_type=True) if head.tokens.texts[at] == routine.name]
    at = named[-1] if named else head.start
    span = routine.program.span(head.tokens.places[at] if named else routine.body.place)
    is_qualified = head.tokens.texts[at - 1] == "::"
    return Signature(routine.name, span, typed, None if is_qualified else _results(head.before(at)))


def _results(written: Fragment) -> tuple[str | None, ...] | None:
    type_ = parse_type(written)
    if type_.name == "void" and not type_.is_pointer:
        return ()
    if type_.name == "tuple" and type_.arguments and "..." not in type_.arguments.texts:
        return tuple(_spelled(parse_type(item)) for item in type_.arguments.split(is_type=True))
    return (spelled,) if (spelled := _spelled(type_)) else None


def _spelled(type_: nodes.Type, depth: int = 0) -> str | None:
    """A C++ type in a schema's terms. In the table, `T` stands for a template's argument."""
    spelling = None if type_.is_pointer else outside.SCHEMA_TYPES.get(type_.name)
    if not spelling or "T" not in spelling.replace("Tensor", ""):
        return spelling
    items = type_.arguments.split(is_type=True) if type_.arguments and depth < _MAX_NESTING else []
    inner = _spelled(parse_type(items[0]), depth + 1) if items else None
    return inner and inner + spelling.removeprefix("T")


def type_of(type_: model.Type) -> str | None:
    """A schema's type, without what torch leaves out when it compares a kernel with it."""
    if isinstance(type_, model.Named):
        name = "int" if type_.name in outside.INTEGERS else type_.name
        return name if name in outside.SCHEMA_TYPES.values() else None
    inner = type_of(type_.element)
    return inner and inner + ("[]" if isinstance(type_, model.ListOf) else "?")

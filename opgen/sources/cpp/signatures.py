"""The parameters and results of each registered C++ function, in a schema's terms."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from opgen.schema import model
from opgen.sources.cpp import outside
from opgen.sources.cpp.analysis import Analysis
from opgen.sources.cpp.bindings import KernelBinding
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.schema_types import Types
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.outline import Function, closing
from opgen.sources.op import Op
from opgen.sources.registry import Registry
from opgen.sources.text import Span

_MAX_RETURN_TYPE = 400  # Characters.
_TYPES = Types(outside.SCHEMA_TYPES)


@dataclass(frozen=True)
class CppSignature:
    """The parameters and results of a C++ function.

    Each type is as `type_of` spells it, or None if it is not known. `results` is None if their
    number is not known either.
    """

    name: str
    span: Span
    parameters: tuple[tuple[str, str | None], ...]
    results: tuple[str | None, ...] | None


@dataclass(frozen=True)
class CppRegistration:
    """A function that is registered under a name. Any of `ops` may be what it is built with.

    `definitions` are its overloads, or its variants for several builds. `prototypes` finds the
    declarations that the registration sees, which takes longer.
    """

    ops: list[Op]
    definitions: list[CppSignature]
    analysis: Analysis
    binding: KernelBinding

    def prototypes(self) -> Iterator[CppSignature | None]:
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


def registrations(registry: Registry) -> Iterator[CppRegistration]:
    analysis, ops = Analysis.of(registry), defaultdict(list)
    for op in registry.ops:
        for binding in analysis.registered(op) if op.literal and not op.is_inferred else ():
            ops[binding].append(op)
    for binding, named in ops.items():
        routines = analysis.bindings.kernels(binding)
        if not _is_named(binding, routines):
            continue
        signatures = [signature for signature in map(_signature, routines) if signature]
        if signatures and len(signatures) == len(routines):
            yield CppRegistration(named, signatures, analysis, binding)


def _is_named(binding: KernelBinding, routines: list[Routine]) -> bool:
    """Whether it is a function's name or a lambda, and not what an adapter makes of one."""
    node = expression(binding.function)
    while True:
        match node:
            case nodes.Unary("&", operand):
                node = expression(operand)
            case nodes.CallExpr(nodes.Name(name), [*_, last]) if name in outside.PLAIN_WRAPPERS:
                node = expression(last)
            case nodes.Name(name):
                return any(routine.name == name for routine in routines)
            case _:
                return isinstance(node, nodes.Lambda)


def _signature(routine: Routine) -> CppSignature | None:
    """The signature, or None if a pack, an outside macro or `#if` decides the parameters."""
    function = routine.function
    end = closing(function.source.code, function.opening, "()")
    listed = function.source.text[function.opening : end]
    if not routine.has_plain_parameters or re.search(r"#\s*if|\{%", listed):
        return None
    typed = tuple((each.name, _TYPES.spelled(each.type)) for each in routine.op_parameters)
    written = None if routine.outer else routine.return_type
    results = _TYPES.results(written) if written else None
    return CppSignature(routine.name, routine.program.span(routine.place), typed, results)


def type_of(type_: model.Type) -> str | None:
    """A schema's type, without what torch leaves out when it compares a kernel with it."""
    if isinstance(type_, model.Named):
        name = "int" if type_.name in outside.INTEGERS else type_.name
        return name if name in outside.SCHEMA_TYPES.values() else None
    inner = type_of(type_.element)
    return inner and inner + ("[]" if isinstance(type_, model.ListOf) else "?")

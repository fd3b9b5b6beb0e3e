"""What a call fixes beside the traced argument: flags, functions and classes."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from opgen.sources.cpp.flow.constants import Constant, constant
from opgen.sources.cpp.flow.passing import CallSite
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import ARITHMETIC, parse_type
from opgen.sources.cpp.syntax.tokens import Fragment

if TYPE_CHECKING:
    from opgen.sources.cpp.flow.frame import FlowFrame

Constants = tuple[tuple[str, Constant], ...]


class CallContext(NamedTuple):
    """The constants, functions and classes that one call gives to a function.

    Each part pairs the names of parameters with what they are given. With None for `constants`,
    every branch is taken, here and in all callees.
    """

    constants: Constants | None = None
    callbacks: tuple[tuple[str, tuple[Routine, ...]], ...] = ()
    classes: tuple[tuple[str, str], ...] = ()


def context_of(routine: Routine, site: CallSite, caller: FlowFrame) -> CallContext:
    template = site.template.split() if site.template else []
    types = list(zip(routine.template_parameters, template, strict=False)) if template else []
    given = [*zip(routine.parameters, site.arguments, strict=False), *types]
    callbacks = [
        (parameter.name, tuple(caller.callables(argument)))
        for parameter, argument in given
        if routine.calls(parameter.name) or _is_handed_on(routine, parameter, argument, caller)
    ]
    classes = [(p.name, caller.class_named(parse_type(a).name)) for p, a in types]
    has_constants = caller.context.constants is not None
    return CallContext(
        _constants(routine, site, given, len(template), caller) if has_constants else None,
        tuple((name, routines) for name, routines in callbacks if routines),
        tuple((name, class_) for name, class_ in classes if class_),
    )


def _constants(
    routine: Routine,
    site: CallSite,
    given: list[tuple[nodes.VarDecl, Fragment]],
    template_count: int,
    caller: FlowFrame,
) -> Constants:
    """The parameters that may settle a condition and are constant, as given or by default."""
    constants = [
        (parameter.name, constant(argument, caller.routine, caller.constants))
        for parameter, argument in given
        if may_decide(routine, parameter)
    ]
    defaulted = [
        *(routine.parameters[len(site.values) :] if site.arguments else ()),
        *(routine.template_parameters[template_count:] if template_count else ()),
    ]
    constants += [
        (parameter.name, constant(parameter.value, routine, {}))
        for parameter in defaulted
        if parameter.value and may_decide(routine, parameter)
    ]
    return tuple((name, value) for name, value in constants if value is not None)


def _is_handed_on(
    routine: Routine, parameter: nodes.VarDecl, argument: Fragment, caller: FlowFrame
) -> bool:
    """Whether the argument may be a function or a functor, which a further callee then calls."""
    is_function = argument.first == "[" or argument.first in caller.callbacks
    if is_function or parameter.type.name in ("auto", "function"):
        return True
    is_object = argument.first in routine.program.classes and argument.last in (")", "}")
    return is_object and any(
        parameter.type.name == each.name for each in routine.template_parameters
    )


def may_decide(routine: Routine, parameter: nodes.VarDecl) -> bool:
    """Whether a constant that the parameter is given could settle a condition."""
    type_, name = parameter.type, parameter.name
    if type_.name in ARITHMETIC - {"bool", "float", "double"} and not type_.is_pointer:
        return routine.compares(name) and not routine.changes(name)
    may_be_enum = type_.name[:1].isupper() and "Tensor" not in type_.name
    is_flag = type_.name in ("bool", "optional") or may_be_enum
    return (routine.tests(name) if type_.is_pointer else is_flag) and not routine.changes(name)

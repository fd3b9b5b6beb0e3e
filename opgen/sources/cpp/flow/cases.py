"""The variables whose values a function is followed with, one by one.

Such a variable ties two branches together. One decides which tensor a pointer has, and the other
whether that is written.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product, takewhile

from opgen.sources.cpp.flow.constants import Constant, constant, equal
from opgen.sources.cpp.flow.contexts import CallContext, may_decide
from opgen.sources.cpp.flow.values import FlowValue
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.statements import statement
from opgen.sources.cpp.syntax.tokens import Fragment

_MAX_VARIABLES, _MAX_VALUES = 3, 4
_MAX_ARMS = 24  # Tokens.


def cases_of(
    routine: Routine, inputs: Sequence[FlowValue | None], context: CallContext
) -> list[CallContext]:
    """The context with each combination of such values."""
    if context.constants is None:
        return [context]
    traced = {each.name for each, value in zip(routine.parameters, inputs, strict=False) if value}
    found = dict.fromkeys(_flags(routine, traced), (True, False)) | dict(_tags(routine))
    known = dict(context.constants)
    pairs = ([(name, each) for each in found[name]] for name in found if name not in known)
    choices = product(*islice(pairs, _MAX_VARIABLES))
    return [context._replace(constants=context.constants + choice) for choice in choices]


def _flags(routine: Routine, traced: set[str]) -> Iterator[str]:
    """Each `flag` of `flag ? x : y` that never changes, where `x` or `y` is traced."""
    tokens = routine.body.tokens
    uses = [
        tokens.texts[at - 1]
        for at in tokens.occurrences.get("?", ())
        if traced.intersection(_arms(tokens.texts, at))
    ]
    for variable in filter(None, map(routine.local, dict.fromkeys(uses))):
        if variable in routine.parameters:
            is_fixed = may_decide(routine, variable)
        else:
            is_fixed = variable.type.is_const and len(routine.assigned(variable.name)) == 1
        if is_fixed and variable.type.name == "bool":
            yield variable.name


def _arms(texts: list[str], mark: int) -> Iterator[str]:
    return takewhile(lambda text: text not in (",", ";"), texts[mark : mark + _MAX_ARMS])


def _tags(routine: Routine) -> Iterator[tuple[str, tuple[Constant, ...]]]:
    """Each local that starts with no value and is only given enumerators, with those."""
    tokens = routine.body.tokens
    given = (at for at in tokens.occurrences.get("=", ()) if tokens.texts[at + 2] == "::")
    for name in dict.fromkeys(tokens.texts[at - 1] for at in given):
        variable, written = routine.local(name), routine.assigned(name)
        if not variable or variable.value or variable in routine.parameters or name in routine.lent:
            continue
        values = [value for each in written if (value := constant(each, routine, {}))]
        if 1 < len(values) == len(written) <= _MAX_VALUES:
            yield name, tuple(dict.fromkeys(values))


def contradicts(body: Fragment, routine: Routine, known: Mapping[str, Constant]) -> bool:
    """Whether an arm gives a variable another value than the one that it is followed with."""
    if not (known and body.names_any(known)):
        return False
    block = statement(body)
    return any(
        equal(known[each.first], constant(each.after(each.start + 1), routine, {})) is False
        for each in (block.statements if isinstance(block, nodes.Compound) else [body])
        if isinstance(known.get(each.first), tuple) and each.tokens.texts[each.start + 1] == "="
    )

"""How a registered C++ function fails to fit its schema."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest
from typing import TYPE_CHECKING

from opgen.checks.rule import Finding, Severity
from opgen.sources.op import Op
from opgen.sources.registry import Registry

# Every run imports all of `checks`, and few have C++ to analyze.
if TYPE_CHECKING:
    from opgen.sources.cpp.signatures import CppSignature


def cpp_misfits(registry: Registry) -> Iterator[Finding]:
    """The registered functions that do not fit their schemas.

    A misfit is reported only if no overload or build of the function fits any declaration.
    """
    from opgen.sources.cpp.signatures import registrations

    reported = set()
    for each in registrations(registry):
        pairs = [(op, signature) for op in each.ops for signature in each.definitions]
        misfits = [_misfit(*pair) for pair in pairs]
        if not all(misfits):
            continue
        seen = list(each.prototypes())
        misfits += (_misfit(op, one) if one else None for op in each.ops for one in seen)
        found = min(filter(None, misfits), key=lambda misfit: misfit.severity is None)
        if all(misfits) and (found.op, found.message) not in reported:
            reported.add((found.op, found.message))
            yield found


def _misfit(op: Op, function: CppSignature) -> Finding | None:
    from opgen.sources.cpp.signatures import type_of

    def finding(argument: str | None, how: str, severity: Severity | None = None) -> Finding:
        name = function.name if " " in function.name else f"`{function.name}`"
        message = f"does not fit {name} at {function.span}, which {how}"
        return Finding(op, argument, message, severity=severity)

    schema = op.schema
    if schema.varargs or schema.varreturns:
        return None
    names, taken = [a.name for a in schema.arguments], [name for name, _ in function.parameters]
    if len(names) != len(taken):
        # The names tell where the lists part, if they agree until then.
        lacking = [name for name in names if name not in taken]
        absent = lacking[0] if 0 < len(lacking) == len(names) - len(taken) else None
        return finding(
            absent, f"has {_count(len(taken), 'parameter')} for {_count(len(names), 'argument')}"
        )
    for argument, (name, given) in zip(schema.arguments, function.parameters, strict=True):
        if given and (wanted := type_of(argument.type)) and given != wanted:
            spelled = f"{given} {name}".strip()
            return finding(
                argument.name,
                f"takes `{spelled}` where the schema has `{argument.type} {argument.name}`",
            )
    results, declared = function.results, [type_of(result.type) for result in schema.returns]
    if results is not None and all(declared):
        pairs = zip_longest(results, declared, fillvalue="")
        if any(given is not None and given != wanted for given, wanted in pairs):
            return finding(None, f"returns `({', '.join(given or '...' for given in results)})`")
    for name, slot in zip(names, taken, strict=True):
        if name != slot and slot in names and name in taken:
            # torch accepts this, and a caller who goes by position may not notice.
            return finding(name, f"takes `{slot}` where the schema has `{name}`", Severity.WARNING)
    return None


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"

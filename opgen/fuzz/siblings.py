"""Borrow first inputs from the ops of the same library that take the same arguments."""

from collections.abc import Mapping, Sequence

from opgen.inputs.case import Case
from opgen.schema.model import Argument, annotated, required
from opgen.sources.op import Op

_MOST_LENDERS = 6
_FEWEST_SHARED = 2


def borrowed_calls(op: Op, accepted: Mapping[Op, Sequence[Case]]) -> list[Case]:
    """The shared arguments of the calls that the most similar ops have `accepted`."""
    ours = {_signature(a) for a in op.schema.arguments if not a.is_out}
    loans: list[Case] = []
    for other, cases in accepted.items():
        shared = [a.name for a in other.schema.arguments if _signature(a) in ours] if cases else []
        for case in cases[:2] if len(shared) >= _FEWEST_SHARED else ():
            loan = {name: case[name] for name in shared if case[name] is not None}
            loans += [loan] * (loan not in loans)
    loans.sort(key=len, reverse=True)
    best = loans[:_MOST_LENDERS]
    # Between them, several may have all that the op takes.
    merged = {name: value for loan in reversed(best) for name, value in loan.items()}
    return [*best, merged] if best else []


def _signature(argument: Argument) -> tuple[str, str]:
    type_ = str(annotated(required(argument.type), None))
    return argument.name, type_.replace("SymInt", "int")

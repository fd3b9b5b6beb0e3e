"""Borrow first inputs from the ops of the same library that take the same arguments."""

from collections.abc import Mapping, Sequence

from opgen.inputs.case import Case
from opgen.schema.model import Argument, annotated, required
from opgen.sources.op import Op

_MOST_LENDERS = 6
_FEWEST_SHARED = 2


class Siblings:
    """The calls that each op of a library has accepted."""

    def __init__(self, accepted: Mapping[Op, Sequence[Case]]) -> None:
        self._calls = [
            (_signatures(op), case) for op, cases in accepted.items() for case in cases[:2]
        ]

    def lend(self, op: Op) -> list[Case]:
        """The arguments that the op shares with the calls of the most similar ones."""
        ours = _signatures(op)
        loans: list[tuple[int, int, Case]] = []
        for theirs, case in self._calls:
            if len(shared := ours & theirs) >= _FEWEST_SHARED:
                names = {name for name, _ in shared}
                loan: Case = {n: v for n, v in case.items() if n in names and v is not None}
                loans.append((-len(loan), len(theirs - ours), loan))
        best: list[Case] = []
        for *_, loan in sorted(loans, key=lambda each: each[:2]):
            if len(best) < _MOST_LENDERS and loan not in best:
                best.append(loan)
        # Between them, several may have all that the op takes.
        merged = {name: value for loan in reversed(best) for name, value in loan.items()}
        return [*best, merged] if best else []


def _signatures(op: Op) -> frozenset[tuple[str, str]]:
    return frozenset(_signature(a) for a in op.schema.arguments if not a.is_out)


def _signature(argument: Argument) -> tuple[str, str]:
    type_ = str(annotated(required(argument.type), None))
    return argument.name, type_.replace("SymInt", "int")

"""Collects what the walk through a kernel comes across, and sorts it into hints."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import TypeVar

from opgen.sources.hints.model import (
    Aspect,
    CompoundTerm,
    Constant,
    Constraint,
    Indexing,
    KernelHints,
    Quantity,
    Strength,
    Term,
    evaluate,
    quantities,
)

K = TypeVar("K")
V = TypeVar("V")

NEGATIONS = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_MAX_QUANTITIES = 32
_MAX_NESTING = 16
_MAX_CONSTANTS = 64


def operation(operator: str, *operands: Term) -> Term:
    """The term, folded if it is constant. One that says nothing, or is too large, is None."""
    if operator == "!" and isinstance(inner := operands[0], CompoundTerm):
        if inner.operator in NEGATIONS:
            return CompoundTerm(NEGATIONS[inner.operator], inner.operands)
        if inner.operator in ("||", "&&"):
            dual = "&&" if inner.operator == "||" else "||"
            return CompoundTerm(dual, tuple(operation("!", each) for each in inner.operands))
    term = CompoundTerm(operator, operands)
    count = sum(1 for _ in quantities(term))
    if count:
        return term if count <= _MAX_QUANTITIES and _nesting(term) <= _MAX_NESTING else None
    value = evaluate(term, lambda quantity: None)
    if isinstance(value, tuple):
        return CompoundTerm("{}", value)
    return value if isinstance(value, str) or (value is not None and abs(value) < 2**64) else None


def all_of(terms: Sequence[Term]) -> Term:
    return reduce(partial(operation, "&&"), terms) if terms else True


def any_of(terms: Sequence[Term]) -> Term:
    if len(terms) > 1 and all(isinstance(term, CompoundTerm) for term in terms):
        return CompoundTerm("||", tuple(terms))
    return reduce(partial(operation, "||"), terms) if terms else False


def _nesting(term: Term) -> int:
    return 1 + max(map(_nesting, term.operands), default=0) if isinstance(term, CompoundTerm) else 0


class Notes:
    """The hints found so far. Dictionaries without values serve as ordered sets."""

    def __init__(self) -> None:
        self.compared: dict[Quantity, dict[Constant, None]] = defaultdict(dict)
        self.dtypes: dict[str, dict[str, None]] = defaultdict(dict)
        self.ranks: dict[str, dict[int, None]] = defaultdict(dict)
        self.least_ranks: dict[str, int] = {}
        self.constraints: dict[Constraint, None] = {}
        self.branches: dict[Term, None] = {}
        self.indexings: dict[Indexing, None] = {}
        self.constants: dict[Constant, None] = {}

    def compare(self, left: Term, right: Term) -> None:
        for subject, other in ((left, right), (right, left)):
            if isinstance(subject, CompoundTerm) and subject.operator in ("%", "&"):
                subject, other = subject.operands
            if isinstance(subject, Quantity) and isinstance(other, Constant):
                self.compared[subject][other] = None

    def accept_dtypes(self, subject: Term, dtypes: Iterable[str]) -> None:
        if isinstance(subject, Quantity):
            for dtype in dtypes:
                self.compared[subject][dtype] = None
                if subject.aspect is Aspect.DTYPE:
                    self.dtypes[subject.argument][dtype] = None

    def use_dimension(self, argument: str, dimension: int) -> None:
        least = dimension + 1 if dimension >= 0 else -dimension
        self.least_ranks[argument] = max(least, self.least_ranks.get(argument, 0))

    def demand(self, condition: Term, path: Sequence[Term] = ()) -> None:
        """Note a check, which is made when all the conditions of `path` hold."""
        if isinstance(condition, CompoundTerm) and condition.operator == "&&":
            for part in condition.operands:
                self.demand(part, path)
        elif any(quantities(condition)) and not _is_open(condition):
            when = all_of(path)
            is_known = when is True or any(quantities(when))
            strength = Strength.DEMANDED if is_known else Strength.CONDITIONAL
            self.add(Constraint(condition, strength, when))
            self._allow(condition)

    def add(self, *constraints: Constraint) -> None:
        self.constraints |= dict.fromkeys(constraints)

    def _allow(self, condition: Term) -> None:
        """Note the ranks and dtypes with which a demanded condition holds."""
        match condition:
            case CompoundTerm("||" | "&&", parts):
                for part in parts:
                    self._allow(part)
            case CompoundTerm(
                "==", (Quantity() as subject, other) | (other, Quantity() as subject)
            ):
                if subject.aspect is Aspect.RANK and isinstance(other, int):
                    self.ranks[subject.argument][other] = None
                elif subject.aspect is Aspect.DTYPE and isinstance(other, str):
                    self.dtypes[subject.argument][other] = None
                elif subject.aspect is Aspect.SHAPE and isinstance(other, CompoundTerm):
                    self.ranks[subject.argument][len(other.operands)] = None
            case CompoundTerm(">=" | ">" as sign, (Quantity(name, Aspect.RANK), int(rank))):
                self.use_dimension(name, rank - (sign == ">="))

    def hints(self, written: Iterable[str]) -> KernelHints:
        used = {constant for constants in self.compared.values() for constant in constants}
        return KernelHints(
            compared=_frozen(self.compared),
            dtypes=_frozen(self.dtypes),
            ranks=_frozen(self.ranks),
            least_ranks=self.least_ranks,
            constraints=tuple(self.constraints),
            branches=tuple(self.branches),
            indexings=tuple(self.indexings),
            constants=tuple(c for c in self.constants if c not in used)[:_MAX_CONSTANTS],
            written=tuple(written),
        )


def _is_open(condition: Term) -> bool:
    """Whether no input could be shown to break it, since one of its alternatives is unknown."""
    if isinstance(condition, CompoundTerm) and condition.operator == "||":
        return any(map(_is_open, condition.operands))
    return condition is None


def _frozen(groups: Mapping[K, Mapping[V, None]]) -> dict[K, tuple[V, ...]]:
    return {key: tuple(values) for key, values in groups.items()}

"""How an observation ends, and which findings account for which others."""

from collections.abc import Iterator
from typing import NamedTuple

from opgen.effects import FAULTS, OUT_OF_BOUNDS, Effect, Evidence, Kind
from opgen.fuzz.validity.base import Invalid, Topic


class Confirmed(NamedTuple):
    """A script has shown it. Other calls may have made `effect` milder than it was seen."""

    effect: Effect
    evidence: Evidence
    invalid: Invalid | None = None

    @property
    def needs_strides(self) -> bool:
        return bool(self.invalid and self.invalid.topic is Topic.STRIDES)


class Flaky(NamedTuple):
    """It was seen, and no script showed it often enough."""

    detail: str
    is_mild: bool


class ExplainedBy(NamedTuple):
    """It follows from a confirmed finding, or with no `cause` the op's other calls clear it."""

    cause: Effect | None


class Skipped(NamedTuple):
    """It has no verdict. One that `fails_strict` could have had one."""

    reason: str
    fails_strict: bool = False


Verdict = Confirmed | Flaky | ExplainedBy | Skipped

_CORRUPTION = (*OUT_OF_BOUNDS, Kind.CRASHES, Kind.FAULTS_DEVICE)
_UNSTEADINESS = (
    *_CORRUPTION,
    *(Kind.UNINITIALIZED, Kind.READS_UNWRITTEN, Kind.RACES, Kind.HIDDEN_STATE, Kind.DRAWS),
)


class _Explanation(NamedTuple):
    """A confirmed one of the `causes` accounts for the `kind`, perhaps only of its own argument."""

    kind: Kind
    causes: tuple[Kind, ...]
    same_argument: bool = False


_EXPLANATIONS = (
    # A write that shows needs no page trick to tell of it.
    _Explanation(Kind.TOUCHES, (Kind.WRITES, Kind.OUT_OF_BOUNDS_WRITE), same_argument=True),
    # What lies outside a tensor, or was never written, is what earlier calls have left there.
    _Explanation(Kind.HIDDEN_STATE, (Kind.WRITES, Kind.UNINITIALIZED, *OUT_OF_BOUNDS)),
    _Explanation(Kind.IGNORES_STRIDES, (Kind.OUT_OF_BOUNDS_READ,)),
    _Explanation(Kind.IGNORES_STRIDES, (Kind.WRITES,), same_argument=True),
    # A write to a gradient whose elements share memory changes them all.
    _Explanation(Kind.MISREADS_GRADIENT, (Kind.BACKWARD_WRITES,)),
    _Explanation(Kind.VARIES, _UNSTEADINESS),
    _Explanation(Kind.BREAKS_CHECK, (Kind.OUT_OF_BOUNDS_WRITE, Kind.CRASHES)),
)
# Those that explain others are judged first.
_ORDER = (Kind.WRITES, *OUT_OF_BOUNDS, Kind.UNINITIALIZED, Kind.BACKWARD_WRITES)


def in_order(effects: set[Effect]) -> list[Effect]:
    def rank(effect: Effect) -> tuple[bool, bool, int, Effect]:
        position = _ORDER.index(effect.kind) if effect.kind in _ORDER else len(_ORDER)
        return effect.kind not in FAULTS, effect.marginal, position, effect

    return sorted(effects, key=rank)


def possible_causes(kinds: set[Kind]) -> set[Kind]:
    """What has to be judged for the sake of these kinds, even if no selected rule reports it."""
    return {cause for each in _EXPLANATIONS if each.kind in kinds for cause in each.causes}


def causes_of(effect: Effect, verdict: Verdict | None, known: list[Confirmed]) -> Iterator[Effect]:
    """The findings that account for an effect, whose own `verdict` may be known."""
    for found in (found for found in known if found is not verdict):
        cause = found.effect
        is_same = cause.argument == effect.argument
        if cause.marginal:
            continue
        if effect.marginal and cause.kind is effect.kind and (is_same or not effect.argument):
            yield cause
        if isinstance(verdict, Flaky) and cause.kind in _UNSTEADINESS:
            yield cause
        # A kernel that ignores strides reads the gaps, and that says nothing of contiguous calls.
        if isinstance(verdict, Confirmed) and verdict.needs_strides:
            is_read = effect.kind is Kind.OUT_OF_BOUNDS_READ
            if is_read and cause == Effect(Kind.IGNORES_STRIDES, effect.argument):
                yield cause
        for kind, causes, same_argument in _EXPLANATIONS:
            is_sound = kind not in FAULTS or not found.needs_strides or same_argument
            if kind is effect.kind and cause.kind in causes and is_sound:
                yield from [cause] if is_same or not same_argument else ()

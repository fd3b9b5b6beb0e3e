"""How an observation ends, and which findings account for which others."""

from collections.abc import Callable, Set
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
    """It was seen, and no script showed it often enough. One that `broke` never ran to its end."""

    detail: str
    is_mild: bool
    broke: bool = False


class ExplainedBy(NamedTuple):
    """It follows from a confirmed finding, or with no `cause` the op's other calls clear it."""

    cause: Effect | None


class Skipped(NamedTuple):
    """It has no verdict. One that `fails_strict` could have had one."""

    reason: str
    fails_strict: bool = False


Verdict = Confirmed | Flaky | ExplainedBy | Skipped

_CORRUPTION = {*OUT_OF_BOUNDS, Kind.CRASHES, Kind.FAULTS_DEVICE}
_UNSTEADINESS = {
    *_CORRUPTION,
    Kind.UNINITIALIZED,
    Kind.READS_UNWRITTEN,
    Kind.RACES,
    Kind.HIDDEN_STATE,
}


class _Question(NamedTuple):
    """Whether `cause` accounts for `effect`, whose own `verdict` may not be known yet."""

    effect: Effect
    verdict: Verdict | None
    cause: Confirmed

    def always(self) -> bool:
        return True

    def of_one_argument(self) -> bool:
        return self.cause.effect.argument == self.effect.argument

    def unless_only_it_is_well_formed(self) -> bool:
        is_lesser = isinstance(self.verdict, Confirmed) and bool(self.verdict.invalid)
        return not self.cause.invalid or is_lesser or self.if_flaky()

    def if_it_needs_strides(self) -> bool:
        is_strided = isinstance(self.verdict, Confirmed) and self.verdict.needs_strides
        return is_strided and self.of_one_argument()

    def if_flaky(self) -> bool:
        return isinstance(self.verdict, Flaky)

    def if_its_milder_form(self) -> bool:
        is_alike = self.effect.marginal and self.effect.kind is self.cause.effect.kind
        return is_alike and (self.of_one_argument() or not self.effect.argument)


# Some kinds, the confirmed findings that account for them, and when.
_EXPLANATIONS: tuple[tuple[Set[Kind], Set[Kind], Callable[[_Question], bool]], ...] = (
    (FAULTS, FAULTS, _Question.if_its_milder_form),
    # A write that shows needs no page trick to tell of it.
    ({Kind.TOUCHES}, {Kind.WRITES, Kind.OUT_OF_BOUNDS_WRITE}, _Question.of_one_argument),
    # What lies outside a tensor, or was never written, is what earlier calls have left there.
    (
        {Kind.HIDDEN_STATE},
        {Kind.WRITES, Kind.UNINITIALIZED, *OUT_OF_BOUNDS},
        _Question.unless_only_it_is_well_formed,
    ),
    ({Kind.IGNORES_STRIDES}, {Kind.OUT_OF_BOUNDS_READ}, _Question.unless_only_it_is_well_formed),
    ({Kind.IGNORES_STRIDES}, {Kind.WRITES}, _Question.of_one_argument),
    # A kernel that ignores strides reads the gaps.
    ({Kind.OUT_OF_BOUNDS_READ}, {Kind.IGNORES_STRIDES}, _Question.if_it_needs_strides),
    # A write to a gradient whose elements share memory changes them all.
    ({Kind.MISREADS_GRADIENT}, {Kind.BACKWARD_WRITES}, _Question.always),
    ({Kind.VARIES}, {*_UNSTEADINESS, Kind.DRAWS}, _Question.always),
    ({Kind.BREAKS_CHECK}, {Kind.OUT_OF_BOUNDS_WRITE, Kind.CRASHES}, _Question.always),
    (FAULTS, _CORRUPTION, _Question.if_flaky),
    (FAULTS - {Kind.CRASHES, Kind.HANGS}, _UNSTEADINESS, _Question.if_flaky),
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
    rows = (row for row in _EXPLANATIONS if len(row[0]) == 1 and row[0] <= kinds)
    return {cause for _, causes, _ in rows for cause in causes}


def cause_of(effect: Effect, verdict: Verdict | None, known: list[Confirmed]) -> Effect | None:
    """The first of the known findings that accounts for an effect."""
    for cause in (each for each in known if each is not verdict and not each.effect.marginal):
        for kinds, causes, holds in _EXPLANATIONS:
            is_listed = effect.kind in kinds and cause.effect.kind in causes
            if is_listed and holds(_Question(effect, verdict, cause)):
                return cause.effect
    return None

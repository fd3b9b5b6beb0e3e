"""Give each thing that the fuzzer saw its verdict: shrink it, weigh the call, and confirm it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from opgen.detectors import catalogue
from opgen.detectors.observation import Depth, Observation
from opgen.effects import GAPS, NOISY_TAG, OUT_OF_BOUNDS, REMARKS, Effect, Evidence, Kind
from opgen.executor.execution import Execution, Executor, Settings
from opgen.executor.proof import Proof
from opgen.fuzz import minimize, stalls
from opgen.fuzz.conditions import condition
from opgen.fuzz.context import Context
from opgen.fuzz.replay import Replay
from opgen.fuzz.validity.base import Invalid, Topic, evident_doubts, flatter_than_the_seed
from opgen.fuzz.validity.calls import Validity
from opgen.fuzz.verdicts import (
    Confirmed,
    ExplainedBy,
    Flaky,
    Skipped,
    Verdict,
    cause_of,
    in_order,
    possible_causes,
)
from opgen.inputs.case import Case, elements
from opgen.repro.helpers.common import repeated
from opgen.repro.script import reproducer
from opgen.repro.terms import Apply, Deferred
from opgen.targets.base import LoadedOp

_MOST_CANDIDATES, _MOST_CONSIDERED = 3, 50
# How many new processes must show a finding, and of how many.
_FOR_AN_ERROR, _FOR_A_WARNING = (3, 5), (1, 2)
# These are faults on any call that the kernel takes.
_ON_ANY_CALL = (
    *(Kind.WRITES, Kind.TOUCHES, Kind.LEAVES, Kind.ALIASES, Kind.DRAWS),
    *(Kind.FAILS_TO_COMPILE, Kind.MISFITS_KERNEL, Kind.LACKS_FAKE),
    *(Kind.IGNORES_STREAM, Kind.LACKS_DEVICE_GUARD, Kind.SYNCHRONIZES),
)
_STALLS = (Kind.HANGS, Kind.EXHAUSTS_MEMORY)
# Results that vary cannot have made these up.
_NOT_OF_VALUES = (Kind.WRITES, Kind.OUT_OF_BOUNDS_WRITE, Kind.CRASHES, *_STALLS)


class Witness(NamedTuple):
    """A call that shows an effect, and the precondition that it breaks, if any.

    `guarded` is the same call before its guard bands were taken off.
    """

    case: Case
    seen: Observation
    invalid: Invalid | None
    guarded: Case | None = None


class Judge:
    def __init__(
        self, op: LoadedOp, context: Context, executor: Executor, settings: Settings
    ) -> None:
        self.op, self.context, self.executor, self.settings = op, context, executor, settings
        self._replay = cache(lambda effect, depth: Replay(context, executor, effect, depth))
        self._validity = Validity(op, context, executor, self._replay_of)
        self._detectors = catalogue.detectors_for(op)
        self._reported = settings.kinds | GAPS
        self._is_noisy = NOISY_TAG in op.tags or Effect(Kind.VARIES) in context.failures

    def verdicts(self) -> dict[Effect, Verdict]:
        """One for each effect that a selected rule reports, and for each gap in the checks."""
        found: dict[Effect, Verdict] = {}
        confirmed: list[Confirmed] = []
        # A call that is made to explain one effect may be the first to show another.
        while effect := next((each for each in self._to_judge() if each not in found), None):
            cause = cause_of(effect, None, confirmed)
            found[effect] = verdict = ExplainedBy(cause) if cause else self._judge(effect)
            if isinstance(verdict, Confirmed):
                confirmed.append(verdict)
        for effect, verdict in found.items():
            if cause := cause_of(effect, verdict, confirmed):
                found[effect] = ExplainedBy(cause)
                confirmed = [each for each in confirmed if each is not verdict]
        return {effect: found[effect] for effect in found if effect.kind in self._reported}

    def _to_judge(self) -> list[Effect]:
        seen = self.context.failures
        kinds = {effect.kind for effect in seen} & self._reported
        judged = (kinds | possible_causes(kinds)) - REMARKS
        return in_order({effect for effect in seen if effect.kind in judged})

    def _judge(self, seen_as: Effect) -> Verdict:
        failures = self.context.failures[seen_as]
        first = _observation(failures[0], seen_as)
        if seen_as.kind in GAPS:
            return stalls.gap(first, min(elements(each.case) for each in failures))
        showings = {e: [each.case for each in calls] for e, calls in self.context.failures.items()}
        owners = (each for each in self._detectors if seen_as.kind in each.kinds)
        owner = next(owners, None)
        if not (effect := owner.in_view_of(seen_as, showings) if owner else seen_as):
            return ExplainedBy(None)
        doubt: Verdict | None = None
        for witness in self._witnesses(seen_as):
            verdict = self._confirm(effect, witness)
            if isinstance(verdict, Confirmed):
                return verdict
            doubt = doubt or verdict
        return doubt or Flaky(first.detail, effect.is_mild)

    def _witnesses(self, effect: Effect) -> Iterator[Witness]:
        """Calls that show it: the well-formed before the rest, and of each the smallest first."""
        shown = [(each, _observation(each, effect)) for each in self.context.failures[effect]]
        invalid = []
        for case, seen in self._candidates([pair for pair in shown if pair[1].depth is not None]):
            witness = self._shrunk(case, seen, minimize.ORDINARY)
            if witness.invalid:
                invalid.append(witness)
            else:
                yield from self._smallest_first(witness)
        for witness in invalid:
            yield from self._smallest_first(witness)
        # What no detector can see again cannot be shrunk.
        unique = [(each.case, seen) for each, seen in shown if seen.depth is None]
        rest = [Witness(case, seen, self._invalid(case, seen)) for case, seen in unique]
        rest.sort(key=lambda witness: (bool(witness.invalid), elements(witness.case)))
        yield from rest[:_MOST_CANDIDATES]

    def _smallest_first(self, witness: Witness) -> Iterator[Witness]:
        small, replay = self._shrunk(*witness[:2], minimize.ALL), self._replay_of(witness.seen)
        best = small if bool(small.invalid) <= bool(witness.invalid) else witness
        # Without guard bands a call is shorter to write down.
        if not self.context.goes_out_of_bounds:
            brief = minimize.minimized(best.case, replay, [minimize.unguarded])
            if brief != best.case:
                yield Witness(*self._shown(brief, replay), best.invalid, guarded=best.case)
        if best.case != witness.case:
            yield best
        yield witness

    def _candidates(
        self, shown: list[tuple[Execution, Observation]]
    ) -> list[tuple[Case, Observation]]:
        """The least doubtful of the failing calls, and the earliest of each shape."""

        def doubtfulness(pair: tuple[Execution, Observation]) -> tuple[bool, int]:
            return not pair[0].returned, len(list(evident_doubts(pair[0].case, self.context)))

        distinct: dict[object, tuple[Case, Observation]] = {}
        if shown and shown[0][1].effect.kind in OUT_OF_BOUNDS:
            shown.sort(key=lambda pair: bool(flatter_than_the_seed(pair[0].case, self.context)))
        for execution, seen in sorted(shown[:_MOST_CONSIDERED], key=doubtfulness):
            specs = self.context.domain.specs(execution.case)
            distinct.setdefault(tuple((s.shape, s.strides) for s in specs), (execution.case, seen))
        return list(distinct.values())[:_MOST_CANDIDATES]

    def _shrunk(self, case: Case, seen: Observation, passes: Sequence[minimize.Pass]) -> Witness:
        replay = self._replay_of(seen)
        case, seen = self._shown(minimize.minimized(case, replay, passes), replay)
        return Witness(case, seen, self._invalid(case, seen))

    def _shown(self, case: Case, replay: Replay) -> tuple[Case, Observation]:
        (execution,) = replay.executions([case])
        assert execution
        return execution.case, _observation(execution, replay.effect)

    def _invalid(self, case: Case, seen: Observation) -> Invalid | None:
        invalid = None if seen.effect.kind in _ON_ANY_CALL else self._validity.of(case, seen)
        is_the_fault = seen.effect.kind is Kind.IGNORES_STRIDES
        return None if invalid and is_the_fault and invalid.topic is Topic.STRIDES else invalid

    def _replay_of(self, seen: Observation) -> Replay:
        replay: Replay = self._replay(seen.effect, seen.depth)
        return replay

    def _confirm(self, effect: Effect, witness: Witness) -> Verdict:
        case, seen, invalid, guarded = witness
        is_mild = effect.is_mild or bool(invalid)
        needed, tries = _FOR_A_WARNING if is_mild else _FOR_AN_ERROR
        if effect.kind in _STALLS:
            if skipped := stalls.excuse(
                case, seen, is_mild, self.context, self.executor, self.settings
            ):
                return skipped
            # Each try would take the whole timeout, and the fuzzer has made one.
            needed = tries = 0 if is_mild else 1
        claims = [seen.claim]
        if seen.depth is Depth.SINGLE and not is_mild:  # It may take many calls to show.
            claims.append(Apply(repeated, Deferred(seen.claim)))
        proofs: list[Proof] = []
        for claim in claims:
            script = reproducer(
                self.op, claim, seen.detail, self.settings.seed, seen.needs_autograd
            )
            proofs = self._tried(script, needed, tries)
            if proofs.count(Proof.FAILS) >= needed:
                evidence = Evidence(
                    seen.detail, None, script, seen.results, invalid and invalid.text
                )
                if not invalid and claim is seen.claim and seen.depth is not None:
                    when = condition(guarded or case, self._replay_of(seen))
                    evidence = replace(evidence, condition=when)
                return Confirmed(effect, evidence, invalid)
        is_comparison = seen.depth is not Depth.SINGLE and effect.kind not in _NOT_OF_VALUES
        if Proof.IS_NOISY in proofs or (self._is_noisy and is_comparison):
            return Skipped(stalls.NOISY)
        return Flaky(seen.detail, is_mild, broke=set(proofs) == {Proof.BREAKS})

    def _tried(self, script: str, needed: int, tries: int) -> list[Proof]:
        """A wild access hits whatever lies there, so each try has the heap laid out anew."""
        proofs: list[Proof] = []
        while 0 < needed - proofs.count(Proof.FAILS) <= tries - len(proofs):
            # A process is dear, and serves again if it is sound and the script fails in it.
            is_fresh = self.context.may_be_corrupt or set(proofs) != {Proof.FAILS}
            proofs.append(self.executor.prove(script, len(proofs), is_fresh))
        return proofs


def _observation(execution: Execution, effect: Effect) -> Observation:
    seen = execution.observation(effect)
    assert seen
    return seen

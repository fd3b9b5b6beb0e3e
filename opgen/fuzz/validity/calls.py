"""Whether a call is well-formed. It is never told which finding hangs on the answer.

What a kernel takes for granted is written down nowhere. So each thing that the call was seen to do
raises doubts, and a doubt is upheld if its repair ends that.
"""

from collections.abc import Callable, Iterator

from opgen.detectors.observation import Depth, Observation
from opgen.detectors.strides import is_expanded
from opgen.effects import OUT_OF_BOUNDS, Effect, Kind
from opgen.executor.execution import Execution, Executor, Status
from opgen.fuzz.context import Context
from opgen.fuzz.replay import Replay
from opgen.fuzz.validity import bounds, looks, results, trust
from opgen.fuzz.validity.base import Invalid, Topic, evident_doubts, strided
from opgen.inputs.case import Case, fingerprint, specs_in
from opgen.targets.base import LoadedOp

Doubts = Callable[[LoadedOp, Case, Replay], Iterator[Invalid]]

# What a call has done, and the doubts that this raises.
_DOUBTS: list[tuple[tuple[Kind, ...], Doubts]] = [
    (trust.MISUSES, trust.mixed_dtypes),
    (OUT_OF_BOUNDS, bounds.too_little_room),
    (OUT_OF_BOUNDS, bounds.past_the_rows),
    (OUT_OF_BOUNDS, bounds.flawed_twice),
    (OUT_OF_BOUNDS, trust.too_flat),
    (OUT_OF_BOUNDS, trust.too_narrow),
    (OUT_OF_BOUNDS, trust.nothing_to_index),
    ((Kind.RACES,), trust.too_few_dimensions),
    ((Kind.FAULTS_DEVICE,), trust.asserted),
    ((Kind.UNINITIALIZED, Kind.READS_UNWRITTEN), results.not_covered),
    ((Kind.RACES,), results.repeated_indices),
    (trust.MISUSES, trust.out_of_proportion),
    ((Kind.WRONG_GRADIENT,), results.outside_the_formula),
    ((Kind.HIDDEN_STATE, Kind.COMPILED_DIFFERS), results.short_lists),
    ((Kind.HIDDEN_STATE, Kind.COMPILED_DIFFERS), bounds.past_the_guard_bands),
    (results.MISPREDICTIONS, results.unlike_the_foreseen),
]
_PROBED = (*OUT_OF_BOUNDS, Kind.UNINITIALIZED, Kind.IGNORES_STRIDES)


class Validity:
    def __init__(
        self,
        op: LoadedOp,
        context: Context,
        executor: Executor,
        replay_of: Callable[[Observation], Replay],
    ) -> None:
        self.op, self.context, self.executor, self._replay_of = op, context, executor, replay_of
        self._probes: dict[object, Execution] = {}
        self._trusts_sizes = self._crashes_at_once = False

    def of(self, case: Case, seen: Observation) -> Invalid | None:
        """None for a well-formed call. It has shown what was `seen`, and may show more."""
        if case in self.context.samples:
            return None
        if seen.is_vetted:
            return next(evident_doubts(case, self.context), None)
        if seen.depth is None:
            return next(self._by_its_looks(case), None)
        probe = self._probe(case)
        for doubt in self._doubts_of_any_call(probe):
            repaired = [edit.apply(case) for edit in doubt.repairs]
            # What a kernel refuses to have repaired, it means to take.
            if not repaired or any(
                each.status is not Status.REJECTED for each in map(self._probe, repaired)
            ):
                return doubt
        shown = {each.effect: each for each in (seen, *probe.observations) if each.claim}
        invalid = next(
            (found for each in shown.values() for found in self._upheld(case, each)), None
        )
        self._trusts_sizes |= bool(invalid and invalid.topic is Topic.SIZES)
        return invalid

    def _probe(self, case: Case) -> Execution:
        if (key := fingerprint(case)) not in self._probes:
            checks = self.context.checks(Depth.THOROUGH, *_PROBED)
            (self._probes[key],) = self.executor.run([case], checks)
            self.context.record_crash(self._probes[key])
        return self._probes[key]

    def _doubts_of_any_call(self, probe: Execution) -> Iterator[Invalid]:
        case, domain = probe.case, self.context.domain
        for name in (*domain.written, *probe.written):
            if any(map(is_expanded, specs_in(case[name]))):
                yield Invalid(f"the elements of `{name}` overlap", (), Topic.STRIDES)
        # A reference says which calls are valid, and its CUDA kernel has to take them all.
        if not self.op.reference:
            yield from evident_doubts(case, self.context)
            if not probe.observation(Effect(Kind.FOLLOWS_STRIDES)):
                yield from strided(case, self.context)

    def _upheld(self, case: Case, seen: Observation) -> Iterator[Invalid]:
        replay, kinds = self._replay_of(seen), {seen.effect.kind, seen.resembles}
        sources = [doubts for raised_by, doubts in _DOUBTS if not kinds.isdisjoint(raised_by)]
        if self.op.reference:  # It has taken the call, but one thread has no race on an index.
            sources = [doubts for doubts in sources if doubts is results.repeated_indices]
        if self._trusts_sizes and kinds.isdisjoint(OUT_OF_BOUNDS):
            sources.append(bounds.unequal_sizes)
        for doubt in (doubt for doubts in sources for doubt in doubts(self.op, case, replay)):
            if not doubt.repairs or replay.is_ended_by(case, doubt.repairs):
                yield doubt

    def _by_its_looks(self, case: Case) -> Iterator[Invalid]:
        if self.op.reference:
            return
        yield from evident_doubts(case, self.context)
        yield from strided(case, self.context)
        known = self.context.execution(case)
        # On the emulated device every access is checked, so a call in bounds speaks for itself.
        is_checked = self.op.backend.is_emulated
        if is_checked and known and known.returned and not known.arguments_of(*OUT_OF_BOUNDS):
            return
        # A crash that takes many calls may fall on any of them, and spare it the next time.
        is_crash = known and known.status is Status.CRASH and not self.context.goes_out_of_bounds
        if is_crash and not self._crashes_at_once:
            known = self._probe(case)
            self._crashes_at_once = not known.returned
        yield from looks.could_disagree(self.op, case, self.context, bool(known and known.returned))

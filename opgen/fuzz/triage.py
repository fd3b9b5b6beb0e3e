"""Turn what the fuzzer saw into evidence: minimize it, find its condition, and prove it."""

from dataclasses import replace

from opgen.detectors.catalogue import reproducers
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Evidence, Kind
from opgen.executor.execution import Execution, Executor, Settings
from opgen.fuzz import minimize
from opgen.fuzz.conditions import condition
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import MEMORY_FAULTS
from opgen.fuzz.crashes import Crashes
from opgen.fuzz.oddities import Oddity, evident_oddities
from opgen.fuzz.order import order_dependence
from opgen.fuzz.replay import Replay
from opgen.fuzz.short_lists import short_list
from opgen.fuzz.unvalidated import unvalidated
from opgen.fuzz.unwritten import cause_of_garbage
from opgen.fuzz.wellformed import find_oddity, needs_no_excuse
from opgen.inputs.case import Case, Place
from opgen.targets.base import LoadedOp

_MOST_CANDIDATES = 3
# These are warnings at most, so failing to prove one leaves no doubt about the op.
_HARMLESS = frozenset(
    {
        *(Kind.TOUCHES, Kind.BREAKS_ON_OVERLAP, Kind.BREAKS_ON_EXPANDED, Kind.GROWS),
        *(Kind.LACKS_FAKE, Kind.FIXES_SIZE, Kind.NEEDS_SYMINT),
        *(Kind.COMPILED_RAISES, Kind.COMPILED_BACKWARD_RAISES),
        *(Kind.IGNORES_STRIDES, Kind.KEEPS_VERSION, Kind.LACKS_GRADIENT),
    }
)


class Triage:
    """An effect counts only once a stand-alone script has shown it in a fresh process."""

    def __init__(
        self, op: LoadedOp, context: Context, executor: Executor, settings: Settings
    ) -> None:
        self.op, self.context, self.executor, self.settings = op, context, executor, settings
        kinds = {effect.kind for effect in context.failures}
        self._strays = not kinds.isdisjoint(MEMORY_FAULTS)
        self._trusts_sizes = False

    def run(self) -> tuple[dict[Effect, Evidence], list[Effect]]:
        """The effects that were proved, and those that would be errors and were not."""
        proved: dict[Effect, Evidence] = {}
        unproved, kinds = [], self.settings.kinds
        for effect in self._effects():
            if effect.marginal and any(known.kind is effect.kind for known in proved):
                continue
            if proof := self._evidence(effect):
                proved[effect] = proof
            elif effect.kind not in _HARMLESS and not effect.marginal:
                unproved.append(effect)
        # A kernel that strays from its tensors reads whatever earlier calls have left there.
        may_remember = Kind.REMEMBERS in kinds and not self._strays
        if may_remember and Effect(Kind.REMEMBERS) not in proved:
            proof = order_dependence(self.op, self.context, self.executor, self.settings.seed)
            proved |= {Effect(Kind.REMEMBERS): proof} if proof else {}
        # Memory that nothing wrote holds what earlier calls left there, which looks like state.
        if any(effect.kind is Kind.UNINITIALIZED for effect in proved):
            proved = {e: proof for e, proof in proved.items() if e.kind is not Kind.REMEMBERS}
            unproved = [effect for effect in unproved if effect.kind is not Kind.REMEMBERS]
        crashes = Crashes(self.op, self.context, self.executor, self.settings)
        for kind in (Kind.CRASHES, Kind.FAULTS_DEVICE):
            if kind in kinds and (proof := crashes.evidence(kind)):
                proved[Effect(kind)] = proof
        return proved, unproved

    def _effects(self) -> list[Effect]:
        """Those worth proving. Faults of memory come first, since they bear on the others."""
        seen = set(self.context.failures)
        # A write that shows needs no page trick to tell of it.
        written = {e.argument for e in seen if e.kind in (Kind.WRITES, Kind.OVERRUNS)}
        seen -= {Effect(Kind.TOUCHES, name) for name in written}
        if self.context.reads_wildly:  # That alone makes results follow strides and earlier calls.
            seen = {e for e in seen if e.kind not in (Kind.REMEMBERS, Kind.IGNORES_STRIDES)}
        if self.context.written:  # Even a write that changes nothing in one call may in the next.
            seen.discard(Effect(Kind.REMEMBERS))
        wanted = (effect for effect in seen if effect.kind in self.settings.kinds)
        wanted = (effect for effect in wanted if not self._is_meant(effect))
        return sorted(wanted, key=lambda e: (e.marginal, e.kind not in MEMORY_FAULTS, e))

    def _is_meant(self, effect: Effect) -> bool:
        """Whether what one call showed of a gradient is no fault, in the light of the others."""
        known = self.context.differentiated
        if effect.kind is Kind.WRONG_GRADIENT:
            # With a coarse step, one call cannot tell rounding from a flat or a scaled function.
            rounding = set(map(_flags, self.context.failures.get(Effect(Kind.ROUNDS), ())))
            return rounding.issuperset(map(_flags, self.context.failures[effect]))
        if effect.kind is Kind.DROPS_GRADIENT:
            # PyTorch declares which of its arguments are not differentiable.
            return effect.argument not in known if self.op.is_builtin else not known
        if effect.kind is Kind.BACKWARD_RAISES:
            return effect.marginal and effect.argument not in known
        return effect.kind is Kind.LACKS_GRADIENT and bool(known)

    def _evidence(self, effect: Effect) -> Evidence | None:
        replay = Replay(self.context, self.executor, effect)
        judged = []
        for case in self._candidates(replay):
            judged.append(self._judged(minimize.minimized(case, replay, minimize.ORDINARY), replay))
            if not judged[-1][1]:
                break
        for case, oddity in sorted(judged, key=lambda pair: bool(pair[1])):
            minimal = minimize.minimized(case, replay, minimize.ALL)
            shrunk, its_oddity = self._judged(minimal, replay)
            choices = [(shrunk, its_oddity)] * (bool(its_oddity) == bool(oddity)) + [(case, oddity)]
            if not self._strays:
                brief = minimize.minimized(choices[0][0], replay, [minimize.unguarded])
                choices.insert(0, (brief, choices[0][1]))
            for chosen, odd in choices:
                if proof := self._proof(chosen, replay):
                    self._trusts_sizes |= bool(odd and odd.is_about_sizes)
                    # What an odd call takes is said by its oddity.
                    when = None if odd else condition(minimal, replay)
                    return replace(proof, condition=when, oddity=odd.text if odd else None)
        return None

    def _candidates(self, replay: Replay) -> list[Case]:
        """The least odd of the failing cases, and of those the earliest that differ in shape."""

        def oddness(execution: Execution) -> tuple[bool, int]:
            oddities = evident_oddities(execution.case, self.context, bool(self.op.reference))
            return not execution.returned, len(list(oddities))

        distinct: dict[object, Case] = {}
        for execution in sorted(replay.failures[:50], key=oddness):
            distinct.setdefault(
                tuple(s.shape for s in replay.domain.specs(execution.case)), execution.case
            )
        return list(distinct.values())[:_MOST_CANDIDATES]

    def _judged(self, case: Case, replay: Replay) -> tuple[Case, Oddity | None]:
        kind = replay.effect.kind
        # A reference says which calls are valid, and its CUDA kernel has to take them all.
        if needs_no_excuse(kind) or (self.op.reference and kind is not Kind.OVERRUNS):
            return case, None
        any_strides = bool(self.op.reference) or kind is Kind.IGNORES_STRIDES
        case, oddity = find_oddity(case, replay, any_strides, self._trusts_sizes)
        oddity = oddity or unvalidated(self.op, case, replay) or short_list(self.op, case, replay)
        return case, oddity or cause_of_garbage(self.op, case, replay)

    def _proof(self, case: Case, replay: Replay) -> Evidence | None:
        (execution,) = replay.executions([case])
        seen = execution.observation(replay.effect) if execution else None
        if not execution or not seen:
            return None
        fails = self.executor.fails
        script = next(
            filter(fails, reproducers(self.op, execution.case, seen, self.settings.seed)), None
        )
        # A wild write hits whatever lies there, so the proof must hold with the heap laid out anew.
        if not script or (self.context.may_be_corrupt and not fails(script, scattered=True)):
            return None
        return Evidence(seen.detail, None, script, seen.results)

    def unwritten(self, name: str, case: Case, calls: int) -> Evidence:
        detail = f"{name} was unchanged after each of {calls} calls"
        seen = Observation(Effect(Kind.LEAVES, name), detail, Place(name), detector="Writes")
        return Evidence(detail, None, next(reproducers(self.op, case, seen, self.settings.seed)))


def _flags(execution: Execution) -> tuple[object, ...]:
    """The arguments that may switch rounding on and off."""
    return tuple(v if type(v) in (bool, str) else v is None for v in execution.case.values())

"""Turn what the fuzzer saw into evidence: minimize it, find its condition, and prove it."""

from dataclasses import replace

from opgen.detectors.catalogue import reproducers
from opgen.detectors.gradients.base import floating_inputs
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Evidence, Kind
from opgen.executor.execution import STALLS, Execution, Executor, Settings, Status
from opgen.executor.sandbox import MEMORY_LIMIT
from opgen.fuzz import minimize
from opgen.fuzz.conditions import condition
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import MEMORY_FAULTS
from opgen.fuzz.oddities import MADE_UP, Oddity, evident_oddities
from opgen.fuzz.replay import Replay
from opgen.fuzz.unvalidated import unvalidated
from opgen.fuzz.wellformed import find_oddity, needs_no_excuse
from opgen.inputs.case import Case, Place, elements
from opgen.inputs.domain import INTEGERS
from opgen.repro.crash import backward_crash_script, crash_script, device_fault_script
from opgen.repro.script import Script
from opgen.targets.base import LoadedOp

_MOST_CANDIDATES = 3
# To run out of time or memory on an input that opgen has blown up is no fault.
_SMALL_CASE = 256


class Triage:
    """An effect counts only once a stand-alone script has shown it in a fresh process."""

    def __init__(
        self, op: LoadedOp, context: Context, executor: Executor, settings: Settings
    ) -> None:
        self.op, self.context, self.executor, self.settings = op, context, executor, settings
        kinds = {effect.kind for effect in context.failures}
        self.strays = not kinds.isdisjoint(MEMORY_FAULTS)
        self._trusts_sizes = False

    def effects(self) -> list[Effect]:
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
        """Whether one call's lack of a gradient is no fault, in the light of all the others."""
        known = self.context.differentiated
        if effect.kind is Kind.DROPS_GRADIENT:
            # PyTorch declares which of its arguments are not differentiable.
            return effect.argument not in known if self.op.is_builtin else not known
        if effect.kind is Kind.BACKWARD_RAISES:
            return effect.marginal and effect.argument not in known
        return effect.kind is Kind.LACKS_GRADIENT and bool(known)

    def evidence(self, effect: Effect) -> Evidence | None:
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
            if not self.strays:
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
        return case, oddity or unvalidated(self.op, case, replay)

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

    def crash(self, kind: Kind) -> Evidence | None:
        """A crash is not minimized, since each try would cost a process."""
        largest = max([_SMALL_CASE, *(elements(root.case) for root in self.context.roots)])
        deaths = [
            death
            for death in self.context.deaths
            if death.status not in STALLS or elements(death.case) <= largest
            if (death.status is Status.DEVICE_FAULT) == (kind is Kind.FAULTS_DEVICE)
        ]
        oddities = {id(death): self._odd_about_crash(death.case) for death in deaths}
        # A later call that timed out was not given its full time.
        first = self.context.deaths[:1]
        telling = (d for d in deaths if d.status is not Status.TIMEOUT or d in first)
        for death in sorted(telling, key=lambda d: bool(oddities[id(d)]))[:_MOST_CANDIDATES]:
            if (case := self.executor.fit(death.case)) is None:
                continue
            limit = 2 * MEMORY_LIMIT if death.status is Status.OUT_OF_MEMORY else None
            detail = f"the process {death.message}"
            script = Script(self.op, case, self.settings.seed)
            text = (
                device_fault_script(script, detail)
                if death.status is Status.DEVICE_FAULT
                else crash_script(script, detail, self.settings.timeout, limit)
            )
            has_stalled_twice = (
                death.status in STALLS and sum(d.status in STALLS for d in deaths) > 1
            )
            if has_stalled_twice or self.executor.fails(text):
                return Evidence(detail, None, text, oddity=oddities[id(death)])
            if death.status is Status.CRASH and (proof := self._backward_crash(case, detail)):
                return replace(proof, oddity=oddities[id(death)])
        return None

    def _backward_crash(self, case: Case, detail: str) -> Evidence | None:
        """The checks of gradients run a backward pass, and it may be that which dies."""
        if not self.op.has_autograd or self.op.is_builtin:
            return None
        inputs = (
            at for at in floating_inputs(self.op, case) if at.name not in self.op.domain.written
        )
        script, detail = Script(self.op, case, self.settings.seed), f"{detail} in the backward pass"
        text = backward_crash_script(script, inputs, detail, self.settings.timeout)
        return Evidence(detail, None, text) if self.executor.fails(text) else None

    def _odd_about_crash(self, case: Case) -> str | None:
        """With no call to spare, it is well-formed only if nothing in it could disagree."""
        domain = self.context.domain
        if case in self.context.samples or self.op.reference:
            return None
        for oddity in evident_oddities(case, self.context):
            return oddity.text
        specs, integers = domain.specs(case), domain.of_type(*INTEGERS)
        for name in (name for name in domain.inputs(case) if not elements({name: case[name]})):
            return f"`{name}` is empty" if len(specs) > 1 or integers else None
        is_simple = len({spec[:2] for spec in specs}) <= 1 and not any(
            "int" in s.dtype for s in specs[1:]
        )
        if is_simple and not integers:
            return None
        return MADE_UP

    def unwritten(self, name: str, case: Case, calls: int) -> Evidence:
        detail = f"{name} was unchanged after each of {calls} calls"
        seen = Observation(Effect(Kind.LEAVES, name), detail, Place(name), detector="Writes")
        return Evidence(detail, None, next(reproducers(self.op, case, seen, self.settings.seed)))

"""Prove that a kernel kills its process, or leaves its device unusable."""

from dataclasses import replace

from opgen.detectors.gradients.base import floating_inputs
from opgen.effects import Evidence, Kind
from opgen.executor.execution import STALLS, Execution, Executor, Settings, Status
from opgen.executor.sandbox import MEMORY_LIMIT
from opgen.fuzz.context import Context
from opgen.fuzz.oddities import MADE_UP, evident_oddities
from opgen.inputs.case import Case, elements
from opgen.inputs.domain import INTEGERS
from opgen.repro.crash import backward_crash_script, crash_script, device_fault_script
from opgen.repro.script import Script
from opgen.targets.base import LoadedOp

_MOST_CANDIDATES = 3
# To run out of time or memory on an input that opgen has blown up is no fault.
_SMALL_CASE = 256


class Crashes:
    """A crash is not minimized, since each try would cost a process."""

    def __init__(
        self, op: LoadedOp, context: Context, executor: Executor, settings: Settings
    ) -> None:
        self.op, self.context, self.executor, self.settings = op, context, executor, settings

    def evidence(self, kind: Kind) -> Evidence | None:
        largest = max([_SMALL_CASE, *(elements(root.case) for root in self.context.roots)])
        deaths = [
            death
            for death in self.context.deaths
            if death.status not in STALLS or elements(death.case) <= largest
            if (death.status is Status.DEVICE_FAULT) == (kind is Kind.FAULTS_DEVICE)
        ]
        stalls = sum(death.status in STALLS for death in deaths)
        # A later call that timed out was not given its full time.
        first = self.context.deaths[:1]
        telling = (d for d in deaths if d.status is not Status.TIMEOUT or d in first)
        judged = [(death, self._odd_about_crash(death.case)) for death in telling]
        for death, oddity in sorted(judged, key=lambda pair: bool(pair[1]))[:_MOST_CANDIDATES]:
            is_sure = death.status in STALLS and (stalls > 1 or oddity is not None)
            if proof := self._proof(death, is_sure):
                return replace(proof, oddity=oddity)
        return None

    def _proof(self, death: Execution, is_sure: bool) -> Evidence | None:
        """A stall `is_sure` if it has repeated, or has an evident cause. It is not run again."""
        if (case := self.executor.fit(death.case)) is None:
            return None
        detail, script = f"the process {death.message}", Script(self.op, case, self.settings.seed)
        if death.status is Status.DEVICE_FAULT:
            text = device_fault_script(script, detail)
        else:
            limit = 2 * MEMORY_LIMIT if death.status is Status.OUT_OF_MEMORY else None
            text = crash_script(script, detail, self.settings.timeout, limit)
        if is_sure or self.executor.fails(text):
            return Evidence(detail, None, text)
        return self._backward_crash(case, detail) if death.status is Status.CRASH else None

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

"""The loop: let a stage propose cases, run them, and keep each that shows a new feature.

An error message, a branch of Python code, a set of written arguments and a rank are all features.
So finding an input that the kernel accepts, and finding the trigger of a fault, are one mechanism.
"""

from collections.abc import Sequence
from itertools import islice

from opgen.detectors.observation import Depth
from opgen.effects import FAULTS, Counters, Effect, Kind
from opgen.executor.execution import Checks, Execution, Executor, Status
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry, Goal
from opgen.fuzz.feedback import Feedback
from opgen.fuzz.schedule import Job, Schedule
from opgen.fuzz.stages.base import Phase, Stage
from opgen.fuzz.stages.catalogue import STAGES
from opgen.fuzz.stages.finish import GROW
from opgen.inputs.case import Case, fingerprint, footprint

# The search runs no larger case. The kernel's own thresholds may still lead a mutation past it.
_LARGEST_GUESS = 1 << 17
_SPARE_CRASHES, _MOST_UNCOVERED, _MOST_RETRIES = 4, 24, 8
_QUICK_SECONDS = 0.005


class Fuzzer:
    """Fuzzes one op. What it has found is in `context` afterwards."""

    def __init__(
        self, context: Context, executor: Executor, stages: Sequence[Stage] = STAGES
    ) -> None:
        self.context, self.executor = context, executor
        self.first_goal = Goal(context.budget.search, context.budget.patience)
        self.counters: dict[str, Counters] = {}
        self._schedule = Schedule(context, stages)
        self._feedback = Feedback(context, self.first_goal)
        self._forgiven = self._retries = 0

    @property
    def is_cut_short(self) -> bool:
        """Whether it has stopped mutating, to keep its last crashes for the checks at the end."""
        return self._is_spent or (self._crashes_left <= _SPARE_CRASHES and bool(self.context.seeds))

    @property
    def _is_spent(self) -> bool:
        context = self.context
        # These calls reached a kernel that the emulator cannot run, and so would any other.
        uncovered = context.failures.get(Effect(Kind.HAS_NO_VERDICT), ())
        if len(uncovered) >= _MOST_UNCOVERED and not context.seeds:
            return True
        if not context.crashes:
            return False
        return (
            self._crashes_left <= 0 or context.stalls + (not context.seeds) >= context.budget.stalls
        )

    @property
    def _crashes_left(self) -> int:
        """Those of the search are forgiven once it has found a seed."""
        context = self.context
        forgiven = self._forgiven if self._forgiven and context.seeds else 0
        return context.budget.crashes + forgiven - sum(len(each.lost) for each in context.crashes)

    def run(self) -> None:
        context = self.context
        context.goals.append(self.first_goal)
        context.corpus.append(Entry(Execution({}, Status.SKIPPED), self.first_goal))
        for execution in self._execute(context.samples, Depth.THOROUGH, "samples"):
            if execution.returned:
                self._feedback.add_seed(execution, [self.first_goal], is_by_chance=False)
        self._loop()
        if not context.seeds and self._feedback.fallback:
            # Every call goes out of bounds or returns early. Its mutations may still show why.
            context.corpus.append(Entry(self._feedback.fallback, reached=self.first_goal))
            self._loop()

    def _loop(self) -> None:
        while not self._is_spent:
            earliest = Phase.FINISH if self.is_cut_short else Phase.GUESS
            if not (proposal := self._schedule.next_batch(earliest)):
                return
            self._run_batch(*proposal)

    def _run_batch(self, job: Job, batch: Sequence[Case]) -> None:
        stage, entry = job.stage, job.entry
        if goal := entry.goal:
            goal.calls += len(batch)
            batch = [c for c in batch if goal.allows(c) and footprint(c) <= _LARGEST_GUESS]
        least = Depth.SINGLE if stage is GROW else self.context.budget.least_depth
        # Python code may have a kernel compiled for any new call.
        is_quick = entry.execution.seconds < _QUICK_SECONDS and not self.context.budget.is_traced
        is_hurried = stage.keeps_work and is_quick
        executions = self._execute(batch, max(stage.depth, least), stage.name, is_hurried)
        self._schedule.charge(job, executions)
        is_by_chance = stage.phase is Phase.SEARCH
        goals = sum(self._feedback.keep(each, entry, is_by_chance) for each in executions)
        self._count(stage.name, Counters(goals=goals))

    def _execute(
        self, batch: Sequence[Case], depth: Depth, stage: str, is_hurried: bool = False
    ) -> list[Execution]:
        """Run the cases that have not been run to this depth, and record what they show."""
        context, executions, known = self.context, [], len(self.context.failures)
        cases = {
            key: case
            for case in batch
            if not (before := context.history.get(key := fingerprint(case)))
            or (before.returned and before.depth < depth)
            if footprint(case) <= context.budget.largest or case in context.samples
        }
        checks = Checks(depth, is_impatient=True) if is_hurried else context.checks(depth)
        for key, execution in zip(
            cases, self.executor.run([*cases.values()], checks), strict=False
        ):
            if execution.observation(Effect(Kind.BREAKS_CHECK)) and self._retries < _MOST_RETRIES:
                # A kernel that has corrupted the process can make opgen's own code fail.
                self._retries += 1
                self.executor.restart()
                (execution,) = self.executor.run([cases[key]], context.checks(depth))
            if key not in context.history or execution.returned:
                context.history[key] = context.history[fingerprint(execution.case)] = execution
            self._record(execution)
            executions.append(execution)
            if execution.lost and (self._is_spent if depth > Depth.THOROUGH else self.is_cut_short):
                break
        faults = sum(effect.kind in FAULTS for effect in islice(context.failures, known, None))
        self._count(stage, Counters(len(executions), faults=faults))
        return executions

    def _record(self, execution: Execution) -> None:
        context = self.context
        context.record(execution)
        context.generator.dictionary.add(execution.constants)
        if execution.progress:
            context.budget = context.budget.for_python()
        if not context.seeds:
            self._forgiven += len(execution.lost)

    def _count(self, stage: str, more: Counters) -> None:
        self.counters[stage] = Counters(
            *map(sum, zip(self.counters.get(stage, Counters()), more, strict=True))
        )

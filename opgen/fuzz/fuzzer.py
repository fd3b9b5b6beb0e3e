"""The loop: let a stage propose cases, run them, and keep each that shows a new feature.

An error message, a branch of Python code, a set of written arguments and a rank are all features.
So finding an input that the kernel accepts, and finding the trigger of a fault, are one mechanism.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from opgen.detectors.base import Depth
from opgen.effects import Counters
from opgen.executor.execution import (
    DEATHS,
    STALLS,
    Checks,
    Execution,
    Executor,
    InternalError,
    Status,
)
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import MEMORY_FAULTS, Entry, Goal, did_work, features
from opgen.fuzz.stages.base import Batches, Phase, Stage
from opgen.fuzz.stages.catalogue import STAGES
from opgen.fuzz.stages.finish import GROW
from opgen.inputs.case import Case, fingerprint, footprint, specs_in, specs_of
from opgen.inputs.clues import Clues
from opgen.inputs.strides import CONTIGUOUS

# The search runs no larger case. The kernel's own thresholds may still lead a mutation past it.
_LARGEST_GUESS = 1 << 17
# A lead from which another got further has mostly said what it had to say.
_PENALTY_OF_THE_PASSED = 6
# One error may stand for several conditions, so a lead now and then moves to meet them in turn.
_ODDS_OF_DRIFT = 0.1
# In calls. A lead that keeps killing the process waits for its turn so much longer.
_COST_OF_A_DEATH = 100
_SPARE_DEATHS = 4


@dataclass(eq=False)
class _Job:
    """One stage at work on one entry."""

    stage: Stage
    entry: Entry
    batches: Batches
    calls: int = 0

    def priority(self) -> tuple[Phase, float]:
        """The lowest goes next. Jobs that share a budget take turns, and others run in order."""
        stage, entry = self.stage, self.entry
        if stage.phase not in (Phase.SEARCH, Phase.EXPLORE):
            return stage.phase, 0.0
        penalty = _PENALTY_OF_THE_PASSED if entry.is_passed else 1
        return stage.phase, (8 + self.calls) * penalty / stage.weight / (1 + entry.depth) ** 2


class Fuzzer:
    """Fuzzes one op. What it has found is in `context` afterwards."""

    def __init__(
        self, context: Context, executor: Executor, stages: Sequence[Stage] = STAGES
    ) -> None:
        self.context, self.executor, self.stages = context, executor, stages
        self.first_goal = Goal(context.budget.search, context.budget.patience)
        self.counters: dict[str, Counters] = {}
        self._jobs: list[_Job] = []
        self._phase = Phase.SEED
        self._scheduled = self._forgiven = 0
        self._calls: Counter[Phase] = Counter()
        self._features: set[Hashable] = set()
        self._leads: dict[Hashable, Entry] = {}
        self._topics: dict[str, str] = {}
        self._fallback: Execution | None = None

    @property
    def is_cut_short(self) -> bool:
        """Whether it has stopped mutating, to keep its last deaths for the checks at the end."""
        return self.is_spent or (bool(self.context.roots) and self._deaths_left <= _SPARE_DEATHS)

    @property
    def is_spent(self) -> bool:
        """Whether the kernel has died too often. Deaths before the first root are forgiven then."""
        context = self.context
        stalls = sum(death.status in STALLS for death in context.deaths) + (not context.roots)
        return self._deaths_left <= 0 or stalls >= context.budget.stalls

    @property
    def _deaths_left(self) -> int:
        return self.context.budget.deaths + self._forgiven - len(self.context.deaths)

    def run(self) -> None:
        context = self.context
        context.goals.append(self.first_goal)
        context.corpus.append(Entry(Execution({}, Status.SKIPPED), self.first_goal))
        for execution in self._execute(context.samples, Depth.THOROUGH, "samples"):
            if execution.returned:
                self._add_root(execution, [self.first_goal])
        self._loop()
        if not context.roots and self._fallback:
            # Every call strays or returns early. Its mutations may still show why.
            context.corpus.append(Entry(self._fallback, reached=self.first_goal))
            self._loop()

    def _loop(self) -> None:
        while not (self.context.deaths and self.is_spent) and (job := self._next_job()):
            batch = next(job.batches, None)
            if batch is None:
                self._jobs.remove(job)
                continue
            self._phase = job.stage.phase
            job.calls += len(batch)
            if goal := job.entry.goal:
                goal.calls += len(batch)
                batch = [c for c in batch if goal.allows(c) and footprint(c) <= _LARGEST_GUESS]
            least = Depth.SINGLE if job.stage is GROW else self.context.budget.least_depth
            depth = max(job.stage.depth, least)
            goals = 0
            for execution in self._execute(batch, depth, job.stage.name):
                self._calls[job.stage.phase] += 1
                job.calls += _COST_OF_A_DEATH * (execution.status in DEATHS)
                goals += self._keep(execution, job.entry)
            self._count(job.stage.name, Counters(goals=goals))

    def _next_job(self) -> _Job | None:
        context = self.context
        for entry in context.corpus[self._scheduled :]:
            stages = (stage for stage in self.stages if stage.takes(entry, context))
            self._jobs += (_Job(stage, entry, _lazily(stage, entry, context)) for stage in stages)
        self._scheduled = len(context.corpus)
        may_explore = self._calls[Phase.EXPLORE] < context.budget.coverage
        is_ending = bool(context.deaths) and self.is_cut_short
        self._jobs = [
            job
            for job in self._jobs
            if (not job.entry.goal or job.entry.goal.is_open)
            and (not is_ending or job.stage.phase is Phase.FINISH)
            and (may_explore or job.stage.phase is not Phase.EXPLORE)
        ]
        return min(self._jobs, key=_Job.priority, default=None)

    def _execute(self, batch: Sequence[Case], depth: Depth, stage: str) -> list[Execution]:
        """Run the cases that have not been run to this depth, and record what they show."""
        context, executions, known = self.context, [], len(self.context.failures)
        cases = {
            key: case
            for case in batch
            if not (before := context.history.get(key := fingerprint(case)))
            or (before.returned and before.depth < depth)
            if footprint(case) <= context.budget.largest or case in context.samples
        }
        for key, execution in zip(
            cases, self.executor.run(list(cases.values()), context.checks(depth)), strict=False
        ):
            if execution.status is Status.INTERNAL_ERROR:
                execution = self._in_a_new_process(cases[key], depth)
            if key not in context.history or execution.returned:
                context.history[key] = context.history[fingerprint(execution.case)] = execution
            self._record(execution)
            executions.append(execution)
            if execution.status in DEATHS and self.is_spent:
                break
        self._count(stage, Counters(len(executions), effects=len(context.failures) - known))
        return executions

    def _in_a_new_process(self, case: Case, depth: Depth) -> Execution:
        """A kernel that corrupts memory can make opgen's own code fail, but not twice alike."""
        self.executor.restart()
        (execution,) = self.executor.run([case], Checks(depth))
        if execution.status is Status.INTERNAL_ERROR:
            raise InternalError(execution.message)
        return execution

    def _record(self, execution: Execution) -> None:
        context = self.context
        context.generator.dictionary.add(execution.constants)
        context.written.update(execution.written)
        if execution.progress:
            context.budget = context.budget.for_python()
        if execution.status in DEATHS:
            self.context.deaths.append(execution)
        for effect in dict.fromkeys(seen.effect for seen in execution.observations):
            context.failures[effect].append(execution)

    def _keep(self, execution: Execution, parent: Entry) -> int:
        """Add the case to the corpus if it is worth that. Returns the number of goals reached."""
        context, domain = self.context, self.context.domain
        goals = (
            [goal for goal in context.goals if not goal.is_reached] if execution.returned else []
        )
        if reached := [goal for goal in goals if goal.is_met_by(domain, execution)]:
            self._add_root(execution, reached)
        elif parent.goal and execution.status is not Status.SKIPPED:
            self._add_lead(execution, parent, parent.goal)
        elif execution.returned and (new := set(features(domain, execution)) - self._features):
            self._features |= new
            news = frozenset(kind for kind, _ in new)
            context.corpus.append(Entry(execution, news=news, depth=parent.depth + 1))
        return len(reached)

    def _add_root(self, execution: Execution, reached: list[Goal]) -> None:
        if not self.context.roots:
            self._forgiven = len(self.context.deaths)
        for goal in reached:
            goal.is_reached = True
        widest = max(reversed(reached), key=lambda goal: len(goal.given))
        self._features.update(features(self.context.domain, execution))
        self.context.corpus.append(
            Entry(execution, reached=widest, is_by_chance=self._phase is Phase.SEARCH)
        )

    def _add_lead(self, execution: Execution, parent: Entry, goal: Goal) -> None:
        context, clues = self.context, self._clues(execution)
        if execution.returned and goal is self.first_goal:
            self._settle_for(execution)
        # A message stays the same one, even if a string argument happens to be a word of it.
        topic = self._topics.setdefault(execution.message or clues.topic, clues.topic)
        key = goal, topic, execution.site, execution.progress, execution.written
        if known := self._leads.get(key):
            may_drift = self._phase is Phase.SEARCH and execution.status not in DEATHS
            if may_drift and context.generator.rng.random() < _ODDS_OF_DRIFT:
                known.execution, known.clues = execution, clues
            return
        is_further = not _is_setback(parent, execution, clues)
        parent.is_passed |= is_further and bool(parent.case)
        self._leads[key] = lead = Entry(execution, goal, clues=clues, depth=parent.depth + 1)
        context.corpus.append(lead)
        if is_further:
            goal.last_news = goal.calls
        else:
            lead.demote()

    def _clues(self, execution: Execution) -> Clues:
        """A call that strays points at the tensor concerned. A crash has nothing to learn from."""
        if execution.status is Status.REJECTED:
            return self.context.clues(execution)
        strayed = tuple(execution.arguments_of(*MEMORY_FAULTS))
        return Clues(f"{execution.status.name} {strayed}", strayed)

    def _settle_for(self, execution: Execution) -> None:
        """Keep the best call that falls short of the first goal, and search only a while longer."""
        domain, goal = self.context.domain, self.first_goal
        if not self._fallback or did_work(domain, execution) > did_work(domain, self._fallback):
            self._fallback = execution
            if did_work(domain, execution):
                goal.limit = min(goal.limit, goal.calls + 2 * self.context.budget.repair)

    def _count(self, stage: str, more: Counters) -> None:
        self.counters[stage] = Counters(
            *map(sum, zip(self.counters.get(stage, Counters()), more, strict=True))
        )


def _lazily(stage: Stage, entry: Entry, context: Context) -> Batches:
    """An earlier stage may yet simplify the entry."""
    yield from stage.propose(entry, context)


def _is_exotic(case: Case) -> bool:
    return any(s.layout != "dense" or s.strides not in CONTIGUOUS for s in specs_of(case))


def _is_setback(parent: Entry, execution: Execution, clues: Clues) -> bool:
    """Whether a new error comes from a check that the parent had passed."""
    before, site = parent.execution, execution.site
    if not parent.case or execution.status is not Status.REJECTED:
        return False
    if before.status is not Status.REJECTED:
        return True
    if _is_exotic(execution.case) and not _is_exotic(parent.case) and not parent.clues.layouts:
        return True
    if execution.progress != before.progress:
        return execution.progress < before.progress
    if site.frame == before.site.frame and site.line != before.site.line:
        return site.line < before.site.line
    # It asks for the very dtype or rank that was taken away.
    return any(
        (old.dtype != new.dtype and old.dtype in clues.dtypes[:1])
        or (len(old.shape) != len(new.shape) and len(old.shape) in clues.ranks)
        for name, value in execution.case.items()
        if value is not parent.case[name] and name in (clues.arguments or [name])
        for old, new in zip(specs_in(parent.case[name]), specs_in(value), strict=False)
    )

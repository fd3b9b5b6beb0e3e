"""Decide which stage works on which entry of the corpus next."""

from collections.abc import Sequence
from dataclasses import dataclass

from opgen.executor.execution import CRASHES, Execution
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry
from opgen.fuzz.stages.base import Batches, Phase, Stage
from opgen.inputs.case import Case

# An entry from which another got further has mostly said what it had to say.
_PENALTY_OF_THE_PASSED = 6
# In calls. With this head start, weights count from a job's first batch on.
_COST_OF_A_START = 8
# In calls. An entry that keeps killing the process waits for its turn so much longer.
_COST_OF_A_CRASH = 100


@dataclass(eq=False)
class Job:
    """One stage at work on one entry. `cost` is what it has spent, in calls."""

    stage: Stage
    entry: Entry
    batches: Batches
    cost: int = _COST_OF_A_START

    def priority(self) -> tuple[Phase, float]:
        """The lowest goes next. Jobs that share a budget take turns, and others run in order."""
        stage, entry = self.stage, self.entry
        if stage.phase not in (Phase.SEARCH, Phase.EXPLORE):
            return stage.phase, 0.0
        penalty = _PENALTY_OF_THE_PASSED if entry.is_passed else 1
        return stage.phase, self.cost * penalty / stage.weight / (1 + entry.depth) ** 2


class Schedule:
    """Has a job for each entry of the corpus and each stage that takes it."""

    def __init__(self, context: Context, stages: Sequence[Stage]) -> None:
        self.context, self.stages = context, stages
        self._jobs: list[Job] = []
        self._scheduled = self._explored = 0

    def next_batch(self, earliest: Phase) -> tuple[Job, Sequence[Case]] | None:
        """The most urgent job of the `earliest` phase or a later one, and what it proposes."""
        while job := self._most_urgent(earliest):
            if (batch := next(job.batches, None)) is not None:
                job.cost += len(batch)
                return job, batch
            self._jobs.remove(job)
        return None

    def charge(self, job: Job, executions: Sequence[Execution]) -> None:
        job.cost += _COST_OF_A_CRASH * sum(each.status in CRASHES for each in executions)
        self._explored += len(executions) if job.stage.phase is Phase.EXPLORE else 0

    def _most_urgent(self, earliest: Phase) -> Job | None:
        context = self.context
        for entry in context.corpus[self._scheduled :]:
            stages = (stage for stage in self.stages if stage.takes(entry, context))
            self._jobs += (Job(stage, entry, _lazily(stage, entry, context)) for stage in stages)
        self._scheduled = len(context.corpus)
        may_explore = self._explored < context.budget.coverage
        self._jobs = [
            job
            for job in self._jobs
            if job.stage.phase >= earliest
            and (not job.entry.goal or job.entry.goal.is_open)
            and (may_explore or job.stage.phase is not Phase.EXPLORE)
        ]
        return min(self._jobs, key=Job.priority, default=None)


def _lazily(stage: Stage, entry: Entry, context: Context) -> Batches:
    """An earlier stage may yet simplify the entry."""
    yield from stage.propose(entry, context)

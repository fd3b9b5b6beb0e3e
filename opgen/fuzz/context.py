"""What the fuzzer knows about one op, which its stages read and add to."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from opgen.detectors.observation import Depth
from opgen.effects import OUT_OF_BOUNDS, Effect, Kind
from opgen.executor.execution import CRASHES, STALLS, Checks, Execution, Status
from opgen.fuzz.budget import Budget
from opgen.fuzz.corpus import Entry, Goal
from opgen.inputs.case import Case, fingerprint, specs_of
from opgen.inputs.clues import Clues, clues_for
from opgen.inputs.constraints import Solver
from opgen.inputs.domain import Domain
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.generator import Generator
from opgen.inputs.mutators import Mutator
from opgen.inputs.strides import CONTIGUOUS
from opgen.sources.hints.model import KernelHints

# So many crashes rule out the edits of one family or of one value, and those of a whole facet.
_CRASHES_OF_A_KIND, _CRASHES_OF_A_FACET = 2, 8


@dataclass
class Context:
    """`samples` are the user's calls, and `borrowed` those that similar ops accepted.

    `hints` are from the kernel's source, and `depths` those at which some selected check applies.
    `history` has every execution by the fingerprint of its case, and `failures` those that showed
    each effect. `accepted` are the edits that kept a seed valid, and `fatal_edits` those that
    killed the process while a call was shrunk.
    """

    domain: Domain
    generator: Generator
    budget: Budget
    samples: Sequence[Case] = ()
    borrowed: Sequence[Case] = ()
    hints: KernelHints = field(default_factory=KernelHints)
    depths: frozenset[Depth] = frozenset(Depth)
    corpus: list[Entry] = field(default_factory=list)
    goals: list[Goal] = field(default_factory=list)
    history: dict[object, Execution] = field(default_factory=dict)
    failures: defaultdict[Effect, list[Execution]] = field(
        default_factory=lambda: defaultdict(list)
    )
    crashes: list[Execution] = field(default_factory=list)
    written: set[str] = field(default_factory=set)
    accepted: dict[Edit, None] = field(default_factory=dict)
    fatal_edits: set[Edit] = field(default_factory=set)
    _fatal: Counter[Hashable] = field(default_factory=Counter)

    @property
    def mutator(self) -> Mutator:
        return Mutator(self.generator, self.budget.wide)

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.generator, self.hints)

    @property
    def seeds(self) -> list[Entry]:
        return [entry for entry in self.corpus if entry.reached]

    @property
    def may_be_corrupt(self) -> bool:
        """Whether the kernel has written outside its tensors, or died."""
        return bool(self.crashes) or any(e.kind is Kind.OUT_OF_BOUNDS_WRITE for e in self.failures)

    @property
    def goes_out_of_bounds(self) -> bool:
        return any(effect.kind in OUT_OF_BOUNDS for effect in self.failures)

    @property
    def stalls(self) -> int:
        return sum(status in STALLS for crash in self.crashes for status in crash.lost)

    @property
    def reads_wildly(self) -> bool:
        """Whether it has read outside contiguous tensors. Further out lies the rest of the heap."""
        return any(
            all(spec.strides in CONTIGUOUS for spec in specs_of(execution.case))
            for effect, executions in self.failures.items()
            if effect.kind is Kind.OUT_OF_BOUNDS_READ and not effect.marginal
            for execution in executions
        )

    @property
    def differentiated(self) -> frozenset[str]:
        """The arguments that have had a gradient in some call."""
        names = (effect.argument for effect in self.failures if effect.kind is Kind.DIFFERENTIATES)
        return frozenset(filter(None, names))

    def checks(self, depth: Depth, *focus: Kind) -> Checks:
        """All crashes of an op make one finding, so only the first is worth a long wait."""
        is_impatient = self.stalls if self.budget.is_traced else self.crashes
        return Checks(depth, focus, is_impatient=bool(is_impatient))

    def record(self, execution: Execution) -> None:
        """Keep what a call showed."""
        self.written.update(execution.written)
        if execution.lost:
            self.crashes.append(execution)
        for effect in dict.fromkeys(seen.effect for seen in execution.observations):
            self.failures[effect].append(execution)

    def record_crash(self, execution: Execution) -> None:
        """For the judge's own calls, which must not add to the witnesses that it is reading."""
        if execution.status is Status.CRASH:
            self.history.setdefault(fingerprint(execution.case), execution)
        crashes = (seen for seen in execution.observations if seen.effect.kind is Kind.CRASHES)
        if (seen := next(crashes, None)) and all(e.kind is not Kind.CRASHES for e in self.failures):
            self.history[fingerprint(execution.case)] = execution
            self.failures[seen.effect].append(execution)

    def accepted_calls(self) -> list[Execution]:
        """Each once: the history has a call under its case both before and after fitting."""
        return list({id(each): each for each in self.history.values() if each.returned}.values())

    def execution(self, case: Case) -> Execution | None:
        return self.history.get(fingerprint(case))

    def clues(self, execution: Execution) -> Clues:
        return clues_for(execution.message, execution.case, self.domain.names, self.domain.dtypes)

    def pursue(self, goal: Goal, *starts: Execution | None) -> None:
        """Search for a goal, from cases that fell short of it."""
        if goal not in self.goals:
            self.goals.append(goal)
        self.corpus += (Entry(s, goal, clues=self.clues(s)) for s in starts if s and goal.is_open)

    def note(self, edit: Edit, execution: Execution) -> None:
        """Keep what an edit of a valid case came to."""
        if execution.returned:
            self.accepted[edit] = None
        elif execution.status in CRASHES:
            weight = _CRASHES_OF_A_KIND if execution.status in STALLS else 1
            self._fatal.update(dict.fromkeys((edit.family, _kind(edit), edit.facet), weight))

    def is_fatal(self, edit: Edit) -> bool:
        """Whether edits like it have killed the process too often to go on with them."""
        crashes = self._fatal
        return bool(crashes) and (
            max(crashes[edit.family], crashes[_kind(edit)]) >= _CRASHES_OF_A_KIND
            or (crashes[edit.facet] >= _CRASHES_OF_A_FACET and edit.facet is not Facet.VALUE)
        )


def _kind(edit: Edit) -> Hashable:
    """A flag or a mode means something else to each argument, and a negative number does not."""
    is_wild = edit.facet is not Facet.VALUE or (type(edit.value) is int and edit.value < 0)
    return (edit.facet, "of any argument", edit.value) if is_wild else edit

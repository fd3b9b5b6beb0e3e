"""The last stages, whose calls are costly or may corrupt the process."""

from collections.abc import Iterator

from opgen.detectors.observation import Depth
from opgen.effects import OUT_OF_BOUNDS
from opgen.executor.execution import Execution
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry, did_work
from opgen.fuzz.stages.base import Batches, Phase, Stage, is_first_seed
from opgen.inputs.case import Case, specs_in
from opgen.inputs.edits import Edit, Facet

_LARGE_SIZES = (1_100, 70_000)
# A result counts as at least this many elements, since each costs a tensor.
_COST_OF_A_RESULT, _LARGEST_GROWN_RESULT = 64, 1 << 14
_MOST_PARTS, _MOST_DEEP_SEEDS = 4, 3


def _grow(entry: Entry, context: Context) -> Batches:
    """Lengthen the inputs in steps, for as long as the results grow no faster than they do."""
    specs, is_wide = context.domain.specs(entry.case), context.budget.wide
    largest = max(specs, key=lambda spec: spec.numel, default=None)
    if not context.budget.grows or not largest or not largest.shape or not largest.numel:
        return
    for old in dict.fromkeys((largest.shape[0], largest.shape[-1])[: 1 + is_wide]):
        power = max(spec.shape.count(old) for spec in specs)
        numel, result = largest.numel, _size_of_results(entry.execution)
        for target in (target for target in _LARGE_SIZES if target > largest.numel):
            new = int(old * (target / largest.numel) ** (1 / power)) + 1
            grown = None
            for edit in context.mutator.resized(entry.case, ((old, new),)):
                if not (grown and grown.returned):
                    yield [case := edit.apply(entry.case)]
                    grown = context.execution(case)
            size = _size_of_results(grown) if grown and grown.returned else None
            is_costly = (power > 1 or len(largest.shape) > 2) and not is_wide
            if (
                size is None
                or is_costly
                or size > min(4 * result * target / numel, _LARGEST_GROWN_RESULT)
            ):
                break
            numel, result = target, size


def _size_of_results(execution: Execution) -> int:
    results = execution.results
    return max(sum(result.numel for result in results), len(results) * _COST_OF_A_RESULT, 1)


def _margins(entry: Entry, context: Context) -> Batches:
    """A difference that is marginal with NaN in every tensor may be plain with NaN in one."""
    marginal = [e for effect, seen in context.failures.items() if effect.marginal for e in seen[:3]]
    for case in (execution.case for execution in marginal):
        names = context.domain.inputs(case)[:_MOST_PARTS]
        yield [
            Edit(Facet.FILL, (name,), specs_in(case[name])[0].fill).apply(entry.case)
            for name in names
        ]


def _deep(entry: Entry, context: Context) -> Batches:
    """The few cases that get the costly checks: some seeds, with sizes that are odd and unequal."""
    for seed in context.seeds[:_MOST_DEEP_SEEDS]:
        yield [seed.case, *list(_with_odd_sizes(seed.case, context))[:1]]


def _with_odd_sizes(case: Case, context: Context) -> Iterator[Case]:
    change = tuple((old, old * 2 + 1) for old in context.domain.sizes(case) if old > 1)
    for edit in context.mutator.resized(case, change):
        execution = context.execution(odd := edit.apply(case))
        if (
            execution
            and did_work(context.domain, execution)
            and not execution.arguments_of(*OUT_OF_BOUNDS)
        ):
            yield odd


def _unguarded(entry: Entry, context: Context) -> Batches:
    """Each seed with tensors that own their buffers, unless the kernel would corrupt the heap."""
    if not any(effect.kind in OUT_OF_BOUNDS for effect in context.failures):
        yield [
            Edit(Facet.STRIDES, tuple(seed.case), "plain").apply(seed.case)
            for seed in context.seeds
        ]


GROW = Stage("grow", Phase.COMBINE, is_first_seed, _grow, Depth.USUAL)
MARGINS = Stage("margins", Phase.COMBINE, is_first_seed, _margins, Depth.USUAL, weight=0.001)
DEEP = Stage("deep", Phase.FINISH, is_first_seed, _deep, Depth.DEEP)
UNGUARDED = Stage("unguarded", Phase.FINISH, is_first_seed, _unguarded, Depth.USUAL)

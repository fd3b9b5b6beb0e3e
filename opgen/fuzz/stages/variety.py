"""Stages that pick accepted calls of each kind from the history, for the costlier checks."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice

from opgen.detectors.observation import Depth
from opgen.effects import OUT_OF_BOUNDS, Effect, Kind
from opgen.executor.execution import Execution
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry, did_work
from opgen.fuzz.stages.base import Batches, Phase, Stage, is_first_seed
from opgen.inputs.case import Case, elements, specs_in, specs_of
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.strides import CONTIGUOUS

_MOST_RANKINGS, _MOST_MODES, _MOST_RESIZES = 6, 3, 3
_LARGEST_CASE = 4096


def _one_of_each(
    executions: Iterable[Execution], context: Context, kind: Callable[[Execution], Hashable]
) -> Iterator[Case]:
    """The first ordinary call of each kind."""
    known = set()
    for execution in executions:
        if execution.returned and (key := kind(execution)) not in known:
            specs = specs_of(execution.case)
            if (
                all(spec.layout == "dense" and spec.strides in CONTIGUOUS for spec in specs)
                and did_work(context.domain, execution)
                and not execution.arguments_of(*OUT_OF_BOUNDS)
                and elements(execution.case) <= _LARGEST_CASE
            ):
                known.add(key)
                yield execution.case


def _destinations(entry: Entry, context: Context) -> Batches:
    """A kernel picks its path by the ranks of its inputs, and each path meets a strided `out`."""

    def ranks(execution: Execution) -> Hashable:
        return tuple([len(spec.shape) for spec in context.domain.specs(execution.case)])

    cases = _one_of_each(list(context.history.values()), context, ranks)
    gapped = Edit(Facet.STRIDES, context.domain.fitted, "gapped")
    yield [gapped.apply(case) for case in islice(cases, _MOST_RANKINGS)]


def _has_destinations(entry: Entry, context: Context) -> bool:
    domain = context.domain
    return is_first_seed(entry, context) and bool(domain.fitted and domain.inputs(entry.case)[1:])


def _modes(entry: Entry, context: Context) -> Batches:
    """Calls that resize an argument, and calls in another mode than any seed's."""

    def mode(execution: Execution) -> Hashable:
        values = execution.case.values()
        return execution.written, *(v if type(v) in (bool, str) else v is None for v in values)

    def growth(execution: Execution) -> Hashable:
        """The compiler's copy into a larger tensor may broadcast, and into a smaller one raises."""
        written = [s.numel for name in execution.written for s in specs_in(execution.case[name])]
        inputs = [spec.numel for spec in specs_of(execution.case)]
        return mode(execution), max(written, default=0) == max(inputs)

    resizing = context.failures.get(Effect(Kind.RESIZES), [])
    yield list(islice(_one_of_each(resizing, context, growth), _MOST_RESIZES))
    usual = {mode(seed.execution) for seed in context.seeds[:3]}
    others = [each for each in context.history.values() if mode(each) not in usual]
    yield list(islice(_one_of_each(others, context, mode), _MOST_MODES))


def _may_be_compiled(entry: Entry, context: Context) -> bool:
    is_custom_torch_op = context.domain.resizes_out and context.budget.wide
    return is_first_seed(entry, context) and is_custom_torch_op and Depth.DEEP in context.depths


DESTINATIONS = Stage("destinations", Phase.COMBINE, _has_destinations, _destinations, Depth.USUAL)
MODES = Stage("modes", Phase.FINISH, _may_be_compiled, _modes, Depth.DEEP)

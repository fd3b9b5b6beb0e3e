"""The stage that gives the extended checks a few accepted calls, as unlike as they can be."""

from collections.abc import Hashable, Iterator

from opgen.detectors.observation import Depth
from opgen.effects import OUT_OF_BOUNDS
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry, did_work
from opgen.fuzz.stages.base import Batches, Phase, Stage, is_first_seed
from opgen.inputs.case import Case, elements, specs_in, specs_of
from opgen.inputs.fills import EXTREME_FILLS

_LARGEST_CASE = 1 << 14
# The kinds of trait, from those that most often lead to other code.
_MODE, _SHAPE, _TENSOR, _NUMBER = range(4)

Trait = tuple[int, str, Hashable]


def _traits(case: Case) -> Iterator[Trait]:
    specs, flags = specs_of(case), []
    for name, value in case.items():
        if not (own := specs_in(value)):
            is_number = type(value) in (int, float, tuple) and value not in (0, 1, -1)
            yield _NUMBER if is_number else _MODE, name, value
            if value is True:
                flags.append(name)
            continue
        (shape, dtype, fill, strides, _), first = own[0], specs[0].shape
        yield _MODE, name, len(own)
        yield _SHAPE, name, (len(shape), shape == first)
        yield _SHAPE, name, ("square", len(set(shape[-2:])) == 1, 1 in shape)
        yield _SHAPE, name, ("size", own[0].numel.bit_length() // 3)
        yield from ((_TENSOR, name, each) for each in (dtype, fill, strides))
    yield _MODE, "", tuple(flags)


def varied(context: Context, most: int) -> list[Case]:
    """The seeds, and accepted cases of which each has a trait that none before it has."""
    executions = {id(execution): execution for execution in context.history.values()}.values()
    cases = [seed.case for seed in context.seeds] + [
        execution.case
        for execution in executions
        if execution.returned and _is_moderate(execution.case)
        if did_work(context.domain, execution) and not execution.arguments_of(*OUT_OF_BOUNDS)
    ]
    known: set[Trait] = set()
    kinds: list[list[Case]] = [[] for _ in range(_NUMBER + 1)]
    for case in cases:
        if new := set(_traits(case)) - known:
            known |= new
            kinds[min(trait[0] for trait in new)].append(case)
    # Each kind takes its turn, and gives up cases evenly if there are too many.
    chosen: list[Case] = []
    for position, group in enumerate(sorted(kinds, key=len)):
        share = min(len(group), (most - len(chosen)) // (len(kinds) - position))
        chosen += (group[index * len(group) // share] for index in range(share))
    return chosen


def _is_moderate(case: Case) -> bool:
    is_plain = all(s.layout == "dense" and s.fill not in EXTREME_FILLS for s in specs_of(case))
    return is_plain and elements(case) <= _LARGEST_CASE


def _survey(entry: Entry, context: Context) -> Batches:
    if Depth.EXTENDED in context.depths and context.budget.survey:
        yield varied(context, context.budget.survey)


SURVEY = Stage("survey", Phase.FINISH, is_first_seed, _survey, Depth.EXTENDED)

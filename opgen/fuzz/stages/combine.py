"""Stages for faults that take two things at once: a flag and a dtype, strides and a mode."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import combinations, islice

from opgen.detectors.observation import Depth
from opgen.effects import FAULTS
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry
from opgen.fuzz.stages.base import Batches, Phase, Stage, batched, is_first_seed
from opgen.fuzz.stages.mutate import is_salient
from opgen.inputs.case import Case, elements
from opgen.inputs.edits import Edit, Facet, applied

_BATCH = 32
_LARGEST_MIXED, _LARGEST_SIZE = 2048, 256
_EDITS_IN_A_MIX = (2, 3, 3, 4)
_WEIGHT_OF_THE_SALIENT = 4


def _axis_of(edit: Edit) -> Hashable:
    """Edits on one axis are alternatives, and those on two can be combined."""
    return edit.names if edit.facet is Facet.VALUE else edit.facet


def _combinable(context: Context) -> list[Edit]:
    return [
        edit
        for edit in context.accepted
        if edit.facet is not Facet.RANK
        and not (edit.facet is Facet.SIZES and any(new > _LARGEST_SIZE for _, new in edit.value))
    ]


def _pairs(entry: Entry, context: Context) -> Batches:
    """Salient edits in pairs, with nothing else changed, so that none is left to chance."""
    flags, edits = context.mutator.flags(entry.case), _combinable(context)
    salient = list(dict.fromkeys((*flags, *(e for e in edits if is_salient(e, context)))))
    if context.budget.wide:
        main = context.domain.alike(entry.case)[:1]
        salient += (
            e for e in edits if e.facet is Facet.DTYPE and e.names in main and e not in salient
        )

    def pairs() -> Iterator[tuple[Edit, ...]]:
        yield from combinations(flags, 2)
        # Every pair of the first few comes before any pair with a later one.
        for index, later in enumerate(salient):
            yield from ((e, later) for e in salient[:index] if _axis_of(e) != _axis_of(later))

    chosen = (flags, *islice(pairs(), context.budget.pairs + len(flags) ** 2 // 2))
    yield from batched((applied(entry.case, *each) for each in chosen), _BATCH)


def _mixes(entry: Entry, context: Context) -> Batches:
    """A few random edits at once, on any seed and at any rank."""
    if not context.budget.wide and not any(e.kind in FAULTS for e in context.failures):
        return  # Faults come in clusters, and no single edit has shown one.
    rng = context.generator.rng
    axes: defaultdict[Hashable, list[Edit]] = defaultdict(list)
    for edit in _combinable(context):
        axes[_axis_of(edit)] += [edit] * (
            _WEIGHT_OF_THE_SALIENT if is_salient(edit, context) else 1
        )
    bases = [each.case for each in context.corpus if each.reached or "rank" in each.news]

    def draw() -> Iterator[Case]:
        for _ in range(context.budget.mixes):
            chosen = rng.sample(list(axes.values()), min(len(axes), rng.choice(_EDITS_IN_A_MIX)))
            base = rng.choice(bases)
            case = applied(base, *map(rng.choice, chosen))
            if elements(case) <= max(_LARGEST_MIXED, 2 * elements(base)):
                yield case

    yield from batched(draw(), _BATCH)


PAIRS = Stage("pairs", Phase.COMBINE, is_first_seed, _pairs, Depth.USUAL)
MIXES = Stage("mixes", Phase.COMBINE, is_first_seed, _mixes, Depth.USUAL)

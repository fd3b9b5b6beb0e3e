"""The stage for CUDA kernels, whose faults show at the edges of warps, blocks and vectors."""

from collections.abc import Iterator
from itertools import islice

from opgen.detectors.observation import Depth
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry
from opgen.fuzz.stages.base import Batches, Phase, Stage, is_first_seed
from opgen.inputs.case import Case, elements, specs_in
from opgen.inputs.edits import Edit, Facet, Resizing

# Each is past a usual size of block, the last past the largest. None fills its last warp or vector.
_RAGGED = (67, 259, 1061)
# A kernel that tests the size, and forgets the address, takes its vector path for these.
_ROUND = (64, 1088)
_LARGEST = 1 << 14
# More elements than 256 blocks of 256 threads, or than shared memory holds. They go in the last
# dimension, since a block for each of so many rows would take the host many seconds.
_LONG = 70_001


def _cases(seed: Case, context: Context) -> Iterator[Case]:
    sizes = [size for size in reversed(context.domain.sizes(seed)) if size > 1]
    # Several tiles along every dimension at once, and not equally many.
    yield from _resized(seed, tuple((old, 16 * old + 5) for old in sizes), context)
    dtypes = [edit for edit in context.accepted if edit.facet is Facet.DTYPE]
    # A sum that is kept in half precision stops growing after a few thousand terms.
    for edit in [edit for edit in dtypes if edit.value in ("float16", "bfloat16")]:
        yield from _long(edit.apply(seed), _LONG // 2, context)
    for new in (*_ROUND, *_RAGGED):
        for old in sizes:
            for case in _resized(seed, ((old, new),), context):
                yield case
                yield from _unaligned(case, context) if new in _ROUND else ()
    yield from _long(seed, _LONG, context)
    # A half-precision path has vectors, and tails, of its own.
    for edit in dtypes:
        if edit.value in ("float16", "bfloat16", "float64") and sizes:
            for new in (_ROUND[0], _RAGGED[0]):
                for case in _resized(edit.apply(seed), ((sizes[0], new),), context):
                    yield from islice(_unaligned(case, context), 1) if new in _ROUND else [case]


def _long(case: Case, count: int, context: Context) -> list[Case]:
    longest = max(context.domain.specs(case), key=lambda spec: spec.numel, default=None)
    if not (longest and longest.numel and longest.shape):
        return []
    old = longest.shape[-1]
    return _resized(case, ((old, count * old // longest.numel | 1),), context, 8 * count)


def _resized(case: Case, change: Resizing, context: Context, most: int = _LARGEST) -> list[Case]:
    cases = [edit.apply(case) for edit in context.mutator.resized(case, change)]
    # One size may be a multiple of another, and then has to follow it.
    if (mended := context.solver.mend(cases[0], case)) not in cases:
        cases.append(mended)
    return [each for each in cases if elements(each) <= most]


def _unaligned(case: Case, context: Context) -> Iterator[Case]:
    """Contiguous tensors that start one element into their buffers: all of them, then each."""
    edit = Edit(Facet.STRIDES, tuple(name for name in case if specs_in(case[name])), "offset")
    return (each.apply(case) for each in dict.fromkeys((edit, *edit.parts())))


def _launches(entry: Entry, context: Context) -> Batches:
    # An optional tensor, or a mode, may have a kernel of its own.
    for seed in context.seeds:
        most = context.budget.launches // (1 if seed is entry else context.budget.variations)
        yield list(islice(_cases(seed.case, context), most))


def _takes(entry: Entry, context: Context) -> bool:
    return bool(context.budget.launches) and is_first_seed(entry, context)


LAUNCHES = Stage("launches", Phase.COMBINE, _takes, _launches, Depth.USUAL)

"""Doubts about a call on which a kernel went outside its tensors."""

from collections import Counter
from collections.abc import Iterator
from itertools import permutations
from math import prod

from opgen.dtypes import is_inexact
from opgen.effects import Kind
from opgen.executor.execution import Status
from opgen.fuzz.replay import Replay
from opgen.fuzz.validity.base import (
    INDEX_DTYPES,
    UNKNOWN,
    Invalid,
    Topic,
    is_sampled,
    made_up_lengths,
    paired_sizes,
    positions_in,
    replaced,
    role_of_number,
    strided,
    wrong_number,
    wrong_positions,
)
from opgen.inputs.case import Case, Segments, TensorSpec, map_specs, specs_in, specs_of
from opgen.inputs.domain import INTEGERS
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.strides import Shape
from opgen.targets.base import LoadedOp

# Scaled by the first, a size is still no multiple of a block. Scaled by the second, it is.
_RAGGED, _ROUND = 65, 64
_MOST_ENLARGED = 8
# So many numbers describe the tensors, and pick no mode.
_MANY_NUMBERS = 3


def too_little_room(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """A kernel that is content with more room was given too little, unless the sizes did agree."""
    domain, context = op.domain, replay.context
    inputs = sorted(domain.inputs(case), key=lambda name: name != replay.effect.argument)
    roomier = (n for n in inputs[:_MOST_ENLARGED] if replay.is_ended_by(case, _enlarged(case, n)))
    cramped = next(roomier, None)
    for doubt in _wrong_values(op, case, replay, inputs, bool(cramped)):
        if not is_sampled(doubt.repairs[0].names[0], case, context):
            yield doubt._replace(topic=Topic.SIZES) if cramped else doubt
    # If the read shows in the results, they matched a contiguous call's only by chance.
    if replay.effect.kind is Kind.OUT_OF_BOUNDS_READ and not replay.sees_accesses:
        yield from strided(case, context)
    shapes = [[spec.shape for spec in domain.specs(each)] for each in (case, *context.samples)]
    if len(shapes[0]) > 1 and shapes[0] not in shapes[1:]:
        for doubt in _wrong_sizes(op, case, replay, cramped):
            yield doubt._replace(topic=Topic.SIZES)
    if any(each and each.status is Status.REJECTED for each in replay.executions([case])):
        yield Invalid("the kernel refuses the call, but only afterwards")


def flawed_twice(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """A sanitizer stops at the first fault, so no one repair ends those of a call with two flaws.

    These repairs give the kernel no more to do, so a fault that they uncover was there before.
    """
    for name in positions_in(case, op.domain):
        doubt = wrong_positions(name, spec := specs_in(case[name])[0])
        if not isinstance(spec.fill, Segments) and replay.is_displaced_by(case, doubt.repairs):
            yield doubt._replace(repairs=())
    for seed in replay.context.seeds[:1]:
        inputs = [name for name in op.domain.inputs(case) if specs_in(seed.case[name])]
        was, now = ({n: specs_in(each[n])[0].shape for n in inputs} for each in (seed.case, case))
        for name, other in permutations(inputs[:_MOST_ENLARGED], 2):
            is_behind = was[name] == was[other] and prod(now[name]) < prod(now[other])
            if is_behind and replay.is_displaced_by(case, [_reshaped(case, name, now[other])]):
                yield _too_small(name, case)._replace(topic=Topic.SIZES)


def past_the_rows(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """Offsets were cut to fit some size, which need not be the one that the kernel means."""
    inputs, left = op.domain.inputs(case), replay.effect.argument
    if left not in inputs:
        return
    rows = next((size for size in specs_in(case[left])[0].shape if size > 1), 1)
    for name in inputs:
        cut = specs_in(case[name])[0].fill
        if name != left and isinstance(cut, Segments) and cut.total > rows:
            recut = Edit(Facet.FILL, (name,), cut._replace(total=rows))
            if not replay.shows(recut.apply(case)):
                yield Invalid(f"`{name}` reaches past the rows of `{left}`", (), Topic.SIZES)


def past_the_guard_bands(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """A kernel that has read outside its tensors may read what earlier calls left on the heap."""
    context = replay.context
    if not context.reads_wildly:
        return
    # Where made-up integers say how far it reads, no amount of room need be enough.
    if op.is_compiled and (made_up_lengths(case, context) or positions_in(case, op.domain)):
        yield UNKNOWN
    for name in op.domain.inputs(case)[:_MOST_ENLARGED]:
        yield _too_small(name, case)._replace(repairs=_enlarged(case, name), topic=Topic.SIZES)


def _wrong_values(
    op: LoadedOp, case: Case, replay: Replay, inputs: list[str], is_cramped: bool
) -> Iterator[Invalid]:
    domain, (kind, left) = replay.domain, (replay.effect.kind, replay.effect.argument)
    specs = {name: specs_in(case[name])[0] for name in inputs}
    # Integers whose values decide whether an access is in bounds are indices, whatever their name.
    wide = (name for name in inputs if specs[name].dtype in INDEX_DTYPES)
    for name in dict.fromkeys((*positions_in(case, domain), *wide)):
        # On the host, other values in a tensor may just hide that it is overrun.
        may_hide = name == left and not op.backend.is_emulated
        if not may_hide and (is_cramped or not isinstance(specs[name].fill, Segments)):
            yield wrong_positions(name, specs[name])
    floats = tuple(name for name in inputs if is_inexact(specs[name].dtype))
    # Floats may be positions too, as a box's are. Zeros would hide a read by multiplying it away.
    for name in floats if kind is Kind.OUT_OF_BOUNDS_READ else ():
        if name not in (left, domain.inputs(case)[0]):
            yield Invalid(
                f"`{name}` holds numbers out of range", [Edit(Facet.FILL, (name,), "unit")]
            )
    integers = domain.of_type(*INTEGERS)
    numbers = [n for n in integers if case[n] and role_of_number(n) != "axis"]
    if is_cramped or len(numbers) >= _MANY_NUMBERS:
        yield from (wrong_number(name, case[name]) for name in numbers)
    # It may read a wider dtype. The last block of a loop in its own is in bounds at a round size.
    if kind is Kind.OUT_OF_BOUNDS_READ and left in specs and specs[left].dtype != "float32":
        rounded = Edit(Facet.AXIS, (left,), (-1, _ROUND)).apply(case)
        if specs[left].dtype not in ("float16", "bfloat16", "float64") or replay.shows(rounded):
            yield Invalid(
                f"`{left}` is {specs[left].dtype}", [Edit(Facet.DTYPE, (left,), "float32")]
            )


def _wrong_sizes(
    op: LoadedOp, case: Case, replay: Replay, cramped: str | None
) -> Iterator[Invalid]:
    domain, left, positions = op.domain, replay.effect.argument, positions_in(case, op.domain)
    is_read = replay.effect.kind is Kind.OUT_OF_BOUNDS_READ
    # An empty tensor has no address by which the sanitizer could name it.
    for name in [left] if left else domain.inputs(case)[1:]:
        if any(not spec.numel for spec in specs_in(case.get(name))):
            yield Invalid(f"`{name}` is empty")
    # So many floats may be the bounds from which an index is worked out.
    if is_read and (len(domain.of_type("float")) >= _MANY_NUMBERS or op.is_private):
        yield UNKNOWN
    if cramped and not _sizes_agree(case, cramped, replay):
        yield _too_small(cramped, case)
    # Indices that could not be tried for lack of a living process are not known to be in range.
    if replay.is_spent or (positions and replay.crashes):
        yield UNKNOWN
    # In a corrupted process a call with more room proves nothing, so the sizes alone must tell.
    is_short = left in positions and specs_in(case[left])[0].numel < max(
        domain.sizes(case), default=0
    )
    if is_short and replay.context.may_be_corrupt:
        yield _too_small(left, case)
    shape = domain.specs(case)[0].shape
    for name in () if cramped else domain.inputs(case)[:_MOST_ENLARGED]:
        if (alike := _reshaped(case, name, shape)).value != case[name]:
            yield Invalid(f"the shape of `{name}` does not go with the other arguments", [alike])


def _too_small(name: str, case: Case) -> Invalid:
    shape = list(specs_in(case[name])[0].shape)
    return Invalid(f"`{name}` has shape {shape}, too small for the other arguments")


def _enlarged(case: Case, name: str) -> list[Edit]:
    """One tensor with a longer dimension, with a further one, or with the shape of another."""
    spec, largest = specs_in(case[name])[0], max(each.numel for each in specs_of(case))
    longer = [Edit(Facet.AXIS, (name,), (i, 4 * max(largest, 16))) for i in range(len(spec.shape))]
    shapes = (*(each.shape for each in specs_of(case)), (16,) * len(spec.shape), (4 * largest,))
    larger = (shape for shape in dict.fromkeys(shapes) if prod(shape) > spec.numel)
    return [*longer, *(_reshaped(case, name, shape) for shape in larger), deepened(case, name)]


def deepened(case: Case, name: str) -> Edit:
    """The last size is kept, so that a fault in the last block of a row stays too."""
    shape = specs_in(case[name])[0].shape
    return _reshaped(case, name, (*shape, max((2, *shape[-1:]))))


def _reshaped(case: Case, name: str, shape: Shape) -> Edit:
    return replaced(name, map_specs(case[name], lambda spec: spec._replace(shape=shape)))


def _sizes_agree(case: Case, cramped: str, replay: Replay) -> bool:
    """Whether the fault is in the last block of a loop, or one off, however large the tensors."""
    domain = replay.domain
    # More offsets would ask for more room, and so hide that there is room enough.
    data = [name for name in domain.inputs(case) if name not in positions_in(case, domain)]

    def scaled(scale: int) -> Case:
        def widened(spec: TensorSpec) -> TensorSpec:
            return spec._replace(shape=(*spec.shape[:-1], (1, *spec.shape)[-1] * scale))

        return case | {name: map_specs(case[name], widened) for name in data}

    if cramped not in data or not replay.shows(ragged := scaled(_RAGGED)):
        return False
    spec = specs_in(ragged[cramped])[0]
    is_alike = len({each.shape for each in domain.specs(ragged)}) == 1
    if is_inexact(spec.dtype) and spec.shape and is_alike:
        one_longer = Edit(Facet.AXIS, (cramped,), (-1, spec.shape[-1] + 1))
        if replay.is_ended_by(ragged, [one_longer]):
            return True
    # A read far past the guard bands makes the results vary, which clears nothing.
    (whole,) = replay.executions([scaled(_ROUND)])
    return bool(whole and whole.returned and not whole.observations)


def unequal_sizes(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """For a kernel that is known to take tensors whose sizes do not agree."""
    sizes, seeds = op.domain.sizes(case), replay.context.seeds
    if seeds and _only_own_sizes_differ(seeds[0].case, case, replay):
        return
    if len(op.domain.specs(case)) > 1 and len(sizes) > 1:
        equal = Edit(Facet.SIZES, op.domain.inputs(case), tuple((old, sizes[-1]) for old in sizes))
        yield Invalid("the sizes of its tensors do not agree", [equal], Topic.SIZES)


def _only_own_sizes_differ(seed: Case, case: Case, replay: Replay) -> bool:
    """Whether the seed lacks the effect, and no size that its tensors share has changed."""
    old, new = ([spec.shape for spec in replay.domain.specs(each)] for each in (seed, case))
    if old == new or not (pairs := paired_sizes(old, new)):
        return False
    users = Counter(size for shape in old for size in set(shape))
    return all(a == b or users[a] == 1 for a, b in pairs) and replay.shows(seed) is False

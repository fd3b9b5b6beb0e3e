"""Doubts about a call on which a kernel misused memory or the device.

Such a kernel gets addresses and numbers, and takes on trust that they describe its tensors.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from opgen.detectors.observation import Depth
from opgen.dtypes import is_inexact
from opgen.effects import OUT_OF_BOUNDS, Kind
from opgen.executor.execution import Status
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import did_work
from opgen.fuzz.replay import Replay
from opgen.fuzz.validity.base import (
    UNKNOWN,
    Invalid,
    Topic,
    flatter_than_the_seed,
    keeps_equal_sizes_equal,
    made_up_lengths,
    paired_sizes,
    positions_in,
    replaced,
)
from opgen.fuzz.validity.bounds import deepened
from opgen.inputs.case import Case, Segments, TensorSpec, leaves, map_specs, specs_in
from opgen.inputs.domain import INTEGERS
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.mutators import with_peers
from opgen.targets.base import LoadedOp

MISUSES = (*OUT_OF_BOUNDS, Kind.RACES, Kind.MISALIGNS, Kind.CANNOT_LAUNCH)
_ODD_SCALE = 9


def mixed_dtypes(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """One tensor's dtype picks the code for all. A kernel that wants two dtypes refuses one."""
    floats = tuple(n for n in op.domain.inputs(case) if is_inexact(specs_in(case[n])[0].dtype))
    if len({spec.dtype for name in floats for spec in specs_in(case[name])}) > 1:
        alike = Edit(Facet.DTYPE, floats, specs_in(case[floats[0]])[0].dtype).apply(case)
        for execution in filter(None, replay.executions([alike])):
            has_run = execution.status in (Status.OK, Status.FAULT)
            if has_run and not execution.observation(replay.effect):
                yield Invalid("its tensors differ in dtype")


def out_of_proportion(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """Indices and lengths tie sizes together in more ways than repairs could find.

    So such a call counts only if it is a sound one at another scale.
    """
    context, domain = replay.context, op.domain
    lengths = made_up_lengths(case, context)
    if not _is_trusting(op) or not (positions_in(case, domain) or (lengths and context.seeds)):
        return
    ours = _sizes(case, domain.inputs(case), lengths)
    for known in _sound_calls(context):
        if _is_rescaled(_sizes(known, domain.inputs(case), lengths), ours):
            return
    yield UNKNOWN


def _is_trusting(op: LoadedOp) -> bool:
    return op.is_compiled or op.backend.is_emulated


def _may_assume_a_shape(op: LoadedOp) -> bool:
    """Not a public op of PyTorch's, which has no wrapper to check shapes for it."""
    return _is_trusting(op) and (op.is_private or not op.is_builtin)


def _sound_calls(context: Context) -> Iterator[Case]:
    yield from (seed.case for seed in context.seeds)
    for each in context.accepted_calls():
        is_clean = all(seen.effect.kind not in MISUSES for seen in each.observations)
        if is_clean and each.depth >= Depth.THOROUGH and did_work(context.domain, each):
            yield each.case


def _sizes(case: Case, tensors: Sequence[str], lengths: Sequence[str]) -> list[list[int]]:
    """Offsets that were cut to fit the other tensors have nothing to add."""
    specs = (spec for name in tensors for spec in specs_in(case[name])[:1] or [TensorSpec(())])
    shapes = [[] if isinstance(spec.fill, Segments) else [*spec.shape] for spec in specs]
    return shapes + [[n for _, n in leaves(case[name]) if type(n) is int] for name in lengths]


def _is_rescaled(old: list[list[int]], new: list[list[int]]) -> bool:
    """Whether equal sizes stay equal, and larger ones larger.

    A size of 1 hides what it stands for, and only the batch, which comes first, may become 0.
    """
    if (pairs := paired_sizes(old, new)) is None or not keeps_equal_sizes_equal(pairs):
        return False
    changes = sorted({(a, b) for a, b in pairs if (a, b) != (pairs[0][0], 0)})
    is_ordered = all(a < b for a, b in pairwise(size for _, size in changes))
    return is_ordered and all(a == b or min(a, b) > 1 for a, b in changes)


def too_flat(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """A kernel may take the ranks of the first seed for granted, unless it has done with less."""
    context, domain = replay.context, op.domain

    def outline(call: Case) -> list[object]:
        return [[len(s.shape) for s in specs_in(call[n])] or call[n] for n in domain.names]

    for name in flatter_than_the_seed(case, context)[:1] if _may_assume_a_shape(op) else ():
        if outline(case) not in map(outline, _sound_calls(context)):
            rank = len(specs_in(case[name])[0].shape)
            yield Invalid(f"`{name}` has rank {rank}", (), Topic.SIZES)


def too_narrow(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """A kernel may take a short row for granted, as the 3 numbers of a point or the 4 of a box.

    An odd scale keeps each ratio of sizes and each ragged tail, and so the faults that need one.
    """

    def scaled(spec: TensorSpec) -> TensorSpec:
        return spec._replace(shape=tuple(size * _ODD_SCALE for size in spec.shape))

    inputs = op.domain.inputs(case)
    grown = case | {name: map_specs(case[name], scaled) for name in inputs}
    for seed, name in product(replay.context.seeds[:1], inputs if _may_assume_a_shape(op) else ()):
        for ours, usual in zip(specs_in(case[name]), specs_in(seed.case[name])[:1], strict=False):
            is_narrow = ours.shape[1:] and (0,) < ours.shape[-1:] < usual.shape[-1:] < (_ODD_SCALE,)
            if is_narrow and replay.shows(grown) is False:
                yield Invalid(f"the rows of `{name}` have length {ours.shape[-1]}", (), Topic.SIZES)


def nothing_to_index(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """A number may size what the op makes, whatever its name, and no index is in a range of 0."""
    if positions_in(case, op.domain) and not replay.effect.argument:
        for name in (name for name in op.domain.of_type(*INTEGERS) if case[name] == 0):
            larger = [replaced(name, _ODD_SCALE)]
            if replay.is_ended_by(case, larger) or replay.is_displaced_by(case, larger):
                yield Invalid(f"`{name}` is 0", (), Topic.SIZES)


def too_few_dimensions(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """A kernel that takes its strides from the wrong dimensions makes two threads meet."""
    name, inputs = replay.effect.argument, op.domain.inputs(case)
    if name in inputs[1:]:
        deeper = with_peers(case, name, deepened(case, name).value)
        if replay.shows(deeper) is False:
            yield Invalid(
                f"`{name}` has rank {len(specs_in(case[name])[0].shape)}", (), Topic.SIZES
            )


def asserted(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    yield Invalid("the call fails an assertion of the kernel's own")

"""Find why a call went outside its tensors, if the caller is to blame."""

from collections.abc import Iterator

from opgen.dtypes import is_inexact
from opgen.effects import Kind
from opgen.fuzz.oddities import MADE_UP, Oddity, holds_positions, odd_number, odd_positions
from opgen.fuzz.replay import Replay
from opgen.inputs.case import Case, Segments, TensorSpec, map_specs, specs_in
from opgen.inputs.domain import INTEGERS
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.hints import hint

# Scaled by the first, a size is still no multiple of a block. Scaled by the second, it is.
_RAGGED, _ROUND = 65, 64
_MOST_ENLARGED = 8
# So many numbers describe the tensors, and pick no mode.
_MANY_NUMBERS = 3


def cause_of_straying(case: Case, replay: Replay, has_sampled_shapes: bool) -> Oddity | None:
    """A kernel that is content with more room was given too little, unless the sizes did agree."""
    domain = replay.domain
    inputs = sorted(domain.inputs(case), key=lambda name: name != replay.effect.argument)
    cramped = next(
        (n for n in inputs[:_MOST_ENLARGED] if False in replay.verdicts(_enlarged(case, n))), None
    )
    positions = [name for name in inputs if holds_positions(name, case, replay.context)]
    doubts = [
        odd_positions(name, specs_in(case[name])[0])
        for name in positions
        if name != replay.effect.argument
        if not isinstance(specs_in(case[name])[0].fill, Segments) or cramped
    ]
    floats = tuple(name for name in inputs if is_inexact(specs_in(case[name])[0].dtype))
    if len({specs_in(case[name])[0].dtype for name in floats}) > 1:
        doubts.append(
            Oddity("its tensors differ in dtype", (Edit(Facet.DTYPE, floats, "float32"),))
        )
    # Floats may be positions too, as a box's are. Zeros would hide a read by multiplying it away.
    doubts += (
        Oddity(f"`{name}` holds numbers out of range", (Edit(Facet.FILL, (name,), "unit"),))
        for name in floats
        if name not in (replay.effect.argument, domain.inputs(case)[0])
        if replay.effect.kind is Kind.OVERREADS
    )
    numbers = [
        n for n in domain.of_type(*INTEGERS) if case[n] and not hint("integer", n).get("role")
    ]
    if cramped or len(numbers) >= _MANY_NUMBERS:
        doubts += (odd_number(name, case[name]) for name in numbers)
    if replay.effect.kind is Kind.OVERREADS:
        doubts += _narrow_dtype(case, replay)
    sampled = [(n, v) for sample in replay.context.samples for n, v in sample.items()]
    for doubt in doubts:
        name = doubt.repairs[0].names[0]
        if (name, case[name]) not in sampled and False in replay.verdicts(
            e.apply(case) for e in doubt.repairs
        ):
            return doubt._replace(is_about_sizes=bool(cramped))
    if has_sampled_shapes or len(domain.specs(case)) < 2:
        return None
    if any(not spec.numel for spec in specs_in(case.get(replay.effect.argument))):
        return Oddity(f"`{replay.effect.argument}` is empty", (), True)
    # So many floats may be the bounds from which an index is worked out.
    if len(domain.of_type("float")) >= _MANY_NUMBERS and replay.effect.kind is Kind.OVERREADS:
        return Oddity(MADE_UP, (), True)
    if cramped and not _sizes_agree(case, cramped, replay):
        shape = list(specs_in(case[cramped])[0].shape)
        return Oddity(f"`{cramped}` has shape {shape}, too small for the other arguments", (), True)
    # Indices that could not be tried for lack of a living process are not known to be in range.
    if replay.is_spent or (positions and replay.deaths):
        return Oddity(MADE_UP, (), True)
    if replay.effect.argument in positions and (too_few := _too_few_positions(case, replay)):
        return too_few
    return None if cramped else _misshapen(case, replay)


def _too_few_positions(case: Case, replay: Replay) -> Oddity | None:
    """By the sizes alone, since in a corrupted process a call with more room proves nothing."""
    name = replay.effect.argument
    spec = specs_in(case[name])[0]
    if replay.context.may_be_corrupt and spec.numel < max(replay.domain.sizes(case), default=0):
        text = f"`{name}` has shape {list(spec.shape)}, too small for the other arguments"
        return Oddity(text, (), True)
    return None


def _narrow_dtype(case: Case, replay: Replay) -> Iterator[Oddity]:
    """A dtype narrower than the one that the kernel reads."""
    name = replay.effect.argument
    for spec in specs_in(case[name])[:1] if name in replay.domain.names else ():
        # The last block of a loop in that dtype would be in bounds at a round size.
        rounded = Edit(Facet.AXIS, (name,), (-1, _ROUND)).apply(case)
        may_have_own_loop = spec.dtype in ("float16", "bfloat16", "float64")
        if spec.dtype != "float32" and (not may_have_own_loop or replay.shows(rounded)):
            yield Oddity(f"`{name}` is {spec.dtype}", (Edit(Facet.DTYPE, (name,), "float32"),))


def _misshapen(case: Case, replay: Replay) -> Oddity | None:
    """A tensor of another shape than the first, where the kernel is content if it has the same."""
    first = replay.domain.specs(case)[0]
    for name in replay.domain.inputs(case)[:_MOST_ENLARGED]:
        alike = map_specs(case[name], lambda spec: spec._replace(shape=first.shape))
        if alike != case[name] and replay.shows(case | {name: alike}) is False:
            return Oddity(f"the shape of `{name}` does not go with the other arguments", (), True)
    return None


def _enlarged(case: Case, name: str) -> Iterator[Case]:
    spec = specs_in(case[name])[0]
    largest = max(each.numel for value in case.values() for each in specs_in(value))
    for axis in range(len(spec.shape)):
        yield Edit(Facet.AXIS, (name,), (axis, 4 * max(largest, 16))).apply(case)
    if isinstance(case[name], TensorSpec):
        shapes = dict.fromkeys(each.shape for value in case.values() for each in specs_in(value))
        roomy = (*shapes, (16,) * len(spec.shape), (4 * largest,))
        larger = (spec._replace(shape=shape) for shape in roomy)
        yield from (case | {name: each} for each in larger if each.numel > spec.numel)


def _sizes_agree(case: Case, cramped: str, replay: Replay) -> bool:
    """Whether the fault is in the last block of a loop, or one off, however large the tensors."""
    domain = replay.domain
    # More offsets would ask for more room, and so hide that there is room enough.
    data = [n for n in domain.inputs(case) if not holds_positions(n, case, replay.context)]

    def scaled(scale: int) -> Case:
        def widened(spec: TensorSpec) -> TensorSpec:
            return spec._replace(shape=(*spec.shape[:-1], (1, *spec.shape)[-1] * scale))

        return case | {name: map_specs(case[name], widened) for name in data}

    ragged, rounded = scaled(_RAGGED), scaled(_ROUND)
    if cramped not in data or not replay.shows(ragged):
        return False
    spec = specs_in(ragged[cramped])[0]
    shapes = [each.shape for each in domain.specs(ragged)]
    if is_inexact(spec.dtype) and spec.shape and len(set(shapes)) == 1:
        one_longer = Edit(Facet.AXIS, (cramped,), (-1, spec.shape[-1] + 1))
        if replay.shows(one_longer.apply(ragged)) is False:
            return True
    return replay.shows(rounded) is False

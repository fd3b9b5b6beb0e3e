"""Find why a kernel left memory unwritten, if the caller is to blame."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from opgen.detectors.gradients.base import Note
from opgen.dtypes import is_integer
from opgen.effects import Kind
from opgen.fuzz.oddities import MADE_UP, Oddity, holds_positions, integers_in
from opgen.fuzz.replay import Replay
from opgen.inputs.case import Case, Given, Segments, TensorSpec, specs_in, specs_of
from opgen.inputs.domain import INTEGERS, default_of
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.hints import hint
from opgen.targets.base import LoadedOp

_MOST_ARGUMENTS = 8


def cause_of_garbage(op: LoadedOp, case: Case, replay: Replay) -> Oddity | None:
    """Sizes that do not agree leave part of a result unwritten, or read new memory into it.

    Such a fault ends when one size changes. The ops that a Python kernel calls check their sizes.
    """
    is_compiled = op.kernels and not op.kernels.is_python
    if case in replay.context.samples:
        return None
    if not is_compiled:
        return _uncovered(case, replay) if replay.effect.kind is Kind.UNINITIALIZED else None
    is_garbage = _shows_garbage(case, replay)
    # PyTorch's private ops leave their checks to the public ones that call them.
    is_private = op.is_builtin and op.schema.name.startswith("_")
    if is_private and (is_garbage or replay.effect.kind is Kind.OVERREADS):
        return Oddity(MADE_UP, (), True)
    if replay.effect.kind is Kind.WRONG_GRADIENT and (name := _made_up_offsets(case, replay)):
        return Oddity(f"`{name}` is made up, and need not cover the other tensors")
    if not is_garbage:
        return None
    if _has_made_up_integers(case, replay):
        return Oddity(MADE_UP, (), True)
    for name in op.domain.inputs(case)[:_MOST_ARGUMENTS]:
        if False in replay.verdicts(_resized(case, name, replay)):
            return Oddity(f"`{name}` need not go with the sizes of the other arguments", (), True)
    return None


def _uncovered(case: Case, replay: Replay) -> Oddity | None:
    """Indexing checks its range, but not that indices or offsets reach every element."""
    for name in replay.domain.inputs(case):
        spec, is_lengths = case[name], hint("tensor", name).get("role") == "lengths"
        if not isinstance(spec, TensorSpec) or len(spec.shape) != 1 or is_lengths:
            continue
        if not holds_positions(name, case, replay.context):
            continue
        sizes = {size for other in specs_of(case | {name: None}) for size in other.shape}
        repaired = (
            case | {name: spec._replace(shape=values.shape, fill=Given.of(values))}
            for values in _covering(integers_in(spec), sizes)
        )
        if False in replay.verdicts(repaired):
            return Oddity(f"`{name}` is made up, and need not cover the other tensors")
    return None


def _covering(values: list[int], sizes: set[int]) -> Iterator[NDArray[np.int64]]:
    """A permutation, and offsets that span each size, unless the values are such already."""
    count = len(values)
    if count in sizes and set(values) < set(range(count)):
        yield np.arange(count)
    if count < 2 or values != sorted(values) or values[0] or values[-1] not in sizes:
        yield from (np.linspace(0, size, max(count, 2), dtype=np.int64) for size in sorted(sizes))


def _shows_garbage(case: Case, replay: Replay) -> bool:
    if replay.effect.kind is not Kind.WRONG_GRADIENT:
        return replay.effect.kind is Kind.UNINITIALIZED
    (execution,) = replay.executions([case])
    seen = execution.observation(replay.effect) if execution else None
    found = seen.note.mismatch if seen and isinstance(seen.note, Note) else None
    return bool(found and found.is_garbage)


def _made_up_offsets(case: Case, replay: Replay) -> str | None:
    """Offsets or lengths that were not fitted to another argument."""
    for name in replay.domain.inputs(case):
        is_cut = hint("tensor", name).get("role") in ("offsets", "lengths")
        if is_cut and not all(isinstance(spec.fill, Segments) for spec in specs_in(case[name])):
            return name
    return None


def _has_made_up_integers(case: Case, replay: Replay) -> bool:
    """They may have to be a permutation, a total or a size, and nothing says so."""
    domain = replay.domain
    numbers = (a for a in domain.free if a.name in domain.of_type(*INTEGERS))
    return any(is_integer(spec.dtype) and spec.numel for spec in domain.specs(case)) or any(
        case[a.name] != default_of(a) and not hint("integer", a.name).keys() & {"role", "closed"}
        for a in numbers
    )


def _resized(case: Case, name: str, replay: Replay) -> Iterator[Case]:
    """The case with another size in one of several tensors."""
    shape = specs_in(case[name])[0].shape if len(replay.domain.specs(case)) > 1 else ()
    for axis, size in enumerate(shape):
        for new in (1, 2 * size + 1):
            yield Edit(Facet.AXIS, (name,), (axis, new)).apply(case)

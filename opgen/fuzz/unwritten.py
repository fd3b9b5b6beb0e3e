"""Find why a compiled kernel left memory unwritten, if the caller is to blame."""

from collections.abc import Iterator

from opgen.detectors.gradients.base import Note
from opgen.effects import Kind
from opgen.fuzz.oddities import MADE_UP, Oddity
from opgen.fuzz.replay import Replay
from opgen.inputs.case import Case, is_list, specs_in
from opgen.inputs.domain import INTEGERS
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.hints import hint
from opgen.targets.base import LoadedOp

_MOST_ARGUMENTS = 8


def cause_of_garbage(op: LoadedOp, case: Case, replay: Replay) -> Oddity | None:
    """Sizes that do not agree leave part of a result unwritten, or read new memory into it.

    Such a fault ends when one size changes. The ops that a Python kernel calls check their sizes.
    """
    is_compiled = op.kernels and not op.kernels.is_python
    if not is_compiled or case in replay.context.samples:
        return None
    is_garbage = _shows_garbage(case, replay)
    # PyTorch's private ops leave their checks to the public ones that call them.
    is_private = op.is_builtin and op.schema.name.startswith("_")
    if is_private and (is_garbage or replay.effect.kind is Kind.OVERREADS):
        return Oddity(MADE_UP, (), True)
    if not is_garbage:
        return None
    for name in (*op.domain.inputs(case), *op.domain.of_type(*INTEGERS))[:_MOST_ARGUMENTS]:
        if False in replay.verdicts(_resized(case, name, replay)):
            return Oddity(f"`{name}` need not go with the sizes of the other arguments", (), True)
    return None


def _shows_garbage(case: Case, replay: Replay) -> bool:
    if replay.effect.kind is not Kind.WRONG_GRADIENT:
        return replay.effect.kind is Kind.UNINITIALIZED
    (execution,) = replay.executions([case])
    seen = execution.observation(replay.effect) if execution else None
    found = seen.note.mismatch if seen and isinstance(seen.note, Note) else None
    return bool(found and found.is_garbage)


def _resized(case: Case, name: str, replay: Replay) -> Iterator[Case]:
    """The case with other sizes in one argument alone."""
    value, sizes = case[name], replay.domain.sizes(case)
    if not (specs := specs_in(value)):
        hinted = hint("integer", name)
        if value is not None and not hinted.keys() & {"role", "certain", "closed"}:
            news = ((size,) * len(value) if is_list(value) else size for size in sizes[-2:])
            yield from (case | {name: new} for new in news)
    elif len(replay.domain.specs(case)) > 1:
        for axis, size in enumerate(specs[0].shape):
            for new in (1, 2 * size + 1):
                yield Edit(Facet.AXIS, (name,), (axis, new)).apply(case)
        yield from (case | {name: cut} for cut in replay.context.mutator.segmentations(name, case))

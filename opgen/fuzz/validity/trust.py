"""Doubts about a call on which a kernel misused memory or the device.

Such a kernel gets addresses and numbers, and takes on trust that they describe its tensors.
"""

from collections.abc import Iterator

from opgen.dtypes import is_inexact
from opgen.executor.execution import Status
from opgen.fuzz.replay import Replay
from opgen.fuzz.validity.base import Invalid, Topic, made_up_lengths, replaced
from opgen.fuzz.validity.bounds import deepened, enlarged, too_small
from opgen.inputs.case import Case, specs_in
from opgen.inputs.edits import Edit, Facet
from opgen.targets.base import LoadedOp


def mixed_dtypes(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """One tensor's dtype picks the code for all. A kernel that wants two dtypes refuses one."""
    floats = _floats(op, case)
    if len({spec.dtype for name in floats for spec in specs_in(case[name])}) > 1:
        alike = Edit(Facet.DTYPE, floats, specs_in(case[floats[0]])[0].dtype).apply(case)
        for execution in filter(None, replay.executions([alike])):
            has_run = execution.status in (Status.OK, Status.FAULT)
            if has_run and not execution.observation(replay.effect):
                yield Invalid("its tensors differ in dtype")


def short_lengths(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """A smaller number would end any fault, by leaving the kernel less to do."""
    at_hand = {*op.domain.sizes(case), *(value for value in case.values() if type(value) is int)}
    for name in made_up_lengths(case, replay.context):
        if type(value := case[name]) is int:
            repairs = [replaced(name, size) for size in sorted(at_hand) if size > value]
            text = f"`{name}` is {value}, which does not go with the other arguments"
            yield from [Invalid(text, repairs, Topic.SIZES)] if repairs else ()


def too_few_dimensions(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """A kernel that takes its strides from the wrong dimensions makes two threads meet."""
    name, inputs = replay.effect.argument, op.domain.inputs(case)
    if name in inputs and len(inputs) > 1:
        rank = len(specs_in(case[name])[0].shape)
        yield Invalid(f"`{name}` has rank {rank}", [deepened(case, name)], Topic.SIZES)


def too_small_to_launch(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """The first tensor is the batch, which may have any size. The others have to go with it."""
    if all(spec.numel for spec in op.domain.specs(case)):
        yield from (too_small(name, case, enlarged(case, name)) for name in _floats(op, case)[1:])


def asserted(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    yield Invalid("the call fails an assertion of the kernel's own")


def _floats(op: LoadedOp, case: Case) -> tuple[str, ...]:
    return tuple(n for n in op.domain.inputs(case) if is_inexact(specs_in(case[n])[0].dtype))

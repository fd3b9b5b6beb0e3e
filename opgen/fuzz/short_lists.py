"""Tell a result that varies from one that is read past the end of a list of integers.

torch copies such a list to the heap, where no guard surrounds it as one does a tensor.
"""

from opgen.effects import Kind
from opgen.fuzz.oddities import Oddity
from opgen.fuzz.replay import Replay
from opgen.inputs.case import Case, is_list
from opgen.inputs.domain import INTEGERS
from opgen.targets.base import LoadedOp

# Each of these compares two calls, and so the memory after two copies of the list.
_KINDS = (Kind.REMEMBERS, Kind.IGNORES_STRIDES, Kind.COMPILED_DIFFERS)
_ADDED = 64


def short_list(op: LoadedOp, case: Case, replay: Replay) -> Oddity | None:
    """The lists of a compiled kernel, if it takes longer ones and the fault then ends."""
    is_compiled = op.kernels and not op.kernels.is_python and not op.is_builtin
    if not is_compiled or replay.effect.kind not in _KINDS or case in replay.context.samples:
        return None
    longer: Case = {
        name: value + (value[-1:] or (0,)) * _ADDED
        for name in op.domain.of_type(*INTEGERS)
        if is_list(value := case[name])
    }
    if longer and replay.shows(case | longer) is False:
        names = " or ".join(f"`{name}`" for name in longer)
        return Oddity(f"{names} is too short for the other arguments")
    return None

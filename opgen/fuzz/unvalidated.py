"""Tell a wrong fake kernel from a real one that takes tensors which were never meant together.

A compiled kernel may return from any call that opgen makes up. Its fake kernel then says what a
valid call would give, or refuses. The calls on which the two agree show what a valid one is like.
"""

from collections.abc import Callable, Hashable

from opgen.dtypes import is_inexact
from opgen.effects import Kind
from opgen.fuzz.corpus import did_work
from opgen.fuzz.oddities import MADE_UP, Oddity
from opgen.fuzz.replay import Replay
from opgen.inputs.case import Case, TensorSpec, specs_in
from opgen.inputs.domain import INTEGERS
from opgen.inputs.edits import Edit, Facet
from opgen.targets.base import LoadedOp

_MISPREDICTIONS = (Kind.FAKE_DIFFERS, Kind.FAKE_MISCOUNTS, Kind.META_DIFFERS)
_KINDS = (*_MISPREDICTIONS, Kind.FAKE_STRIDES_DIFFER, Kind.FAKE_REFUSES)

# What may be wrong with a tensor, and how that is said.
_Trait = tuple[Callable[[TensorSpec], Hashable], str]
_RANK: _Trait = (lambda spec: len(spec.shape), "has rank")
_DTYPE: _Trait = (lambda spec: spec.dtype, "is")
_SHAPE: _Trait = (lambda spec: str(list(spec.shape)), "has shape")


def unvalidated(op: LoadedOp, case: Case, replay: Replay) -> Oddity | None:
    """What is odd about a call on which the fake kernel is at odds with the real one."""
    context, kind = replay.context, replay.effect.kind
    is_simple = len(op.domain.specs(case)) < 2 and not op.domain.of_type(*INTEGERS)
    if not op.kernels or kind not in _KINDS or is_simple or case in context.samples:
        return None
    agreeing = [
        execution.case
        for execution in context.history.values()
        if execution.returned and replay.was_checked(execution) and did_work(op.domain, execution)
        if all(spec.layout == "dense" for spec in op.domain.specs(execution.case))
        if not any(seen.effect.kind in _KINDS for seen in execution.observations)
    ]
    # The ops that a Python kernel calls check their sizes.
    if op.kernels.is_python and (kind is not Kind.FAKE_REFUSES or not agreeing):
        return None
    if kind is not Kind.FAKE_REFUSES:
        dtypes = [spec.dtype for spec in op.domain.specs(case)]
        # PyTorch's own ops promise to promote dtypes.
        is_mixed = len(set(filter(is_inexact, dtypes))) > 1 and not op.is_builtin
        traits = [_RANK] * (len(dtypes) > 1) + [_DTYPE] * is_mixed
        unlike = next(filter(None, (_unlike(case, agreeing, trait) for trait in traits)), None)
        return unlike or _not_broadcast(case, replay) or _read_as_a_vector(case, replay)
    oddities = (_unlike(case, agreeing, trait) for trait in (_RANK, _DTYPE, _SHAPE))
    return next(filter(None, oddities), Oddity(MADE_UP))


def _not_broadcast(case: Case, replay: Replay) -> Oddity | None:
    """A size of 1 beside a larger one, where the kernel neither refuses nor broadcasts it."""
    domain, (execution,) = replay.domain, replay.executions([case])
    shapes, sizes = {spec.shape for spec in domain.specs(case)}, domain.sizes(case)
    is_kept = execution and any(1 in r.shape and r.shape in shapes for r in execution.results)
    if is_kept and len(shapes) > 1 and max(sizes) > 1:
        equal = Edit(Facet.SIZES, domain.inputs(case), ((1, max(sizes)),))
        if replay.shows(equal.apply(case)) is False:
            return Oddity("the sizes of its tensors do not agree")
    return None


def _read_as_a_vector(case: Case, replay: Replay) -> Oddity | None:
    """A later tensor for which a vector gives the same shapes, which the fake kernel then has."""
    for name in replay.domain.inputs(case)[1:]:
        if (rank := len(specs_in(case[name])[0].shape)) > 1:
            flat = Edit(Facet.RANK, (name,), 1).apply(case)
            ours, theirs = replay.executions([case, flat])
            if ours and theirs and ours.results == theirs.results and replay.shows(flat) is False:
                return Oddity(f"`{name}` has rank {rank}")
    return None


def _unlike(case: Case, others: list[Case], trait: _Trait) -> Oddity | None:
    """The first tensor by which the case parts from all the others, if there are any."""
    of, verb = trait
    for name, value in case.items():
        if others and (specs := specs_in(value)):
            wanted = {of(spec) for spec in specs}
            given = [other for other in others if specs_in(other[name])]
            others = [o for o in given if {of(spec) for spec in specs_in(o[name])} == wanted]
            if given and not others:
                return Oddity(f"`{name}` {verb} {of(specs[-1])}")
    return None

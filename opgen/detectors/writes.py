"""Writes to an argument, and to the memory around its elements."""

from collections.abc import Callable, Iterator
from typing import Any

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case
from opgen.repro.helpers.common import Arguments, Function, attempt, raised_by, tensors_in
from opgen.repro.terms import CONTENTS, OP, Apply, Helper, Term, arguments, label_of, parameter


class Writes(Detector):
    """Compares each argument's whole buffer, and its metadata, with the snapshot."""

    kinds = (Kind.WRITES, Kind.OUT_OF_BOUNDS_WRITE)
    sees_errors = True

    def check(self, call: Call) -> Iterator[Observation]:
        for seen in (seen for seen in call.writes if seen.effect not in call.declared):
            detail = seen.detail
            stores = call.journal.written() if call.journal else {}
            if (store := stores.get(label_of(seen.place))) and store.line:
                detail += f", by a store at {store.line}"
            if call.error:
                detail += ", and then the kernel raised"
            yield seen._replace(detail=detail, claim=write_claim(call.case, seen))


def write_claim(case: Case, seen: Observation) -> Term:
    state: Term = CONTENTS
    if seen.effect.kind is Kind.OUT_OF_BOUNDS_WRITE:
        state = Apply(element_of_buffer, seen.element, Helper("buffer_bytes"))
    return Apply(changes, OP, arguments(case), label_of(seen.place), state)


def unwritten(name: str, case: Case, calls: int) -> Observation:
    """An argument that is declared written, and that none of so many calls has changed."""
    claim = Apply(leaves, OP, arguments(case), parameter(name), CONTENTS)
    detail = f"{name} was unchanged after each of {calls} calls"
    return Observation(Effect(Kind.LEAVES, name), detail, claim)


def changes(op: Function, arguments: Arguments, label: str, state: Callable[[Any], Any]) -> bool:
    """Whether a call changes the `state` of a tensor, even if it then raises."""
    values = arguments()
    tensor = tensors_in(**values)[label]
    before = state(tensor)
    raised_by(lambda: attempt(op, **values))
    return bool(state(tensor) != before)


def leaves(op: Function, arguments: Arguments, name: str, state: Callable[[Any], Any]) -> bool:
    labels = tensors_in(**{name: arguments()[name]})
    return not any(changes(op, arguments, label, state) for label in labels)


def element_of_buffer(index: int, buffer_bytes: Callable[[Any], bytes]) -> Callable[[Any], bytes]:
    return lambda tensor: buffer_bytes(tensor)[index * tensor.itemsize :][: tensor.itemsize]

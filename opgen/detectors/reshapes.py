"""Declared writes that change the shape or the strides of their argument."""

from collections.abc import Iterator

from opgen.backends.base import View
from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.detectors.writes import changes
from opgen.effects import Effect, Kind
from opgen.inputs.case import Place
from opgen.repro.terms import OP, Apply, Helper, arguments, label_of


def reshaped(call: Call) -> Iterator[tuple[Place, View, View]]:
    """Each dense tensor that was declared written and now has another shape or other strides."""
    for held, now in zip(call.snapshot.held, call.snapshot.after, strict=True):
        if held.role.is_written and len(held.parts) == len(now.parts) == 1:
            old, new = held.parts[0].view, now.parts[0].view
            is_changed = old.shape != new.shape or _significant(old) != _significant(new)
            if is_changed and call.op.backend.describe(now.tensor)[2] == "dense":
                yield held.place, old, new


def _significant(view: View) -> list[int]:
    steps = zip(view.shape, view.strides, strict=True)
    return [] if 0 in view.shape else [step for size, step in steps if size > 1]


class Reshapes(Detector):
    """An `out` of the right size must keep its strides, and `self` in place its shape."""

    kinds = (Kind.RESTRIDES, Kind.GROWS)

    def applies(self) -> bool:
        return bool(self.op.twin and self.op.kernels) and "inplace_view" not in self.op.tags

    def check(self, call: Call) -> Iterator[Observation]:
        schema = self.op.schema
        for place, old, new in reshaped(call):
            claim = Apply(changes, OP, arguments(call.case), label_of(place), Helper("geometry"))
            if old.shape == new.shape and schema.argument(place.name).is_out:
                before, after = ([step // v.itemsize for step in v.strides] for v in (old, new))
                detail = f"the strides of {place} went from {before} to {after}"
                yield Observation(Effect(Kind.RESTRIDES, place.name), detail, claim)
            elif schema.is_inplace and place.name == schema.arguments[0].name and _grew(old, new):
                detail = f"the shape of {place} went from {list(old.shape)} to {list(new.shape)}"
                yield Observation(Effect(Kind.GROWS, place.name), detail, claim)


def _grew(old: View, new: View) -> bool:
    """Whether it was broadcast. An op whose job is to resize also gives other shapes."""
    sizes = list(zip(reversed(old.shape), reversed(new.shape), strict=False))
    is_broadcast = len(old.shape) <= len(new.shape) and all(a in (1, b) for a, b in sizes)
    return is_broadcast and old.shape != new.shape


class Resizes(Detector):
    """Marks the calls that are most worth compiling. No rule reports the mark itself."""

    kinds = (Kind.COMPILED_DIFFERS,)

    def applies(self) -> bool:
        return bool(self.op.kernels and self.op.schema.written)

    def check(self, call: Call) -> Iterator[Observation]:
        if any(reshaped(call)):
            yield Observation(Effect(Kind.RESIZES))

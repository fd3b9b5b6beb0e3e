"""What one call showed."""

from typing import NamedTuple

from opgen.effects import Effect
from opgen.inputs.case import Place


class Observation(NamedTuple):
    """An effect, as one call showed it.

    `place` is the tensor concerned and `other` what it was set against. `tolerance` is relative and
    absolute. `element` is the index in `place`'s buffer of an element that changed; a write without
    one changed the metadata. `raised` says that the call ended in an exception. `detector` names
    the one that saw it, and `note` is whatever else that one needs for its assertion.
    """

    effect: Effect
    detail: str
    place: Place = Place("")
    other: Place = Place("")
    tolerance: tuple[float, float] = (0.0, 0.0)
    element: int | None = None
    raised: bool = False
    results: tuple[int, ...] = ()
    detector: str = ""
    note: object = None

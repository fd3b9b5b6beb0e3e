"""What one call showed."""

from typing import NamedTuple

from opgen.probe.case import Place
from opgen.probe.effects import Effect


class Sighting(NamedTuple):
    """An effect, as one call showed it.

    `place` is the tensor concerned and `other` what it was set against. `tolerance` is relative and
    absolute. `element` is the index in `place`'s buffer of an element that changed; a write without
    one changed the metadata. `again` says that it takes a second call to see. `joined` is the out=
    argument for which an input was passed.
    """

    effect: Effect
    detail: str
    place: Place | None = None
    other: Place | None = None
    tolerance: tuple[float, float] = (0.0, 0.0)
    element: int | None = None
    again: bool = False
    joined: str = ""

    @property
    def results(self) -> tuple[int, ...]:
        """The positions of the results that are involved."""
        return tuple((*p.path, 0)[0] for p in (self.place, self.other) if p and not p.name)

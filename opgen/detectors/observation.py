"""What one call showed."""

from enum import IntEnum
from typing import NamedTuple

from opgen.effects import Effect, Kind
from opgen.inputs.case import Place
from opgen.repro.terms import Term


class Depth(IntEnum):
    """How much checking a case is worth. Each depth includes those before it."""

    SINGLE = 0  # what the one observed call shows
    USUAL = 1  # comparisons that need no further call
    THOROUGH = 2  # a few further calls
    EXTENDED = 3  # a dozen further calls, for a few cases of each kind
    DEEP = 4  # checks that cost many calls or a compiler, for a handful of cases


class Observation(NamedTuple):
    """An effect, as one call showed it. Its `claim` is true for as long as the kernel is at fault.

    `place` is the tensor concerned and `other` what it was set against. `element` is the index in
    `place`'s buffer of an element that changed; a write without one changed the metadata. A fault
    that `resembles` another kind may have the same causes. `depth` is that of the detector, and is
    None for what no detector can see again. The sizes of a claim that `is_vetted` are known to
    agree, since its detector has tried them.
    """

    effect: Effect
    detail: str = ""
    claim: Term = None
    place: Place = Place("")
    other: Place = Place("")
    element: int | None = None
    results: tuple[int, ...] = ()
    resembles: Kind | None = None
    depth: Depth | None = None
    needs_autograd: bool = False
    is_vetted: bool = False

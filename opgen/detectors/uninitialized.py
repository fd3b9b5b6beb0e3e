"""Outputs that depend on what freshly allocated memory held."""

from collections.abc import Iterator
from dataclasses import replace

from opgen.detectors.base import Relation
from opgen.detectors.call import NAN_FILL, Call
from opgen.detectors.run import Pair
from opgen.effects import Effect, Kind

# As floats: a NaN, a large number and a large negative one. A comparison lets only one through.
_FILLS = (NAN_FILL, 0x4E, 0xCE)


class Uninitialized(Relation):
    """Sees the outputs follow the byte that the allocator fills new memory with."""

    kinds = (Kind.UNINITIALIZED,)

    def pairs(self, call: Call) -> Iterator[Pair]:
        if call.drew_from_stray or call.is_steady:
            return
        zeros = replace(call.run, fill=0)
        for fill in _FILLS:
            circumstance = f"with {fill:#x} in each byte of new memory in place of 0"
            filled = replace(zeros, fill=fill)
            yield Pair(Effect(Kind.UNINITIALIZED), circumstance, zeros, filled, True)

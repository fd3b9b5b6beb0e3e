"""Finds two programs that touch one element in no fixed order, where the order matters.

A store that leaves the value as it is races with nothing, so programs may all write one result.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from opgen.emulator.triton.dataflow import Access, Action
from opgen.runtime.arrays import Array

# A stamp is the rank of a program plus 1, and below it the number of an access. 0 is nobody.
_ACCESS_BITS = 20


@dataclass(frozen=True)
class Conflict:
    """A lane of the present access, and the program and the access that it races with."""

    lane: int
    rank: int
    access: int


def stamps_of(access: Access, ranks: Array) -> Array:
    return (ranks << _ACCESS_BITS) + ((1 << _ACCESS_BITS) + access.number)


def _is_another(stamps: Array, own: Array) -> Array:
    result: Array = ((stamps ^ own) >> _ACCESS_BITS != 0) & (stamps != 0)
    return result


class _Visitors:
    """Two programs for each element are enough: one of them differs from any that comes."""

    def __init__(self, size: int) -> None:
        self.last, self.earlier = np.zeros(size, np.int64), np.zeros(size, np.int64)

    def others(self, cells: Array, own: Array) -> Array:
        last = self.last.take(cells)
        return np.where(_is_another(last, own), last, self.earlier.take(cells))

    def add(self, cells: Array, own: Array) -> None:
        before = self.last.take(cells)
        self.last[cells] = own
        now = self.last.take(cells)
        for displaced in before, own:
            if displaced.any() and (displaced != now).any():
                lost = _is_another(displaced, now)
                self.earlier[cells[lost]] = displaced[lost]


class Ordering:
    """Which programs have handed over to which, through atomics. They run one at a time."""

    def __init__(self) -> None:
        # Each set of ranks is the bits of an integer.
        self._released: dict[int, int] = defaultdict(int)
        self._rank, self._before = -1, 0

    def acquire(self, rank: int, addresses: Array) -> None:
        self._enter(rank)
        for address in set(addresses.tolist()):
            self._before |= self._released[address]

    def release(self, rank: int, addresses: Array) -> None:
        self._enter(rank)
        for address in set(addresses.tolist()):
            self._released[address] |= self._before

    def precedes(self, other: int, rank: int) -> bool:
        self._enter(rank)
        return bool(self._before >> other & 1)

    def _enter(self, rank: int) -> None:
        if rank != self._rank:
            self._rank, self._before = rank, 1 << rank


class Shadow:
    """Who has touched each cell of one allocation in this launch."""

    def __init__(self, size: int, ordering: Ordering | None) -> None:
        self._size, self._ordering = size, ordering
        self._visitors: dict[Action, _Visitors] = {}

    def visit(
        self, action: Action, cells: Array, own: Array, matters: Array | None
    ) -> Conflict | None:
        """Note an access. `matters` marks the lanes whose value the launch has changed."""
        found = None
        if matters is not None and matters.any():
            for others in self._rivals(action, cells, own):
                found = found or self._unordered(np.where(matters, others, 0), own)
        if action not in self._visitors:
            self._visitors[action] = _Visitors(self._size)
        self._visitors[action].add(cells, own)
        return found

    def overwriter(self, cells: Array, own: Array, is_lost: Array) -> Conflict | None:
        """Another program of the same store, whose value replaced that of a lane."""
        winners = self._visitors[Action.WRITE].last.take(cells)
        return self._unordered(np.where(is_lost & _is_another(winners, own), winners, 0), own)

    def _rivals(self, action: Action, cells: Array, own: Array) -> Iterator[Array]:
        for earlier, visitors in self._visitors.items():
            if earlier is action and action is not Action.WRITE:
                continue
            if action is Action.READ and earlier is Action.WRITE:
                # If several have written one value, this program is likely among them.
                yield np.where(visitors.earlier.take(cells), 0, visitors.others(cells, own))
            else:
                yield visitors.others(cells, own)

    def _unordered(self, others: Array, own: Array) -> Conflict | None:
        if not others.any():
            return None
        stamps, lanes = np.unique(others, return_index=True)
        for stamp, lane in zip(stamps.tolist(), lanes.tolist(), strict=True):
            rank, access = divmod(stamp - (1 << _ACCESS_BITS), 1 << _ACCESS_BITS)
            own_rank = (int(own[lane]) >> _ACCESS_BITS) - 1
            if stamp and not (self._ordering and self._ordering.precedes(rank, own_rank)):
                return Conflict(lane, rank, access)
        return None

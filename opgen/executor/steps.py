"""Memory in which a sandbox says what it is about to do, and which outlives its crash."""

import mmap
import pickle
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path

from opgen.detectors.crashes import Step

_SIZE = 1 << 20
# How many steps there have been, the share of the timeout that this one gets, and its length.
_HEADER = struct.Struct("QdQ")


class Steps:
    def __init__(self, path: Path) -> None:
        with path.open("a+b") as file:
            file.truncate(_SIZE)
            self._memory = mmap.mmap(file.fileno(), _SIZE)
        self.path, self._count = path, 0

    def announce(self, step: Step, patience: float) -> None:
        data = pickle.dumps(step)
        if _HEADER.size + len(data) > _SIZE:
            data = pickle.dumps(step._replace(term=None))
        self._count += 1
        self._memory[_HEADER.size : _HEADER.size + len(data)] = data
        _HEADER.pack_into(self._memory, 0, self._count, patience, len(data))

    @contextmanager
    def untimed(self) -> Iterator[None]:
        count, patience, length = _HEADER.unpack_from(self._memory)
        _HEADER.pack_into(self._memory, 0, count, inf, length)
        try:
            yield
        finally:
            _HEADER.pack_into(self._memory, 0, count, patience, length)

    def progress(self) -> tuple[int, float]:
        """The number of the current step, and its share of the timeout."""
        count, patience, _ = _HEADER.unpack_from(self._memory)
        return count, patience

    def last(self) -> Step:
        length = _HEADER.unpack_from(self._memory)[-1]
        return pickle.loads(self._memory[_HEADER.size :][:length]) if length else Step({})

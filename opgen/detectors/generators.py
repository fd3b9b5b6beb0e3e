"""The state of the random generators in a process."""

import random
from collections.abc import Iterable
from typing import Any

import numpy as np

from opgen.backends.base import Backend
from opgen.backends.numpy_backend import NumpyBackend, global_state
from opgen.emulator.cupy.modules import Generator as HostGenerator

_NUMPY = NumpyBackend()


class Generators:
    """The generators that a kernel can draw from. Made once in a process, which it seeds."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._entropy = random.Random(0)
        self._entropy_draws = 0
        # `default_rng()` seeds itself through this name: count that, and make it repeatable.
        np.random.bit_generator.randbits = self._draw_entropy  # type: ignore[attr-defined]
        self.reset()
        self._start = backend.random_state()

    def _draw_entropy(self, bits: int) -> int:
        self._entropy_draws += 1
        return self._entropy.getrandbits(bits)

    def reset(self) -> None:
        """Forget earlier ops, whose draws must not decide what the next one sees."""
        self._entropy.seed(0)
        random.seed(0)
        np.random.seed(0)
        self.backend.seed()

    def drew_from_default(self) -> bool:
        """Whether the library's default generator has moved. Puts it back."""
        if self.backend.random_state() == self._start:
            return False
        self.backend.seed()
        return True

    def states(self, candidates: Iterable[Any]) -> list[object]:
        """The state of those that are generators."""
        return [self._state(each) for each in candidates if each is not None]

    def _state(self, generator: Any) -> object:
        if isinstance(generator, HostGenerator):
            generator = generator.source
        if isinstance(generator, random.Random):
            return generator.getstate()
        return _NUMPY.random_state(generator) or self.backend.random_state(generator)

    def stray_states(self, candidates: Iterable[Any]) -> list[object]:
        """The state of all else that Python code may draw from."""
        return [self._entropy_draws, random.getstate(), global_state(), *self.states(candidates)]

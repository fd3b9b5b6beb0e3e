"""Random kernels follow torch's generators, so that torch can seed them and draw again."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from threading import RLock
from typing import Any

import numpy as np
import torch

from opgen.runtime.arrays import Backend, import_cupy, leaves
from opgen.runtime.operator import Operator
from opgen.runtime.pytorch import exchange
from opgen.runtime.signature import Values

TAG = "nondeterministic_seeded"
# Set while vmap relies on equal states giving equal draws.
MUST_REPEAT = ContextVar("opgen_must_repeat", default=False)

_GLOBAL_STATE = RLock()
_SEEN_TO_FOLLOW: set[Operator] = set()


def is_random(op: Operator) -> bool:
    return TAG in op.tags or bool(op.signature.generators)


class GeneratorStates:
    """The states of the generators that a call with these values may draw from."""

    def __init__(self, values: list[Any]) -> None:
        given = [value for value in leaves(values) if isinstance(value, torch.Generator)]
        generators = [torch.default_generator, *torch.cuda.default_generators, *given]
        self._states = [(generator, generator.get_state()) for generator in generators]

    def restore(self) -> None:
        for generator, state in self._states:
            generator.set_state(state)

    def has_advanced(self) -> bool:
        return not all(generator.get_state().equal(state) for generator, state in self._states)


def may_be_repeated() -> bool:
    """Whether torch counts on drawing the same numbers again.

    It does so under vmap, and when a backward pass recomputes what `checkpoint` dropped.
    """
    return MUST_REPEAT.get() or bool(torch._C._current_graph_task_id() >= 0)


def require_repeatable(op: Operator, given: Values, run_on_copies: Callable[[], Any]) -> None:
    """Refuse a kernel whose results torch's generators do not decide."""
    if op in _SEEN_TO_FOLLOW:
        return
    before = GeneratorStates([*given.values()])
    first = run_on_copies()
    has_drawn = before.has_advanced()
    before.restore()
    if not exchange.all_close(first, run_on_copies()):
        raise RuntimeError(
            f"{op.name} draws from a source that torch cannot seed, so checkpoint and vmap cannot "
            "repeat it: draw from an argument `Generator? generator=None`"
        )
    before.restore()
    if has_drawn:
        _SEEN_TO_FOLLOW.add(op)


@contextmanager
def seeding_globals(backend: Backend) -> Iterator[None]:
    """Seed the functions of `np.random` and `cupy.random` for a call of an op with no generator."""
    seeded = exchange.Seeded(None, backend)
    with _GLOBAL_STATE, ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        if backend == "cuda":
            seed = seeded.generator.bit_generator.seed_on_host()
            random = import_cupy().random
            stack.callback(random.set_random_state, random.get_random_state())
            random.set_random_state(random.RandomState(seed[0] << 32 | seed[1]))
        else:
            seed = seeded.generator.bit_generator.seed_seq.generate_state(4)
        np.random.seed(seed)
        yield
        following = np.random.random()
        np.random.seed(seed)
        if following == np.random.random():
            seeded.rewind_if_unused()

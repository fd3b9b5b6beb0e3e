"""How a lint run reaches and runs kernels."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from opgen.effects import Kind
from opgen.emulator.extension.spec import Extension
from opgen.emulator.gpus import DEFAULT_GPU, EMULATED, GPUS
from opgen.sources.op import Op, name_matches
from opgen.targets.imports import FunctionGlob, Import

if TYPE_CHECKING:
    from opgen.emulator.extension.build import Build

# It is told how many ops are done, and how many there are.
Progress = Callable[[int, int], None]


class Stop(StrEnum):
    """Why a run ended early, as the reason for each op that it did not get to."""

    TIME_LIMIT = "the run reached its --time-limit"
    INTERRUPT = "the run was interrupted"


@dataclass
class Clock:
    """The time limit of a whole run, and why it stopped. Every registry shares it."""

    limit: float = inf
    start: float = field(default_factory=time.monotonic)
    stop: Stop | None = None

    @property
    def deadline(self) -> float:
        return self.start + self.limit


@dataclass(frozen=True)
class RunOptions:
    """The options that bear on running kernels.

    `kinds` are the effects that the selected rules report, and `skipped` are globs of ops.
    """

    imports: tuple[Import, ...] = ()
    namespaces: tuple[str, ...] = ()
    functions: tuple[FunctionGlob, ...] = ()
    samples: tuple[Path, ...] = ()
    jobs: int = 1
    seed: int = 0
    timeout: float = 10.0
    device: str = "cpu"
    gpu: str = DEFAULT_GPU
    extensions: tuple[Extension, ...] = ()
    kinds: frozenset[Kind] = frozenset(Kind)
    skipped: tuple[str, ...] = ()
    uses_cache: bool = False
    clock: Clock = field(default_factory=Clock)

    @property
    def emulated_gpu(self) -> str | None:
        return self.gpu if self.device == EMULATED else None

    @property
    def builds(self) -> tuple["Build", ...]:
        """Each extension is built once, so every process of the run loads the same library."""
        if not self.extensions:
            return ()
        from opgen.emulator.extension.build import build

        return tuple(build(each, GPUS[self.gpu]) for each in self.extensions)

    @property
    def torch_device(self) -> str:
        return "cuda" if self.emulated_gpu else self.device

    @property
    def project_device(self) -> str:
        """A project's CUDA kernels are emulated whenever its references run on the CPU."""
        return "cpu" if self.emulated_gpu else self.device

    def skips(self, op: Op) -> bool:
        """Whether the op is skipped. A derived op is skipped with the source that it calls."""
        names = (each.name for each in (op, op.derived_from) if each)
        return any(name_matches(name, glob) for name in names for glob in self.skipped)

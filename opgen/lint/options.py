"""What a lint run was asked to do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunOptions:
    """How kernels are reached and run."""

    imports: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    samples: tuple[Path, ...] = ()
    jobs: int = 1
    seed: int = 0
    timeout: float = 10.0
    device: str = "cpu"

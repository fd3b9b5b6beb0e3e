"""What a lint run was asked to do."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Import(NamedTuple):
    """A module or a file to load, and the folder from which it was named."""

    target: str
    folder: Path


@dataclass(frozen=True)
class RunOptions:
    """How kernels are reached and run."""

    imports: tuple[Import, ...] = ()
    namespaces: tuple[str, ...] = ()
    samples: tuple[Path, ...] = ()
    jobs: int = 1
    seed: int = 0
    timeout: float = 10.0
    device: str = "cpu"

"""What a lint run was asked to do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunOptions:
    """How kernels are reached and run.

    `root` is the project folder, which holds `kernels/`, if there is one. `rules` are the selected
    rules, so that work which none of them needs is left out.
    """

    root: Path | None = None
    imports: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    samples: tuple[Path, ...] = ()
    rules: frozenset[str] = frozenset()
    jobs: int = 1
    seed: int = 0
    timeout: float = 10.0
    device: str = "cpu"

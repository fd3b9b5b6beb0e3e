"""Ask git about a folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subprocess import CompletedProcess

# A repository's own configuration must not make git start a program.
_GIT = ("git", "-c", "core.fsmonitor=false")
# Inside a hook these point at the repository being committed to, which may be another.
_LOCATING = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


def repository_root(path: Path) -> Path | None:
    """The top folder of the repository that holds the path, with links resolved."""
    real = path.resolve()
    return next((each for each in (real, *real.parents) if os.path.exists(each / ".git")), None)


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> CompletedProcess[bytes] | None:
    """Run git in the folder. The result is None if git cannot be started there."""
    import subprocess

    environment = {key: value for key, value in os.environ.items() if key not in _LOCATING}
    try:
        return subprocess.run(
            [*_GIT, *arguments], cwd=folder, env=environment, input=stdin, capture_output=True
        )
    except OSError:
        return None

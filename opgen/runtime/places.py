"""The folders in which opgen keeps files of its own."""

import os
import tempfile
from pathlib import Path

# A process that may be killed is given a folder through this, which its parent removes.
SCRATCH_VARIABLE = "OPGEN_SCRATCH_DIR"


def cache_root() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("OPGEN_CACHE_DIR") or Path(caches, "opgen")).absolute()


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    parent = os.environ.get(SCRATCH_VARIABLE)
    return tempfile.TemporaryDirectory(prefix="opgen-", dir=parent, ignore_cleanup_errors=True)

"""The names and signatures of the installed CuPy. Without one, none is known.

Another process imports it, once, since here the stand-in has its name.
"""

import json
import subprocess
import sys
from functools import cache, partial
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

from opgen.emulator.faults import UnavailableError
from opgen.runtime.cuda.cache import cached, content_of
from opgen.runtime.cuda.toolchain import package_folders

_SCRIPT = Path(__file__).with_name("describe.py")


def cupy_lacks(scope: str, name: str) -> bool:
    """Whether a module or a class, such as `cupy.linalg`, is known to lack `name`."""
    return scope in description() and name not in description()[scope]


@cache
def signature_of(scope: str, name: str) -> Signature | None:
    parameters = description().get(scope, {}).get(name)
    if parameters is None:
        return None
    return Signature(
        [
            Parameter(parameter, kind, default=None if has_default else Parameter.empty)
            for parameter, kind, has_default in parameters
        ]
    )


@cache
def description() -> dict[str, dict[str, Any]]:
    scopes: dict[str, dict[str, Any]] = {}
    for folder in package_folders("cupy")[:1]:
        key = [str(folder), str((folder / "__init__.py").stat().st_mtime_ns), _SCRIPT.read_text()]
        scopes = json.loads(content_of(cached(key, ".json", partial(_describe, folder))))
    return scopes


def _describe(folder: Path) -> bytes:
    command = [sys.executable, "-P", str(_SCRIPT), str(folder.parent)]
    done = subprocess.run(command, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UnavailableError(f"the installed CuPy does not import: {cause}")
    return done.stdout

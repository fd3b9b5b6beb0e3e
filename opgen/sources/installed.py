"""The ops of the installed torch, read from the file that it ships. torch is not imported."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from opgen.sources.op import Op
from opgen.sources.registry import read_registry
from opgen.sources.spelling import did_you_mean

_NATIVE_FUNCTIONS = "packaged/ATen/native/native_functions.yaml"


@dataclass(frozen=True)
class InstalledAten:
    release: str
    ops: dict[str, Op]

    def why_unknown(self, name: str) -> str:
        bare = name.removeprefix("aten::")
        schemas = [op.schema for op in self.ops.values()]
        overloads = [s.full_name for s in schemas if s.name == bare.partition(".")[0]]
        if overloads:
            hint = did_you_mean(bare, overloads) or f", which has {', '.join(overloads)}"
        else:
            hint = did_you_mean(bare, [s.full_name for s in schemas if s.name[:2] == bare[:2]])
        return f"`{bare}` is not an op of the installed {self.release}{hint}"


@cache
def installed_aten() -> InstalledAten | None:
    spec = find_spec("torchgen")
    for folder in map(Path, (spec and spec.submodule_search_locations) or ()):
        if (folder / _NATIVE_FUNCTIONS).is_file():
            registry = read_registry([folder / _NATIVE_FUNCTIONS])
            ops = {op.name: op for op in (*registry.ops, *registry.derived)}
            return InstalledAten(_release(folder.parent / "torch" / "version.py"), ops)
    return None


def _release(version_file: Path) -> str:
    text = version_file.read_text("utf-8") if version_file.is_file() else ""
    found = re.search(r"__version__ = ['\"]([^'\"+]+)", text)
    return f"torch {found[1]}" if found else "torch"

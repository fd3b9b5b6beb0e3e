"""Look up what an argument's name suggests, in `hints.toml`."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _table() -> dict[str, list[dict[str, Any]]]:
    return tomllib.loads(Path(__file__).with_name("hints.toml").read_text("utf-8"))


@cache
def hint(kind: str, name: str) -> dict[str, Any]:
    """The first entry of that kind whose pattern matches, or an empty one."""
    return next((e for e in _table()[kind] if re.fullmatch(e["names"], name.lower())), {})

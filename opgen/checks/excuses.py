"""Why a true finding may be no surprise to the op's authors. It is reported all the same."""

from functools import cache

from opgen.effects import OpResult
from opgen.sources.op import Op, name_matches

LOOSE_TAG = "maybe_aliasing_or_mutating"


@cache
def _on_purpose() -> dict[str, list[str]]:
    import tomllib
    from importlib.resources import files

    return tomllib.loads(files("opgen.checks").joinpath("on_purpose.toml").read_text("utf-8"))


@cache
def is_on_purpose(rule: str, op_name: str) -> bool:
    return any(name_matches(op_name, pattern) for pattern in _on_purpose().get(rule, ()))


def excuse(rule: str, op: Op, seen: OpResult) -> str:
    """The end of a message about a write or an alias, or nothing."""
    if is_on_purpose(rule, op.name):
        return " (on purpose)"
    return f" (it is tagged `{LOOSE_TAG}`)" if LOOSE_TAG in seen.tags else ""

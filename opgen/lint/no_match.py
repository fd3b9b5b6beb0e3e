"""What to tell someone whose `--op` matches nothing."""

from collections.abc import Sequence

from opgen.sources.op import name_matches
from opgen.sources.spelling import did_you_mean


def why_no_match(patterns: Sequence[str], names: Sequence[str]) -> str:
    """The message for `--op` patterns that match nothing, with a hint if there is one.

    `names` are the ops that there are, or empty if only a live library knows them.
    """
    hints = (_hint(pattern, names) for pattern in patterns)
    return f"no op matches --op {', '.join(patterns)}{next(filter(None, hints), '')}"


def _hint(pattern: str, names: Sequence[str]) -> str:
    def may_match(glob: str) -> bool:
        return not names or any(name_matches(name, glob) for name in names)

    stem = pattern.removesuffix(".*")
    if stem != pattern and may_match(stem):
        return f". That glob needs an overload name; an op without one is --op '{stem}'"
    if "." not in pattern and "*" not in pattern and may_match(f"{pattern}.*"):
        return f". A glob is matched against the whole of name.overload, as in '{pattern}.*'"
    return did_you_mean(pattern, (n if "::" in pattern else n.rpartition("::")[2] for n in names))

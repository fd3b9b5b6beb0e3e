"""Reads an entry's `autocast:`, which says what its tensors are cast to under `torch.autocast`."""

from opgen.sources.contents import Problem
from opgen.sources.op import Op
from opgen.sources.spelling import did_you_mean

DEFAULT_POLICY = "promote"
POLICIES = (DEFAULT_POLICY, "float32", "low", "none")


def autocast_policy(op: Op) -> str | Problem:
    """The policy of the op's entry, which its variants share."""
    entry = (op.derived_from or op).entry
    if entry is None or "autocast" not in entry.table.keys:
        return DEFAULT_POLICY
    word = entry.text("autocast")
    if word in POLICIES:
        return word
    message = f"`autocast` must be one of {', '.join(POLICIES)}{did_you_mean(word, POLICIES)}"
    span = entry.span(entry.table.values["autocast"] if word else entry.table.keys["autocast"])
    return Problem("invalid-autocast", message, span, op.name)

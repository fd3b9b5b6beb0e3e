"""What the files hold that a run did not check, and the flag that would check it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from opgen.report.model import OpRow, OpStatus, Report, counted, some
from opgen.sources.op import OpKind

_NOUNS = {
    OpKind.AUTOGRAD_FUNCTION: "autograd.Function",
    OpKind.BOUND_FUNCTION: "bound function",
    OpKind.PLAIN_FUNCTION: "plain function",
}


def kinds(rows: Sequence[OpRow]) -> str:
    """How many of these ops have no schema, as in ` (2 autograd.Functions, 1 bound function)`."""
    counts = Counter(row.kind for row in rows)
    listed = [counted(counts[kind], noun) for kind, noun in _NOUNS.items() if counts[kind]]
    return f" ({', '.join(listed)})" if listed else ""


def inventory_notes(report: Report) -> Iterator[str]:
    read = report.with_status(OpStatus.STATIC)
    if functions := [row for row in read if row.kind is OpKind.AUTOGRAD_FUNCTION]:
        module, _, name = functions[0].op.partition("::")
        yield (
            f"{_only_read(functions)}, for writes alone. To run one, use"
            f" --function {module}:{name}, with --device emulated in place of a GPU"
        )
    if bound := [row for row in read if row.kind is OpKind.BOUND_FUNCTION]:
        yield (
            f"{_only_read(bound)}, with no schema to hold a write against."
            " To run them, use --device emulated --extension NAME=PATH --function 'NAME:*'"
        )
    if report.unreached:
        yield (
            f"no op was seen to reach {counted(len(report.unreached), 'kernel')}:"
            f" {some([f'{span.text} ({span})' for span in report.unreached], 3)}."
            " To run a function that launches one, use --function MODULE:GLOB"
        )
    reasons: dict[str, list[str]] = {}
    for limit in report.limits:
        reasons.setdefault(limit.reason, []).append(str(limit.span))
    for reason, places in reasons.items():
        yield f"tracing stopped at {some(places)}, since {reason}; a write may lie beyond"


def _only_read(rows: Sequence[OpRow]) -> str:
    return f"{counted(len(rows), _NOUNS[rows[0].kind])} only read"

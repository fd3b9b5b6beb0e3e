"""Say why an op does not count as checked."""

from collections.abc import Sequence
from textwrap import shorten

from opgen.effects import Effect, Kind
from opgen.executor.execution import Execution, Status
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry, Goal, did_work
from opgen.inputs.case import Case
from opgen.inputs.domain import default_of
from opgen.inputs.strides import CONTIGUOUS

GIVE_A_SAMPLE = "give it a sample with --samples"


def furthest_refusal(context: Context, goal: Goal) -> Execution | None:
    """The refusal that got furthest, among those not caused by an exotic choice of opgen's own."""
    domain = context.domain

    def is_plain(case: Case) -> bool:
        specs = domain.specs(case)
        return all(s.layout == domain.layouts[0] and s.strides in CONTIGUOUS for s in specs)

    def is_ordinary(entry: Entry) -> bool:
        case = entry.case
        named = (a for a in domain.free if a.name in entry.clues.arguments and not a.is_tensor)
        is_chosen = any(
            case[a.name] != default_of(a) if a.default else case[a.name] is True for a in named
        )
        return is_plain(case) and not is_chosen

    rejected = [e for e in context.corpus if e.goal is goal and not e.is_repeat]
    rejected = [e for e in rejected if e.execution.status is Status.REJECTED]
    rejected = list(filter(is_ordinary, rejected)) or rejected
    best = max(
        rejected, key=lambda e: (e.execution.progress, e.depth, not e.is_passed), default=None
    )
    if not best:
        return None
    # Within one function, the line of a check says more than the way that led to it.
    beside = (e for e in rejected if e.execution.site.frame == best.execution.site.frame)
    last = max((best, *beside), key=lambda entry: entry.execution.site.line).execution
    # The entry may have drifted. The first case that got as far is the plainest.
    alike = (
        each
        for each in context.history.values()
        if (each.message, each.site, each.progress) == (last.message, last.site, last.progress)
    )
    return next((each for each in alike if is_plain(each.case)), last)


def why_no_verdict(context: Context) -> str | None:
    effect = Effect(Kind.HAS_NO_VERDICT)
    observations = (each.observation(effect) for each in context.failures.get(effect, ()))
    return next((seen.detail for seen in observations if seen), None)


def why_unchecked(
    context: Context, returned: Sequence[Execution], furthest: Execution | None
) -> str:
    if not returned and Effect(Kind.MISFITS_KERNEL) in context.failures:
        return "no call reaches its kernel, whose parameters do not fit the schema"
    if uncovered := why_no_verdict(context):
        return uncovered
    for refusal in filter(None, map(context.execution, context.samples)):
        if not refusal.returned:
            return f"it refused its sample: {_quoted(refusal.message)}"
    if any(execution.status is Status.FAULT for execution in context.history.values()):
        return f"the sanitizer stopped every call that reached a kernel; {GIVE_A_SAMPLE}"
    if any(did_work(context.domain, execution) for execution in returned):
        return f"every call that it accepted read outside its tensors; {GIVE_A_SAMPLE}"
    if returned:
        return f"it returned only on empty tensors, or with empty results; {GIVE_A_SAMPLE}"
    if furthest:
        said = _quoted(furthest.message)
        return f"no valid input found; last error: {said}; {GIVE_A_SAMPLE}"
    for crash in (e for e in context.history.values() if e.status is not Status.SKIPPED):
        return f"no call returned: the process {crash.message}; {GIVE_A_SAMPLE}"
    return f"no call could be made; {GIVE_A_SAMPLE}"


def _quoted(message: str) -> str:
    return f'"{shorten(message, 200, placeholder=" ...")}"'

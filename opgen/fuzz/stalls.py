"""Tell a hang from a call that is merely slow, and word what a check could not do."""

from opgen.detectors.observation import Observation
from opgen.effects import Kind
from opgen.executor.execution import Checks, Executor, Settings, Status
from opgen.fuzz.context import Context
from opgen.fuzz.verdicts import Skipped
from opgen.inputs.case import Case, elements, specs_of, spelled
from opgen.inputs.edits import Edit, Facet

NOISY = "its results vary between identical calls, so some could not be compared"

# No kernel needs long, or much memory, for so few elements.
_SMALL_CASE = 256
# A check that needs long for more elements than this is just dear.
_MODERATE_CASE = 4096
_GROWTH, _TIMINGS = 1.25, 3
# A call is quick if it takes this share of the timeout, or this many times the smallest call.
_QUICK, _FLAT = 1 / 200, 4


def gap(seen: Observation, fewest_elements: int) -> Skipped:
    if seen.effect.kind is Kind.VARIES:
        return Skipped(NOISY)
    is_late = seen.effect.kind is Kind.OUTLASTS_CHECK and fewest_elements <= _MODERATE_CASE
    return Skipped(seen.detail, fails_strict=is_late or seen.effect.kind is Kind.BREAKS_CHECK)


def excuse(
    case: Case,
    seen: Observation,
    is_mild: bool,
    context: Context,
    executor: Executor,
    settings: Settings,
) -> Skipped | None:
    """Why a call that ran out of time or memory is no finding."""
    largest = max(specs_of(case), key=lambda spec: spec.numel, default=None)
    where = f" on a call with a tensor of {spelled(largest)}" if largest else ""
    skipped = Skipped(f"{seen.detail}{where}, so such calls were not checked")
    known = context.execution(case)
    if is_mild and known and known.status is Status.TIMEOUT and known.seconds < settings.timeout:
        # All crashes of an op make one finding, so a call gets its full time only if none other is.
        crashes = context.crashes
        if any(Status.CRASH in each.lost or each.seconds >= settings.timeout for each in crashes):
            return skipped
        (again,) = executor.run([case], Checks())
        if not again.lost:  # It was slow to return, or to refuse.
            return skipped
    if elements(case) <= _SMALL_CASE:
        return None
    return None if not is_mild and _stops_dead(case, context, executor, settings) else skipped


def _stops_dead(case: Case, context: Context, executor: Executor, settings: Settings) -> bool:
    """Whether the call stays quick as its longest dimension grows, up to the size that stalls."""
    longest, size = max(context.domain.sizes(case), default=0), 2
    times: list[float] = []
    while size < longest:
        smaller = Edit(Facet.SIZES, context.domain.inputs(case), ((longest, size),)).apply(case)
        size = int(size * _GROWTH) + 1
        seconds = []
        for execution in executor.run([smaller] * _TIMINGS, Checks(is_impatient=True)):
            if execution.lost:
                return execution.status is Status.TIMEOUT and bool(times)
            seconds += [execution.seconds] if execution.returned else []
        times += [min(seconds)] if seconds else []
        if times and times[-1] > max(settings.timeout * _QUICK, times[0] * _FLAT):
            return False
    return bool(times)

"""Stages that apply one edit at a time to an accepted case."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain

from opgen.detectors.observation import Depth
from opgen.executor.execution import Execution, Status
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry, Goal
from opgen.fuzz.stages.base import Batches, Phase, Stage, batched, is_first_seed, is_seed
from opgen.inputs.case import Case, elements
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.mutators import UNKNOWN_STRING, Mutator

_EDITS_OF_A_FAMILY_IN_A_TURN, _BATCH = 6, 16
_MOST_PARTS, _MOST_MODES = 4, 24
_LARGEST_EXPLORED = 4096
# The strides that only a tensor of this rank can have, or that say most about one.
_STRIDES_BY_RANK = {
    1: ("gapped",),
    3: ("column-major",),
    4: ("column-major", "channels-last"),
    5: ("channels-last",),
}
# The few edits that most often lead a kernel down another path.
_TELLING = {(Facet.STRIDES, "gapped"), (Facet.AXIS, (0, 0)), (Facet.DTYPE, "bfloat16")}


def is_salient(edit: Edit, context: Context) -> bool:
    """Whether it sets a flag, a value that the kernel itself has named, or a telling one."""
    if edit.facet in (Facet.VALUE, Facet.DTYPE) and edit.names:
        is_named = context.generator.dictionary.has(edit.value, edit.names[0])
        if is_named or type(edit.value) is bool:
            return True
    return (edit.facet, edit.value) in _TELLING


def _try(case: Case, edits: Iterable[Edit], context: Context, most: int) -> Batches:
    """Each family of edits in turn, so that none goes without if the calls run out."""
    families: defaultdict[Hashable, list[tuple[Edit, Case]]] = defaultdict(list)
    for edit in edits:
        if (changed := edit.apply(case)) != case or edit.facet is Facet.VALUE:
            families[edit.family].append((edit, changed))
    share = max(min(_EDITS_OF_A_FAMILY_IN_A_TURN, most // (4 * len(families) or 1)), 1)
    while families and most > 0:
        turn = [pair for pending in families.values() for pair in pending[:share]]
        for family, pending in list(families.items()):
            del pending[:share]
            if not pending:
                del families[family]
        # What one batch shows to be fatal is left out of the next.
        for batch in batched((pair for pair in turn if not context.is_fatal(pair[0])), _BATCH):
            most -= len(batch)
            yield [changed for _, changed in batch]
            for edit, changed in batch:
                if execution := context.execution(changed):
                    context.note(edit, execution)
                    for part in _parts_to_try(edit, execution, context):
                        families[part.family].append((part, part.apply(case)))


def _parts_to_try(edit: Edit, execution: Execution, context: Context) -> list[Edit]:
    """One tensor may take what several were refused. A wide budget tries each anyway."""
    is_divisible = edit.facet in (Facet.FILL, Facet.STRIDES) and len(edit.names) > 1
    is_worth_it = is_divisible and not execution.returned and not context.budget.wide
    return edit.parts()[:_MOST_PARTS] if is_worth_it else []


def _stage(
    name: str,
    edits: Callable[[Mutator, Case], Iterable[Edit]],
    takes: Callable[[Entry, Context], bool],
    depth: Depth,
) -> Stage:
    def propose(entry: Entry, context: Context) -> Batches:
        most = _most_mutations(entry, context)
        yield from _try(entry.case, edits(context.mutator, entry.case), context, most)

    return Stage(name, Phase.MUTATE, takes, propose, depth)


def _is_main(entry: Entry, context: Context) -> bool:
    """Whether it is a seed that is no mere variation of another."""
    goal = entry.reached
    return bool(goal) and not (goal and (goal.given or goal.values))


def _most_mutations(entry: Entry, context: Context) -> int:
    """A seed that only adds an argument to the first has less to show."""
    budget = context.budget
    return budget.mutations // (1 if _is_main(entry, context) else budget.variations)


def _deserves_all(entry: Entry, context: Context) -> bool:
    return _is_main(entry, context) or (is_seed(entry, context) and context.budget.wide)


def _has_no_mode(entry: Entry, context: Context) -> bool:
    return _deserves_all(entry, context) or bool(entry.reached and entry.reached.given)


def _scalars(entry: Entry, context: Context) -> Batches:
    """Every value of each scalar. What is learnt meanwhile is tried too."""
    case, dictionary, known = entry.case, context.generator.dictionary, -1
    most = _most_mutations(entry, context)
    edits: list[Edit] = []
    while known != (known := len(dictionary)):
        edits = sorted(context.mutator.scalars(case), key=lambda e: not is_salient(e, context))
        yield from _try(case, edits, context, most)
        for edit in (edit for edit in edits if edit.value == UNKNOWN_STRING):
            if refusal := _refusal(edit, case, context):
                dictionary.add(context.clues(refusal).strings, edit.names[0])
    if is_first_seed(entry, context):
        for edit in [edit for edit in edits if _is_refused_mode(edit, case, context)][:_MOST_MODES]:
            repair = context.budget.repair // 4
            goal = Goal(repair, repair, values={edit.names[0]: edit.value})
            context.pursue(goal, _refusal(edit, case, context))


def _refusal(edit: Edit, case: Case, context: Context) -> Execution | None:
    execution = context.execution(edit.apply(case))
    return execution if execution and execution.status is Status.REJECTED else None


def _is_refused_mode(edit: Edit, case: Case, context: Context) -> bool:
    """Whether a value that the kernel knows is refused, for what goes with it and not in itself."""
    refusal, name = _refusal(edit, case, context), edit.names[0]
    if not refusal or not is_salient(edit, context):
        return False
    if type(edit.value) is str:
        unknown = _refusal(edit._replace(value=UNKNOWN_STRING), case, context)
        return not unknown or unknown.site != refusal.site
    return type(edit.value) is bool or edit.value in context.generator.dictionary.tied_to(name)


def _has_new_rank(entry: Entry, context: Context) -> bool:
    return "rank" in entry.news and elements(entry.case) <= _LARGEST_EXPLORED


def _at_a_rank(entry: Entry, context: Context) -> Batches:
    mutator, case = context.mutator, entry.case
    wanted = _STRIDES_BY_RANK.get(len(context.domain.specs(case)[0].shape), ())
    if mutator.wide:
        wanted += ("transposed", "gapped")
    strides = (e for e in Mutator(context.generator).strides(case) if e.value in wanted)
    yield from _try(
        case, chain(mutator.flags(case), strides), context, context.budget.mutations // 4
    )


def _has_new_effect(entry: Entry, context: Context) -> bool:
    return "effect" in entry.news and elements(entry.case) <= _LARGEST_EXPLORED


def _near_a_fault(entry: Entry, context: Context) -> Batches:
    """What one mode reads out of bounds, another may write."""
    yield from _try(entry.case, context.mutator.flags(entry.case), context, context.budget.pairs)


def _has_new_path(entry: Entry, context: Context) -> bool:
    return bool(entry.news - {"rank", "effect"}) and elements(entry.case) <= _LARGEST_EXPLORED


def _explore(entry: Entry, context: Context) -> Batches:
    """From a case that took a new path: what the kernel names first, then edits of every facet."""
    mutator, case = Mutator(context.generator), entry.case

    def every_edit() -> Iterator[Edit]:
        yield from chain(mutator.scalars(case), context.mutator.dtypes(case), mutator.strides(case))
        yield from chain(mutator.ranks(case), mutator.sizes(case), mutator.fills(case))

    edits = list(every_edit())
    salient = [edit for edit in edits if is_salient(edit, context)]
    for each in (salient, edits * ("edge" in entry.news)):
        yield from _try(case, each, context, context.budget.mutations)


def _layouts(entry: Entry, context: Context) -> Batches:
    cases = []
    for edit in context.mutator.layouts(entry.case):
        is_conjugate = edit.value == "conjugate"
        base = (
            Edit(Facet.DTYPE, edit.names, "complex64").apply(entry.case)
            if is_conjugate
            else entry.case
        )
        cases.append(edit.apply(base))
    yield cases


MUTATIONS = (
    Stage("scalars", Phase.MUTATE, _has_no_mode, _scalars),
    _stage("strides", Mutator.strides, _has_no_mode, Depth.USUAL)._replace(keeps_work=True),
    _stage("values", Mutator.fills, _has_no_mode, Depth.USUAL),
    _stage("dtypes", Mutator.dtypes, _deserves_all, Depth.THOROUGH),
    _stage("lengths", Mutator.lengths, _deserves_all, Depth.USUAL),
    _stage("sizes", Mutator.sizes, _has_no_mode, Depth.THOROUGH),
    _stage("ranks", Mutator.ranks, _has_no_mode, Depth.THOROUGH),
    Stage("layouts", Phase.MUTATE, _deserves_all, _layouts, Depth.USUAL),
    Stage("at a rank", Phase.MUTATE, _has_new_rank, _at_a_rank, Depth.USUAL),
    Stage("near a fault", Phase.MUTATE, _has_new_effect, _near_a_fault, Depth.USUAL),
)
EXPLORE = Stage("explore", Phase.EXPLORE, _has_new_path, _explore, Depth.USUAL)

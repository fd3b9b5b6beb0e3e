"""Find state that outlives a call, by making the same calls in another order in a new process.

A cache whose key lacks an argument, or a static that the first call sets, gives the same wrong
answer for the rest of its process. So nothing within that process can show it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from opgen.detectors import compare
from opgen.detectors.catalogue import reproducers
from opgen.detectors.compare import Difference, Product
from opgen.detectors.state import Earlier, State, remembered
from opgen.effects import Evidence
from opgen.executor.execution import Checks, Executor
from opgen.fuzz.context import Context
from opgen.fuzz.oddities import evident_oddities
from opgen.fuzz.stages.survey import varied
from opgen.inputs.case import Case, Value, map_specs, specs_in, specs_of, spelled
from opgen.targets.base import LoadedOp

_MOST_CASES, _MOST_SUSPECTS = 32, 2
_MOST_VALUES, _MOST_INERT = 3, 4

# Earlier calls, and a case whose result they may change.
Suspect = tuple[list[Case], Case]


def order_dependence(
    op: LoadedOp, context: Context, executor: Executor, seed: int
) -> Evidence | None:
    """It costs a process for each op: too much for PyTorch's thousands, and for a GPU."""
    if (
        op.is_builtin
        or op.uses_gpu
        or not context.roots
        or context.written
        or not State(op).applies()
    ):
        return None
    root = context.roots[0].case
    variants = _variants(root, context)
    # As the first call of a process, it sets whatever only the first call does.
    unlike = root | {name: cases[0][name] for name, cases in variants.items()}
    cases = [*varied(context, _MOST_CASES), unlike]
    suspects = chain(_inert(root, variants, executor), _reordered(cases, executor))
    proofs = (_proof(op, context, executor, suspect, seed) for suspect in suspects)
    return next(filter(None, proofs), None)


def _variants(root: Case, context: Context) -> dict[str, list[Case]]:
    """By argument, the accepted cases that differ from the root in its numbers alone."""
    variants = defaultdict[str, list[Case]](list)
    for case in (execution.case for execution in context.history.values() if execution.returned):
        changed = [name for name in root if case[name] != root[name]]
        if len(changed) == 1 and _outline(case[changed[0]]) == _outline(root[changed[0]]):
            variants[changed[0]].append(case)
    return variants


def _inert(root: Case, variants: dict[str, list[Case]], executor: Executor) -> Iterator[Suspect]:
    """An argument that changes nothing here, and does change the result of a first call."""
    inert = []
    for cases in (cases[:_MOST_VALUES] for cases in variants.values()):
        usual, *others = _results(executor, [root, *cases])
        if usual and all(each and not compare.first_unequal(usual, each) for each in others):
            inert.append(cases)
    first = _afresh(executor, [root])[0] if inert else ()
    for cases in inert[:_MOST_INERT]:
        if _differ(_afresh(executor, cases[-1:])[0], first, root):
            yield [root], cases[-1]


def _outline(value: Value) -> Value:
    """All but the numbers."""
    return map_specs(value, lambda spec: spec._replace(fill="")) if specs_in(value) else None


def _reordered(cases: list[Case], executor: Executor) -> Iterator[Suspect]:
    """A case whose result is another when the cases are run last to first."""
    forward, backward = _results(executor, cases), _afresh(executor, cases[::-1])[::-1]
    suspects = [i for i, case in enumerate(cases) if _differ(forward[i], backward[i], case)]
    for index in suspects[:_MOST_SUSPECTS]:
        yield from ((earlier, cases[index]) for earlier in (cases[:index:-1], cases[:index]))


def _afresh(executor: Executor, cases: Sequence[Case]) -> list[tuple[Product, ...]]:
    executor.restart()
    return _results(executor, cases)


def _results(executor: Executor, cases: Sequence[Case]) -> list[tuple[Product, ...]]:
    return [execution.outputs for execution in executor.run(cases, Checks(keeps_outputs=True))]


def _differ(ours: Sequence[Product], theirs: Sequence[Product], case: Case) -> Difference | None:
    found = compare.first_difference(ours, theirs, specs_of(case))
    return None if found and compare.holds_address(found.actual, found.expected) else found


def _proof(
    op: LoadedOp, context: Context, executor: Executor, suspect: Suspect, seed: int
) -> Evidence | None:
    """With the one earlier call that matters, if it can be found by halving."""
    earlier, case = suspect

    def after(cases: list[Case]) -> tuple[Product, ...]:
        return _afresh(executor, [*cases, case])[-1]

    alone = after([])
    found = _differ(after(earlier), alone, case) if earlier else None
    if not found or _differ(after([]), alone, case):
        return None
    while len(earlier) > 1:
        for half in (earlier[: len(earlier) // 2], earlier[len(earlier) // 2 :]):
            if still := _differ(after(half), alone, case):
                earlier, found = half, still
                break
        else:
            return None
    seen = remembered(found, f"after a call with {_changes(earlier[0], case)}", Earlier(earlier))
    script = next(filter(executor.fails, reproducers(op, case, seen, seed)), None)
    # Memory that was never written holds what earlier calls left, but not in a heap laid out anew.
    if script and executor.fails(script, scattered=True):
        return Evidence(seen.detail, None, script, oddity=_oddity(op, context, (*earlier, case)))
    return None


def _oddity(op: LoadedOp, context: Context, cases: Sequence[Case]) -> str | None:
    """On indices out of range, a compiled kernel may write to what a later call reads."""
    if not op.kernels or op.kernels.is_python:
        return None
    oddities = (odd for case in cases for odd in evident_oddities(case, context, any_strides=True))
    return next((odd.text for odd in oddities), None)


def _changes(earlier: Case, case: Case) -> str:
    words = [
        f"other values in `{name}`"
        if spelled(value) == spelled(case[name])
        else f"{name}={spelled(value)}"
        for name, value in earlier.items()
        if value != case[name]
    ]
    return " and ".join(words)

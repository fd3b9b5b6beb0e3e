"""Predicates on sizes, ranks and the lengths of lists."""

from collections.abc import Callable, Iterator

from opgen.fuzz.minimize import SMALL_SIZE
from opgen.fuzz.predicates.base import MOST_NAMED, Neighbourhood, Predicate, either
from opgen.inputs.case import Case, TensorSpec, is_list, specs_in
from opgen.inputs.edits import Facet


def on_shapes(around: Neighbourhood) -> Iterator[Predicate]:
    yield from _on_sizes(around)
    yield from _on_rank(around)
    yield from _on_lengths(around)


def _on_sizes(around: Neighbourhood) -> Iterator[Predicate]:
    case, domain = around.case, around.domain
    inputs = domain.inputs(case)
    for size in (size for size in domain.sizes(case) if not 1 < size <= SMALL_SIZE):
        around.split(Facet.SIZES, inputs, [((size, new),) for new in (2, max(size - 1, 3))])
    for name in inputs:
        specs = specs_in(case[name])
        largest = max(specs, key=lambda spec: spec.numel)

        def predicate(text: str, test: Callable[[TensorSpec], bool], name: str = name) -> Predicate:
            return Predicate(f"{name} {text}", lambda c: any(map(test, specs_in(c[name]))))

        if not all(spec.numel for spec in specs):
            yield predicate("is empty", lambda spec: not spec.numel)
        elif any(1 in spec.shape for spec in specs):
            yield predicate("has a size of 1", lambda spec: 1 in spec.shape or not spec.shape)
        if max(largest.shape, default=0) > SMALL_SIZE:
            yield from _thresholds(around, name, largest)


def _on_rank(around: Neighbourhood) -> Iterator[Predicate]:
    inputs, ranks = (
        around.domain.inputs(around.case),
        [len(s.shape) for s in around.domain.specs(around.case)],
    )
    if not ranks or ranks[0] < max(ranks):
        return
    holding, losing = around.split(Facet.RANK, inputs, range(6))
    if 0 < len(holding) <= min(len(losing), MOST_NAMED):
        text = f"{inputs[0]} has rank {either(map(str, holding))}"
        yield Predicate(
            text, lambda c: any(len(s.shape) in holding for s in specs_in(c[inputs[0]]))
        )


def _on_lengths(around: Neighbourhood) -> Iterator[Predicate]:
    lists = tuple(name for name in around.domain.inputs(around.case) if is_list(around.case[name]))
    if not lists:
        return

    def length(case: Case) -> int:
        return len(specs_in(case[lists[0]]))

    holding, losing = around.split(Facet.LENGTH, lists, range(1, length(around.case) + 4))
    if losing and min(holding, default=0) > max(losing):
        yield Predicate(f"len({lists[0]}) > {max(losing)}", lambda c: length(c) > max(losing))
    elif losing and holding:
        text = f"{lists[0]} has length {either(map(str, holding))}"
        yield Predicate(text, lambda case: length(case) in holding)


def _thresholds(around: Neighbourhood, name: str, spec: TensorSpec) -> Iterator[Predicate]:
    """Minimizing has left a large size just above where the effect is lost."""
    below = [s for case in around.passing for s in specs_in(case[name])[:1] if s.numel < spec.numel]
    if not below or len({each.shape for each in below}) < 2:
        return
    last, numel = max(s.shape[-1] if s.shape else 0 for s in below), max(s.numel for s in below)
    if last < spec.shape[-1]:
        yield Predicate(
            f"{name}.size(-1) > {last}",
            lambda c: any(s.shape[-1:] > (last,) for s in specs_in(c[name])),
        )
    yield Predicate(
        f"{name} has more than {numel} elements",
        lambda c: any(s.numel > numel for s in specs_in(c[name])),
    )

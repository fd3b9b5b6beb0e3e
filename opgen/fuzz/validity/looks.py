"""Doubts about a call that cannot be varied, as when each try would cost a process."""

from collections.abc import Iterator

from opgen.fuzz.context import Context
from opgen.fuzz.validity.base import UNKNOWN, Invalid, Topic, positions_in
from opgen.inputs.case import Case, elements
from opgen.inputs.domain import INTEGERS, Domain
from opgen.inputs.edits import Edit, Facet


def could_disagree(case: Case, context: Context, has_returned: bool) -> Iterator[Invalid]:
    """A kernel that never went out of bounds, on hundreds of made-up calls, checks its sizes."""
    domain = context.domain
    specs, integers = domain.specs(case), domain.of_type(*INTEGERS)
    is_careful = not context.goes_out_of_bounds
    if has_returned and is_careful:
        return
    lists = (each.name for each in domain.free if each.is_tensor and case[each.name] == ())
    for name in (*lists, *(n for n in domain.inputs(case) if not elements({n: case[n]}))):
        if len(specs) > 1 or integers or case[name] == ():
            yield Invalid(f"`{name}` is empty", (), Topic.SIZES)
    is_alike = len({spec[:2] for spec in specs}) <= 1
    if positions_in(case, domain) or any("int" in spec.dtype for spec in specs[1:]):
        yield UNKNOWN
    elif not is_alike or integers:
        is_known = any(_is_grown_from(seed.case, case, domain) for seed in context.seeds)
        if not (is_known and (is_alike or is_careful)):
            yield UNKNOWN


def _is_grown_from(seed: Case, case: Case, domain: Domain) -> bool:
    """Whether it has the seed's tensors and integers, with equal sizes grown alike if at all."""
    old, new = domain.specs(seed), domain.specs(case)
    if [(len(s.shape), s.dtype) for s in old] != [(len(s.shape), s.dtype) for s in new]:
        return False
    sizes = zip(
        *([size for spec in specs for size in spec.shape] for specs in (old, new)), strict=True
    )
    growth = tuple(set(sizes))
    if len(dict(growth)) < len(growth) or any(before > after for before, after in growth):
        return False
    integers = domain.of_type(*INTEGERS)
    grown = Edit(Facet.SIZES, integers, growth).apply(seed)
    return all(case[name] in (seed[name], grown[name]) for name in integers)

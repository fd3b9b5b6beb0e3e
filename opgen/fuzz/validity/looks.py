"""Doubts about a call that cannot be varied, as when each try would cost a process."""

from collections.abc import Iterator

from opgen.fuzz.context import Context
from opgen.fuzz.validity.base import (
    UNKNOWN,
    Invalid,
    Topic,
    keeps_equal_sizes_equal,
    made_up_lengths,
    paired_sizes,
    positions_in,
    role_of_number,
)
from opgen.inputs.case import Case, elements
from opgen.inputs.domain import INTEGERS, Domain
from opgen.inputs.edits import Edit, Facet
from opgen.targets.base import LoadedOp


def could_disagree(
    op: LoadedOp, case: Case, context: Context, has_returned: bool
) -> Iterator[Invalid]:
    """A kernel that never went out of bounds, on hundreds of made-up calls, checks its sizes.

    But a compiled one may overrun what it has allocated itself, where no guard band lies.
    """
    domain = context.domain
    specs, integers = domain.specs(case), domain.of_type(*INTEGERS)
    has_relations = len(specs) > 1 or bool(integers)
    has_positions = positions_in(case, domain) or any("int" in spec.dtype for spec in specs[1:])
    is_trusting = op.is_compiled and (
        op.is_private or has_positions or made_up_lengths(case, context) or not context.seeds
    )
    is_careful = not (context.goes_out_of_bounds or is_trusting)
    if has_returned and is_careful:
        return
    for name in (a.name for a in domain.free if a.is_tensor and case[a.name] is not None):
        if case[name] == () or (has_relations and not elements({name: case[name]})):
            yield Invalid(f"`{name}` is empty", (), Topic.SIZES)
    is_alike = len({spec[:2] for spec in specs}) <= 1
    is_known = any(_is_grown_from(seed.case, case, domain) for seed in context.seeds)
    agrees = (is_alike and not integers) or (is_known and (is_alike or is_careful))
    if has_positions or (has_relations and is_trusting) or not agrees:
        yield UNKNOWN


def _is_grown_from(seed: Case, case: Case, domain: Domain) -> bool:
    """Whether it has the seed's tensors and integers, with equal sizes grown alike if at all.

    An integer that is no length may equal a size by chance, so it has to stay as it was.
    """
    old, new = domain.specs(seed), domain.specs(case)
    pairs = paired_sizes([spec.shape for spec in old], [spec.shape for spec in new])
    if pairs is None or [spec.dtype for spec in old] != [spec.dtype for spec in new]:
        return False
    if not keeps_equal_sizes_equal(pairs) or any(before > after for before, after in pairs):
        return False
    integers = domain.of_type(*INTEGERS)
    lengths = tuple(name for name in integers if role_of_number(name) == "length")
    grown = Edit(Facet.SIZES, lengths, tuple(set(pairs))).apply(seed)
    return all(case[name] in (seed[name], grown[name]) for name in integers)

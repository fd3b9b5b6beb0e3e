"""Shrink a case that shows an effect, until no pass makes it any more ordinary or any smaller."""

from collections.abc import Callable, Iterator, Sequence

from opgen.dtypes import is_inexact
from opgen.fuzz.replay import Replay
from opgen.fuzz.validity.base import evident_doubts
from opgen.inputs.case import Case, elements, fingerprint, is_list, specs_in
from opgen.inputs.domain import default_of
from opgen.inputs.edits import Edit, Facet

Pass = Callable[[Case, Replay], Iterator[Edit]]

# Only a larger size is worth the calls that finding its threshold takes.
SMALL_SIZE = 8


def minimized(case: Case, replay: Replay, passes: Sequence[Pass]) -> Case:
    """Each pass starts again from any case that it improves, and all repeat until none does."""
    seen = {fingerprint(case)}
    while better := next(_improvements(case, replay, passes, seen), None):
        case = better
        seen.add(fingerprint(case))
    return case


def _improvements(
    case: Case, replay: Replay, passes: Sequence[Pass], seen: set[object]
) -> Iterator[Case]:
    """An edit that has killed the process once is not worth another."""
    fatal = replay.context.fatal_edits
    for edit in (edit for each in passes for edit in each(case, replay) if edit not in fatal):
        if fingerprint(candidate := edit.apply(case)) not in seen:
            crashes = replay.crashes
            if replay.shows(candidate):
                yield candidate
            elif replay.crashes > crashes:
                fatal.add(edit)


def defaults(case: Case, replay: Replay) -> Iterator[Edit]:
    """Defaults, and else the values of the first seed."""
    seed = replay.context.seeds[0].case if replay.context.seeds else case
    for argument in replay.domain.free:
        name, has_default = argument.name, argument.default or argument.is_optional
        if has_default or not argument.is_tensor:
            yield Edit(Facet.VALUE, (name,), default_of(argument) if has_default else seed[name])
    lists = tuple(name for name in replay.domain.inputs(case) if is_list(case[name]))
    longest = max((len(specs_in(case[name])) for name in lists), default=0)
    yield from (Edit(Facet.LENGTH, lists, length) for length in range(2, longest))


def ordinary_tensors(case: Case, replay: Replay) -> Iterator[Edit]:
    """Dense, contiguous float32 with ordinary values, or else what the first seed has."""
    domain, seed = replay.domain, replay.context.seeds[0].case if replay.context.seeds else case
    everything = tuple(name for name in case if specs_in(case[name]))
    for names in (everything, *((name,) for name in everything)):
        yield Edit(Facet.LAYOUT, tuple(n for n in names if n in domain.names), "dense")
        odd = tuple(n for n in names if any(s.strides != "plain" for s in specs_in(case[n])))
        yield Edit(Facet.STRIDES, odd, "padded")
    yield Edit(Facet.FILL, domain.fitted, "poison")
    for group in domain.alike(case):
        for names in dict.fromkeys((group, *((name,) for name in group))):
            spec = specs_in(case[names[0]])[0]
            usual = (*specs_in(seed[names[0]]), spec._replace(fill="mixed"))[0]
            if spec.dtype != "float32":
                yield Edit(
                    Facet.DTYPE, names, "float32" if is_inexact(usual.dtype) else usual.dtype
                )
            if len(names) == 1:
                yield Edit(Facet.FILL, names, usual.fill)


def in_range(case: Case, replay: Replay) -> Iterator[Edit]:
    """Indices, offsets and numbers as a well-formed call has them."""
    return (edit for doubt in evident_doubts(case, replay.context) for edit in doubt.repairs)


def smaller(case: Case, replay: Replay) -> Iterator[Edit]:
    """Low ranks and small sizes. A size of 0 or 1 is special, so it stays only if it matters."""
    domain, mutator = replay.domain, replay.context.mutator
    inputs, rank = domain.inputs(case), max((len(s.shape) for s in domain.specs(case)), default=1)
    yield from (Edit(Facet.RANK, inputs, lower) for lower in range(1, max(rank, 2)))
    for size in reversed(domain.sizes(case)):
        news = [new for new in (2, 3, 4) if new < size or size < 2]
        steps = range(1, size.bit_length()) if size > SMALL_SIZE else ()
        for new in (*news, *(size - (size >> step) for step in steps)):
            for edit in mutator.resized(case, ((size, new),)):
                if size < 2 or elements(edit.apply(case)) < elements(case):
                    yield edit


def unguarded(case: Case, replay: Replay) -> Iterator[Edit]:
    """Tensors without guard bands, which are shorter to write down."""
    padded = tuple(n for n in case if any(s.strides == "padded" for s in specs_in(case[n])))
    yield from (Edit(Facet.STRIDES, names, "plain") for names in (padded, *((n,) for n in padded)))


ORDINARY: tuple[Pass, ...] = (defaults, ordinary_tensors, in_range)
ALL: tuple[Pass, ...] = (*ORDINARY, smaller)

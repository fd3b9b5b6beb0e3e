"""Which memory a call's results share, set against what its schema allows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from opgen.backends.base import Part
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.inputs.case import Place


class Role(NamedTuple):
    """How an argument or a result is declared."""

    is_written: bool
    sets: frozenset[str]

    def may_alias(self, other: "Role") -> bool:
        ours, theirs = self.sets, other.sets
        return bool(ours and theirs and (ours & theirs or "*" in ours or "*" in theirs))


class CallTensor(NamedTuple):
    """A tensor of a call: where it stands, how it is declared, and its memory."""

    place: Place
    role: Role
    tensor: Any
    parts: Sequence[Part]

    def shares_buffer(self, other: "CallTensor") -> bool:
        return any(a.view.shares_buffer(b.view) for a in self.parts for b in other.parts)


def aliases(
    arguments: Sequence[CallTensor], results: Sequence[CallTensor]
) -> Iterator[Observation]:
    """`arguments` are as the call left them."""
    if not results:
        return
    regions = _regions([*arguments, *results])
    given, fresh = _Index(regions, arguments), _Index(regions)
    promised = {(id(held.tensor), held.role) for held in arguments}
    for result in results:
        if result.role.is_written:
            if (id(result.tensor), result.role) not in promised:
                yield from _wrong_return(result, arguments)
        elif any(given.sharing(result)):
            # A sparse result may take its indices from one argument and its values from another.
            for part in result.parts:
                yield from _undeclared(result._replace(parts=(part,)), given)
        else:
            others = (o for o in fresh.sharing(result) if not result.role.may_alias(o.role))
            if other := next(others, None):
                yield _alias(Effect(Kind.ALIASES), result, other)
            fresh.add(result)


def _regions(tensors: Iterable[CallTensor]) -> dict[int, int]:
    """A number for each buffer, which is the same for buffers that overlap."""
    views = {part.view.identity: part.view for held in tensors for part in held.parts}
    regions: dict[int, int] = {}
    region, reached = 0, ("", 0)
    for view in sorted(views.values(), key=lambda view: (view.device, view.address)):
        region += (view.device, view.address) >= reached
        regions[view.identity] = region
        reached = max(reached, (view.device, view.address + view.size))
    return regions


class _Index:
    """Tensors by the region of memory that they lie in, since an op may have thousands."""

    def __init__(self, regions: dict[int, int], tensors: Iterable[CallTensor] = ()) -> None:
        self._regions = regions
        self._tensors: defaultdict[int, list[CallTensor]] = defaultdict(list)
        for held in tensors:
            self.add(held)

    def add(self, held: CallTensor) -> None:
        for part in held.parts:
            self._tensors[self._regions[part.view.identity]].append(held)

    def sharing(self, held: CallTensor) -> Iterator[CallTensor]:
        for part in held.parts:
            yield from filter(held.shares_buffer, self._tensors[self._regions[part.view.identity]])


def _undeclared(result: CallTensor, arguments: _Index) -> Iterator[Observation]:
    shared = list(arguments.sharing(result))
    if shared and not any(result.role.may_alias(held.role) for held in shared):
        # Of arguments that share a buffer, name the one that the result starts in.
        held = max(shared, key=lambda held: _starts_within(result, held))
        yield _alias(Effect(Kind.ALIASES, held.place.name), result, held)


def _alias(effect: Effect, result: CallTensor, other: CallTensor) -> Observation:
    relation = "is" if result.tensor is other.tensor else "shares memory with"
    detail = f"{result.place} {relation} {other.place}"
    return Observation(effect, detail, None, other.place, result.place, results=_position(result))


def _position(result: CallTensor) -> tuple[int, ...]:
    return (*result.place.path, 0)[:1]


def _starts_within(result: CallTensor, held: CallTensor) -> bool:
    start, stop = held.parts[0].view.extent()
    return start <= result.parts[0].view.offset < stop


def _wrong_return(result: CallTensor, arguments: Sequence[CallTensor]) -> Iterator[Observation]:
    sets = result.role.sets - {"*"}
    promised = [held for held in arguments if held.role.sets & sets]
    views = [part.view for part in result.parts]
    if promised and not any(
        result.tensor is held.tensor or views == [part.view for part in held.parts]
        for held in promised
    ):
        place = promised[0].place
        detail = f"{result.place} is another tensor than {place}"
        effect = Effect(Kind.RETURNS_OTHER, place.name)
        yield Observation(effect, detail, None, place, result.place, results=_position(result))

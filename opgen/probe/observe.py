"""Compare a call's arguments before and after it, and see what its results share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from opgen.backends.base import Backend, Part, View
from opgen.probe import memory
from opgen.probe.case import Place, leaves
from opgen.probe.effects import Effect, Kind
from opgen.schema.model import Argument, Schema


class Sighting(NamedTuple):
    """An effect, as one call showed it.

    `place` is the tensor concerned and `other` what it was set against. `tolerance` is relative and
    absolute. `element` is the index in `place`'s buffer of an element that changed; a write without
    one changed the metadata. `again` says that it takes a second call to see. `joined` is the out=
    argument for which an input was passed.
    """

    effect: Effect
    detail: str
    place: Place | None = None
    other: Place | None = None
    tolerance: tuple[float, float] = (0.0, 0.0)
    element: int | None = None
    again: bool = False
    joined: str = ""


class Held(NamedTuple):
    """A tensor of a call: where it stands, how it is declared, and its memory."""

    place: Place
    declared: Argument
    tensor: Any
    parts: Sequence[Part]

    def shares_buffer(self, other: "Held") -> bool:
        return any(a.view.shares_buffer(b.view) for a in self.parts for b in other.parts)


def results_of(backend: Backend, schema: Schema, result: Any) -> list[Held]:
    several = len(schema.returns) > 1 and isinstance(result, tuple | list)
    returned = [((i,), item) for i, item in enumerate(result)] if several else [((), result)]
    return [
        Held(Place("", path), declared, leaf, backend.parts(leaf))
        for declared, (root, value) in zip(schema.returns, returned, strict=False)
        for path, leaf in leaves(value, root)
        if backend.is_tensor(leaf)
    ]


class Snapshot:
    """The bytes and metadata of a call's tensors, taken just before it.

    With `guarded`, each tensor has a buffer to itself, so that a change anywhere in it counts, and
    declared writes are reported too.
    """

    def __init__(
        self, backend: Backend, schema: Schema, values: Mapping[str, Any], guarded: bool
    ) -> None:
        self.backend, self.schema, self.guarded = backend, schema, guarded
        self.held = [
            Held(Place(declared.name, path), declared, leaf, backend.parts(leaf))
            for declared in schema.arguments
            if declared.name in values
            for path, leaf in leaves(values[declared.name])
            if backend.is_tensor(leaf)
        ]
        self._watched = [
            (
                held,
                self._outline(held),
                [backend.read(part, *self._window(part.view)) for part in held.parts],
            )
            for held in self.held
            if guarded or not held.declared.is_written
        ]

    def _outline(self, held: Held) -> object:
        """A sparse tensor has a shape beside those of its parts."""
        return self.backend.describe(held.tensor) if len(held.parts) > 1 else None

    def _window(self, view: View) -> tuple[int, int]:
        return (0, view.size) if self.guarded else view.extent()

    def writes(self) -> Iterator[Sighting]:
        for held, outline, images in self._watched:
            parts = self.backend.parts(held.tensor)
            if len(parts) != len(held.parts) or self._outline(held) != outline:
                yield self._write(held, "changed its shape or format")
                continue
            for part, now, image in zip(held.parts, parts, images, strict=True):
                yield from self._changes(held, part, now.view, image)

    def _changes(self, held: Held, part: Part, now: View, before: bytes) -> Iterator[Sighting]:
        view, (start, stop) = part.view, self._window(part.view)
        # A copy-on-write storage moves when it is first written, or merely asked for its address.
        if now.address != view.address and now._replace(address=view.address) == view:
            now = view
        after = self.backend.read(part, start, stop)
        if now == view and after == before:
            return
        shared = [] if self.guarded else self._written_views(view)
        if now != view and not shared:
            yield self._write(held, memory.describe_move(view, now))
            # What a resized or restrided tensor may cover is for the kernel to say.
            return
        if held.declared.is_written and memory.only_inside_changed(view, before, after):
            yield self._write(held, "changed")
            return
        inside, outside = memory.first_changes(view, start, before, after, shared)
        if inside is not None:
            what = memory.describe_change(self.backend, view, inside, start, before, after)
            detail = f"{held.place}{memory.index_at(view, inside)} {what}"
            effect = Effect(Kind.WRITES, held.place.name)
            yield Sighting(effect, detail, held.place, element=inside // view.itemsize)
        # The spare room in a sparse tensor's buffers is its own.
        if outside is not None and self.guarded and len(held.parts) == 1:
            what = memory.describe_change(self.backend, view, outside, start, before, after)
            detail = f"{memory.describe_outside(view, outside)} {held.place} {what}"
            effect = Effect(Kind.OVERRUNS, held.place.name)
            yield Sighting(effect, detail, held.place, element=outside // view.itemsize)

    def _write(self, held: Held, what: str) -> Sighting:
        return Sighting(Effect(Kind.WRITES, held.place.name), f"{held.place} {what}", held.place)

    def _written_views(self, view: View) -> list[View]:
        """The declared writes that may land in the same buffer, before and after the call."""
        return [
            part.view
            for held in self.held
            if held.declared.is_written
            for part in (*held.parts, *self.backend.parts(held.tensor))
            if part.view.shares_buffer(view)
        ]

    def aliases(self, results: Sequence[Held]) -> Iterator[Sighting]:
        fresh: list[Held] = []
        for result in results:
            if result.declared.is_written:
                yield from self._wrong_return(result)
                continue
            shared = [held for held in self.held if result.shares_buffer(held)]
            if not shared:
                yield from _among_results(result, fresh)
                fresh.append(result)
            elif not any(_may_alias(result.declared, held.declared) for held in shared):
                # Of arguments that share a buffer, name the one that the result starts in.
                held = max(shared, key=lambda held: _starts_within(result, held))
                relation = "is" if result.tensor is held.tensor else "shares memory with"
                detail = f"{result.place} {relation} {held.place}"
                effect = Effect(Kind.ALIASES, held.place.name)
                yield Sighting(effect, detail, held.place, result.place)

    def _wrong_return(self, result: Held) -> Iterator[Sighting]:
        sets = result.declared.alias_sets - {"*"}
        promised = [held for held in self.held if held.declared.alias_sets & sets]
        views = [part.view for part in result.parts]
        if promised and not any(
            result.tensor is held.tensor
            or views == [part.view for part in self.backend.parts(held.tensor)]
            for held in promised
        ):
            place = promised[0].place
            detail = f"{result.place} is another tensor than {place}"
            yield Sighting(Effect(Kind.RETURNS_OTHER, place.name), detail, place, result.place)


def _may_alias(first: Argument, second: Argument) -> bool:
    ours, theirs = first.alias_sets, second.alias_sets
    return bool(ours & theirs) or ("*" in ours and bool(theirs)) or ("*" in theirs and bool(ours))


def _starts_within(result: Held, held: Held) -> bool:
    start, stop = held.parts[0].view.extent()
    return start <= result.parts[0].view.offset < stop


def _among_results(result: Held, earlier: Sequence[Held]) -> Iterator[Sighting]:
    for other in earlier:
        if result.shares_buffer(other) and not _may_alias(result.declared, other.declared):
            relation = "is" if result.tensor is other.tensor else "shares memory with"
            detail = f"{result.place} {relation} {other.place}"
            yield Sighting(Effect(Kind.ALIASES), detail, other.place, result.place)
            return

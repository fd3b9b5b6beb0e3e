"""Compare a call's arguments before and after it, and see what its results share.

A watched program pays for this on every call, so the way on which nothing is found is kept short.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from opgen.backends.base import Arguments, Backend, Keywords, Part, View
from opgen.probe import memory
from opgen.probe.case import Place, leaves
from opgen.probe.effects import Effect, Kind
from opgen.probe.sharing import Held, Role, aliases, is_as_declared
from opgen.probe.sighting import Sighting
from opgen.schema.model import Argument, Named, Schema, walk

__all__ = ["Held", "Observer", "Sighting", "Snapshot"]

_MAY_HOLD_TENSORS = ("Tensor", "Any", "t")
# Half the cost of a named tuple's own constructor, which counts on a small op.
_new = tuple.__new__


class Observer:
    """Observes the calls of one op.

    With `guarded`, each tensor has a buffer to itself, so that a change anywhere in it counts, and
    declared writes are reported too.
    """

    def __init__(self, backend: Backend, schema: Schema, guarded: bool) -> None:
        self.backend, self.guarded = backend, guarded
        self._arguments = _slots(schema.arguments, [Place(a.name) for a in schema.arguments])
        self._several = len(schema.returns) > 1
        paths = [(index,) if self._several else () for index in range(len(schema.returns))]
        self._results = _slots(schema.returns, [Place("", path) for path in paths])

    def before(self, args: Arguments, kwargs: Keywords) -> "Snapshot":
        return Snapshot(self, self._tensors(self._arguments, args, kwargs))

    def results(self, result: Any) -> list[Held]:
        several = self._several and isinstance(result, tuple | list)
        return self._tensors(self._results, result if several else (result,), {})

    def _tensors(
        self, slots: list[tuple[int, Place, Role]], args: Arguments, kwargs: Keywords
    ) -> list[Held]:
        backend, count, found = self.backend, len(args), []
        for index, place, role in slots:
            value = args[index] if index < count else kwargs.get(place.name)
            if backend.is_tensor(value):
                found.append(_new(Held, (place, role, value, backend.parts(value))))
            elif isinstance(value, (list, tuple)):
                for path, leaf in leaves(value, place.path):
                    if backend.is_tensor(leaf):
                        found.append(Held(Place(place.name, path), role, leaf, backend.parts(leaf)))
        return found


def _slots(declared: Sequence[Argument], places: list[Place]) -> list[tuple[int, Place, Role]]:
    return [
        (index, places[index], Role(item.is_written, item.alias_sets))
        for index, item in enumerate(declared)
        if any(isinstance(t, Named) and t.name in _MAY_HOLD_TENSORS for t in walk(item.type))
    ]


class Snapshot:
    """The bytes and metadata of a call's tensors, taken just before it."""

    __slots__ = ("_images", "_outlines", "backend", "guarded", "held")

    def __init__(self, observer: Observer, held: list[Held]) -> None:
        self.backend = backend = observer.backend
        self.guarded = guarded = observer.guarded
        self.held = held
        # For each part of each tensor, where its image starts, and the image.
        self._images: list[list[tuple[int, bytes]]] = []
        # A sparse tensor has a shape beside those of its parts.
        self._outlines: dict[Place, object] = {}
        for place, role, tensor, parts in held:
            images = []
            if guarded or not role.is_written:
                for part in parts:
                    start, stop = (0, part.view.size) if guarded else part.view.extent()
                    images.append((start, backend.read(part, start, stop)))
                if len(parts) > 1:
                    self._outlines[place] = backend.describe(tensor)
            self._images.append(images)

    def sightings(self, results: Sequence[Held]) -> list[Sighting]:
        """What the call did to its arguments, and what its results share."""
        backend, found, after = self.backend, [], []
        for held, images in zip(self.held, self._images, strict=False):
            place, role, tensor, parts = held
            if len(images) == 1 and backend.is_intact(tensor, parts[0], *images[0]):
                after.append(held)
                continue
            # Where a buffer was before it moved, a fresh result may be now.
            now = _new(Held, (place, role, tensor, backend.parts(tensor)))
            after.append(now)
            if images:
                found += self._writes(held, now.parts, images)
        if len(results) != 1 or not is_as_declared(results[0], after):
            found += aliases(after, results)
        return found

    def originals(self) -> Iterator[tuple[Place, Any]]:
        """A copy of each dense, read-only argument as it was before the call."""
        for held, images in zip(self.held, self._images, strict=True):
            if len(images) == 1 and self.backend.describe(held.tensor)[2] == "dense":
                view, (start, image) = held.parts[0].view, images[0]
                if image and view.dtype in self.backend.dtypes:
                    moved = view._replace(offset=view.offset - start)
                    yield held.place, self.backend.tensor(image, moved)

    def _writes(
        self, held: Held, parts: Sequence[Part], images: list[tuple[int, bytes]]
    ) -> Iterator[Sighting]:
        if not self.guarded and any(
            o.role.is_written and o.tensor is held.tensor for o in self.held
        ):
            return
        outline = self.backend.describe(held.tensor) if len(parts) > 1 else None
        if len(parts) != len(held.parts) or outline != self._outlines.get(held.place):
            yield _write(held, "changed its shape or format")
            return
        for part, now, image in zip(held.parts, parts, images, strict=True):
            yield from self._changes(held, part, now.view, *image)

    def _changes(
        self, held: Held, part: Part, now: View, start: int, before: bytes
    ) -> Iterator[Sighting]:
        view = part.view
        # A copy-on-write storage moves when it is first written, or merely asked for its address.
        if now.address != view.address and now._replace(address=view.address) == view:
            now = view
        after = self.backend.read(part, start, start + len(before))
        if now == view and after == before:
            return
        shared = [] if self.guarded else self._written_views(view)
        if now != view and not shared:
            yield _write(held, memory.describe_move(view, now))
            # What a resized or restrided tensor may cover is for the kernel to say.
            return
        if held.role.is_written and memory.only_inside_changed(view, before, after):
            yield _write(held, "changed")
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

    def _written_views(self, view: View) -> list[View]:
        """The declared writes that may land in the same buffer, before and after the call."""
        return [
            part.view
            for held in self.held
            if held.role.is_written
            for part in (*held.parts, *self.backend.parts(held.tensor))
            if part.view.shares_buffer(view)
        ]


def _write(held: Held, what: str) -> Sighting:
    return Sighting(Effect(Kind.WRITES, held.place.name), f"{held.place} {what}", held.place)

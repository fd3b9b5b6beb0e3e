"""Take a snapshot of a call's arguments, and compare them with it afterwards."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from opgen.backends.base import Arguments, Backend, Keywords, Part, View
from opgen.detectors import memory
from opgen.detectors.observation import Observation
from opgen.detectors.sharing import CallTensor, Role
from opgen.effects import Effect, Kind
from opgen.inputs.case import Place, leaves
from opgen.schema.model import Argument, Named, Schema, walk

# For each part of a tensor, an offset in its buffer and the bytes from there on.
Images = list[tuple[int, bytes]]

_MAY_HOLD_TENSORS = ("Tensor", "Any", "t")


class Observer:
    """Observes the calls of one op.

    With `guarded`, each tensor has a buffer to itself, so that a change anywhere in it counts, and
    declared writes are reported too.
    """

    def __init__(self, backend: Backend, schema: Schema, guarded: bool) -> None:
        self.backend, self.guarded = backend, guarded
        self.arguments = _slots(schema.arguments, [Place(a.name) for a in schema.arguments])
        self.has_several_results = several = len(schema.returns) > 1
        places = [Place("", (index,) if several else ()) for index in range(len(schema.returns))]
        self.returns = _slots(schema.returns, places)

    def before(self, args: Arguments, kwargs: Keywords) -> "Snapshot":
        tensors = self.tensors(args, kwargs)
        return Snapshot(self, tensors, list(map(self._images, tensors)))

    def tensors(self, args: Arguments, kwargs: Keywords) -> list[CallTensor]:
        return self._tensors(self.arguments, args, kwargs)

    def results(self, result: Any) -> list[CallTensor]:
        several = self.has_several_results and isinstance(result, tuple | list)
        return self._tensors(self.returns, result if several else (result,), {})

    def _images(self, held: CallTensor) -> Images:
        images = []
        for part in held.parts if self.guarded or not held.role.is_written else ():
            start, stop = (0, part.view.size) if self.guarded else part.view.extent()
            images.append((start, self.backend.read(part, start, stop)))
        return images

    def _tensors(
        self, slots: list[tuple[int, Place, Role]], args: Arguments, kwargs: Keywords
    ) -> list[CallTensor]:
        backend, count, found = self.backend, len(args), []
        for index, place, role in slots:
            value = args[index] if index < count else kwargs.get(place.name)
            if backend.is_tensor(value):
                found.append(CallTensor(place, role, value, backend.parts(value)))
            elif isinstance(value, list | tuple):
                for path, leaf in leaves(value, place.path):
                    if backend.is_tensor(leaf):
                        found.append(
                            CallTensor(Place(place.name, path), role, leaf, backend.parts(leaf))
                        )
        return found


def _slots(declared: Sequence[Argument], places: list[Place]) -> list[tuple[int, Place, Role]]:
    return [
        (index, places[index], Role(item.is_written, item.alias_sets))
        for index, item in enumerate(declared)
        if any(isinstance(t, Named) and t.name in _MAY_HOLD_TENSORS for t in walk(item.type))
    ]


class Snapshot:
    """The bytes and metadata of a call's tensors, taken just before it."""

    def __init__(self, observer: Observer, held: list[CallTensor], images: list[Images]) -> None:
        self.observer = observer
        self.backend, self.guarded = observer.backend, observer.guarded
        self.held, self._images = held, images
        self._written = {id(h.tensor) for h in held if h.role.is_written and not self.guarded}
        # A sparse tensor has a shape beside those of its parts.
        self._outlines = {h.place: self.backend.describe(h.tensor) for h in held if h.parts[1:]}

    @cached_property
    def after(self) -> list[CallTensor]:
        """The tensors as the call left them. Where a buffer was before, a result may be now."""
        return [
            CallTensor(h.place, h.role, h.tensor, self.backend.parts(h.tensor)) for h in self.held
        ]

    def writes(self) -> list[Observation]:
        found: list[Observation] = []
        for held, now, images in zip(self.held, self.after, self._images, strict=True):
            if images:
                found += self._writes(held, now.parts, images)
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
        self, held: CallTensor, parts: Sequence[Part], images: Images
    ) -> Iterator[Observation]:
        if id(held.tensor) in self._written:
            return
        outline = self.backend.describe(held.tensor) if len(parts) > 1 else None
        if len(parts) != len(held.parts) or outline != self._outlines.get(held.place):
            yield _write(held, "changed its shape or format")
            return
        for part, now, image in zip(held.parts, parts, images, strict=True):
            yield from self._changes(held, part, now.view, *image)

    def _changes(
        self, held: CallTensor, part: Part, now: View, start: int, before: bytes
    ) -> Iterator[Observation]:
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
            old, new = memory.changed_values(self.backend, view, inside, start, before, after)
            detail = f"{held.place}{memory.index_at(view, inside)} went from {old} to {new}"
            effect = Effect(Kind.WRITES, held.place.name)
            yield Observation(effect, detail, place=held.place, element=inside // view.itemsize)
        # The spare room in a sparse tensor's buffers is its own.
        if outside is not None and self.guarded and len(held.parts) == 1:
            _, new = memory.changed_values(self.backend, view, outside, start, before, after)
            detail = f"wrote {new} {memory.describe_outside(view, outside)} `{held.place}`"
            effect = Effect(Kind.OUT_OF_BOUNDS_WRITE, held.place.name)
            yield Observation(effect, detail, place=held.place, element=outside // view.itemsize)

    def _written_views(self, view: View) -> list[View]:
        """The declared writes that may land in the same buffer, before and after the call."""
        return [
            part.view
            for held in self.held
            if held.role.is_written
            for part in (*held.parts, *self.backend.parts(held.tensor))
            if part.view.shares_buffer(view)
        ]


def _write(held: CallTensor, what: str) -> Observation:
    effect = Effect(Kind.WRITES, held.place.name)
    return Observation(effect, f"{held.place} {what}", place=held.place)

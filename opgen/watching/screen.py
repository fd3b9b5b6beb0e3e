"""A quick look that clears the usual call. It finds nothing itself: the observer decides the rest.

A watched program pays for this on every call, hence the plain tuples and the inlined loops.
"""

from typing import Any

from opgen.backends.base import Arguments, Footprint, Keywords
from opgen.detectors.sharing import Role
from opgen.detectors.snapshot import Observer, Snapshot

Footprints = list[tuple[Role, Any, Footprint]]

_NUMBERS = frozenset({type(None), bool, int, float})


class Screen:
    """Compares cheap footprints of the tensors before and after a call.

    Without `reads_bytes` it compares only where they lie.
    """

    def __init__(self, observer: Observer, reads_bytes: bool = True) -> None:
        self.observer, backend = observer, observer.backend
        self._footprint, self._is_unchanged = backend.footprint, backend.is_unchanged
        self._buffer = backend.buffer
        self._arguments = [
            (index, place.name, role, reads_bytes and not role.is_written)
            for index, place, role in observer.arguments
        ]
        self._writes = any(role.is_written for _, _, role in observer.arguments)
        self._results = [(index, role) for index, _, role in observer.returns]
        self._several = observer.has_several_results

    def before(self, args: Arguments, kwargs: Keywords) -> Footprints | None:
        """The footprint of each tensor argument, or None if some tensor needs more than that."""
        footprints: Footprints = []
        count = len(args)
        for index, name, role, with_bytes in self._arguments:
            value = args[index] if index < count else kwargs.get(name)
            for tensor in value if type(value) is list else (value,):
                if type(tensor) not in _NUMBERS:
                    footprint = self._footprint(tensor, with_bytes)
                    if footprint is None:
                        return None
                    footprints.append((role, tensor, footprint))
        return footprints

    def clears(self, footprints: Footprints, result: Any) -> bool:
        """Whether the call surely kept to its schema."""
        buffers = []
        for role, tensor, footprint in footprints:
            if self._writes and role.is_written:
                buffers.append((role, self._buffer(tensor)))
            elif self._is_unchanged(tensor, footprint):
                buffers.append((role, footprint[0]))
            else:
                return False
        for index, role in self._results:
            value = result[index] if self._several else result
            if self._writes and role.is_written:
                if not any(
                    tensor is value and declared == role for declared, tensor, _ in footprints
                ):
                    return False
            elif value is not None:
                if (ours := self._buffer(value)) is None:
                    return False
                identity, address, size = ours
                for declared, theirs in buffers:
                    if theirs is None:
                        return False
                    if theirs[0] == identity or -size < address - theirs[1] < theirs[2]:
                        if not role.may_alias(declared):
                            return False
                        break
                buffers.append((role, ours))
        return True

    def snapshot(self, footprints: Footprints, args: Arguments, kwargs: Keywords) -> Snapshot:
        """What `Observer.before` would have given, for a call that was not cleared."""
        part_of = self.observer.backend.part_of
        tensors = zip(self.observer.tensors(args, kwargs), footprints, strict=True)
        held, images = [], []
        for now, (role, _, footprint) in tensors:
            part = part_of(footprint)
            held.append(now._replace(parts=(part,)))
            images.append([] if role.is_written else [(part.view.extent()[0], footprint[1])])
        return Snapshot(self.observer, held, images)

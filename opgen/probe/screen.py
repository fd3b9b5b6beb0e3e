"""A quick look that clears the usual call. It finds nothing itself: the observer decides the rest.

A watched program pays for this on every call, hence the plain tuples and the inlined loops.
"""

from typing import Any

from opgen.backends.base import Arguments, Glance, Keywords
from opgen.probe.observe import Observer, Snapshot
from opgen.probe.sharing import Role

Glances = list[tuple[Role, Any, Glance]]

_NUMBERS = frozenset({type(None), bool, int, float})


class Screen:
    def __init__(self, observer: Observer) -> None:
        self.observer, backend = observer, observer.backend
        self._glance, self._is_as_seen = backend.glance, backend.is_as_seen
        self._buffer = backend.buffer
        self._arguments = [(i, p.name, role, role.is_written) for i, p, role in observer.arguments]
        self._writes = any(role.is_written for _, _, role in observer.arguments)
        self._results = [(index, role) for index, _, role in observer.returns]
        self._several = observer.has_several_results

    def before(self, args: Arguments, kwargs: Keywords) -> Glances | None:
        """None if any tensor needs more than a glance."""
        glances: Glances = []
        count = len(args)
        for index, name, role, is_written in self._arguments:
            value = args[index] if index < count else kwargs.get(name)
            for tensor in value if type(value) is list else (value,):
                if type(tensor) not in _NUMBERS:
                    glance = self._glance(tensor, not is_written)
                    if glance is None:
                        return None
                    glances.append((role, tensor, glance))
        return glances

    def clears(self, glances: Glances, result: Any) -> bool:
        """Whether the call surely kept to its schema."""
        buffers = []
        for role, tensor, glance in glances:
            if self._writes and role.is_written:
                buffers.append((role, self._buffer(tensor)))
            elif self._is_as_seen(tensor, glance):
                buffers.append((role, glance[0]))
            else:
                return False
        for index, role in self._results:
            value = result[index] if self._several else result
            if self._writes and role.is_written:
                if not any(tensor is value and declared == role for declared, tensor, _ in glances):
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

    def snapshot(self, glances: Glances, args: Arguments, kwargs: Keywords) -> Snapshot:
        """What `Observer.before` would have given, for a call that was not cleared."""
        part_of = self.observer.backend.part_of
        tensors = zip(self.observer.tensors(args, kwargs), glances, strict=True)
        held, images = [], []
        for now, (role, _, glance) in tensors:
            part = part_of(glance)
            held.append(now._replace(parts=(part,)))
            images.append([] if role.is_written else [(part.view.extent()[0], glance[1])])
        return Snapshot(self.observer, held, images)

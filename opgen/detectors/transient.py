"""Writes to a read-only argument that leave it as it was."""

import mmap
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Depth, Observation
from opgen.detectors.sanitizer import journal_of
from opgen.detectors.writes import leaves
from opgen.effects import Effect, Kind
from opgen.repro.helpers.common import Arguments, Function, mapped, repeated, tensors_in
from opgen.repro.terms import CONTENTS, OP, Apply, Helper, arguments, parameter, place_of


class Transient(Detector):
    """The rerun has its read-only arguments in copy-on-write pages. A journal has the stores."""

    kinds = (Kind.TOUCHES, Kind.WRITES)
    depth = Depth.THOROUGH

    def check(self, call: Call) -> Iterator[Observation]:
        given = arguments(call.case)
        seen = {effect.argument for effect in (*call.declared, *(w.effect for w in call.writes))}
        for name, has_changed in call.rerun.touched.items():
            if has_changed and name not in seen:
                once = Apply(ever_changes, OP, given, parameter(name), CONTENTS)
                detail = f"{name} was changed by the second of two identical calls"
                yield Observation(Effect(Kind.WRITES, name), detail, once)
                continue
            helpers = Helper("buffer_bytes"), Helper("moved_to")
            claim = Apply(touches, OP, given, parameter(name), *helpers)
            detail = f"{name} was written, and ended as it began"
            yield Observation(Effect(Kind.TOUCHES, name), detail, claim)
        for label, store in call.journal.written().items() if call.journal else ():
            if (name := place_of(label).name) not in (*call.changed, *self.op.domain.written):
                detail = f"{label} was written at {store.line}, and ended as it began"
                claim = Apply(stores_to, OP, given, label)
                yield Observation(Effect(Kind.TOUCHES, name), detail, claim)


def ever_changes(
    op: Function, arguments: Arguments, name: str, state: Callable[[Any], Any]
) -> bool:
    return bool(repeated(lambda: not leaves(op, arguments, name, state)))


def touches(
    op: Function,
    arguments: Arguments,
    name: str,
    buffer_bytes: Callable[[Any], bytes],
    moved_to: Callable[[Any, Any], Any],
) -> bool:
    """A private mapping follows its file, but for the pages that have been written."""
    mappings: list[tuple[mmap.mmap, mmap.mmap]] = []

    def watched(label: str, tensor: Any) -> Any:
        if label not in tensors or 0 in tensor.shape:
            return tensor
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(buffer_bytes(tensor))
            private = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE)
            mappings.append((mmap.mmap(file.fileno(), 0), private))
        return moved_to(private, tensor)

    values = arguments()
    tensors = tensors_in(**{name: values[name]})
    op(**mapped(watched, values))
    for shared, _ in mappings:
        shared[:] = bytes(byte ^ 0xFF for byte in shared[:])
    return any(shared[:] != private[:] for shared, private in mappings)


def stores_to(op: Function, arguments: Arguments, label: str) -> bool:
    return label in journal_of(op, arguments).written()

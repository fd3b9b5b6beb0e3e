"""Reads of memory outside an argument's elements."""

import ctypes
import mmap
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from opgen.detectors.base import Detector, Relation
from opgen.detectors.call import Call
from opgen.detectors.observation import Depth, Observation
from opgen.detectors.run import Pair
from opgen.effects import CONTIGUOUS_TAG, Effect, Kind
from opgen.inputs.case import Case, TensorSpec, specs_in
from opgen.inputs.strides import CONTIGUOUS, is_contiguous
from opgen.repro.helpers.common import Arguments, Function, KernelError, attempt
from opgen.repro.terms import OP, Apply, Helper, Term, arguments, parameter


class Overreads(Relation):
    """Sees the outputs change with the guard bands around an argument."""

    kinds = (Kind.OUT_OF_BOUNDS_READ,)

    def pairs(self, call: Call) -> Iterator[Pair]:
        if call.drew_from_stray or call.is_steady:
            return
        # Any other fill of new memory would drown what the guard bands add.
        usual = replace(call.run, fill=0)
        for name in self.op.domain.inputs(call.case):
            specs = specs_in(call.case[name])
            is_strided = not all(is_contiguous(spec.shape, spec.strides) for spec in specs)
            if not (is_strided and CONTIGUOUS_TAG in self.op.tags):
                effect, zeroed = Effect(Kind.OUT_OF_BOUNDS_READ, name), (name,)
                circumstance = f"with zeros in the memory around `{name}`"
                yield Pair(effect, circumstance, usual, replace(usual, zeroed=zeroed), True)


class IdleOverreads(Detector):
    """Sees a read past the end whose values go unused: it touches the page that follows."""

    kinds = (Kind.OUT_OF_BOUNDS_READ,)
    depth = Depth.DEEP

    def applies(self) -> bool:
        return self.op.backend.device == "cpu" and sys.platform == "linux"

    def check(self, call: Call) -> Iterator[Observation]:
        fenced: Case = {
            name: spec._replace(strides="plain")
            for name, spec in call.case.items()
            if isinstance(spec, TensorSpec) and spec.numel and name not in self.op.domain.written
            if spec.strides in CONTIGUOUS and spec.layout == "dense"
        }

        def claim(*names: str) -> Term:
            given, labels = arguments(call.case | fenced), [*map(parameter, names)]
            helpers = Helper("buffer_bytes"), Helper("moved_to")
            return Apply(read_past_the_end, OP, given, labels, *helpers)

        with suppress(KernelError):  # It may refuse an address that is not aligned.
            touched = call.value(claim(*fenced))
            for name in (name for name in fenced if parameter(name) in touched):
                effect = Effect(Kind.OUT_OF_BOUNDS_READ, name, marginal=True)
                detail = f"the page after the last element of `{name}` was touched"
                yield Observation(effect, detail, claim(name))


def read_past_the_end(
    op: Function,
    arguments: Arguments,
    names: list[str],
    buffer_bytes: Callable[[Any], bytes],
    moved_to: Callable[[Any, Any], Any],
) -> list[str]:
    values = arguments()
    fenced = {name: before_a_fresh_page(buffer_bytes(values[name])) for name in names}
    attempt(op, **values | {name: moved_to(fenced[name], values[name]) for name in names})
    return [name for name in names if next_page_was_touched(fenced[name])]


def before_a_fresh_page(image: bytes) -> memoryview:
    """A copy of `image` that ends where a page begins that nothing has touched."""
    end = len(image) + -len(image) % mmap.PAGESIZE
    memory = mmap.mmap(-1, end + mmap.PAGESIZE, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    memory[end - len(image) : end] = image
    return memoryview(memory)[end - len(image) : end]


def next_page_was_touched(memory: memoryview) -> bool:
    """The system maps a fresh page only when it is first read or written."""
    end = ctypes.addressof(ctypes.c_char.from_buffer(memory)) + len(memory)
    is_mapped = ctypes.c_ubyte()
    ctypes.pythonapi.mincore(ctypes.c_void_p(end), ctypes.c_size_t(1), ctypes.byref(is_mapped))
    return bool(is_mapped.value & 1)

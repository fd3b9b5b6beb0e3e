"""Turn a recipe into live arguments."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any
from zlib import crc32

import numpy as np

from opgen.backends.base import Backend, Shape, View
from opgen.probe import fills, layouts
from opgen.probe.case import SOURCE, Case, Given, TensorSpec, Token, Value, is_list
from opgen.schema.model import Schema

# Lends memory that holds the image, or returns the image to have it copied.
Lender = Callable[[str, bytes], bytes | memoryview]


class UnbuildableError(Exception):
    """The recipe is at fault, and no kernel has seen it."""


def fill_seed(seed: int, name: str, path: Sequence[int]) -> int:
    """Different for each tensor of a call, so that copying one to another shows."""
    return crc32(f"{seed} {name} {list(path)}".encode())


def split(schema: Schema, values: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Positional and keyword arguments. One that `values` lacks is None, as tensor options are."""
    args = [values.get(a.name) for a in schema.arguments if not a.keyword_only]
    return args, {a.name: values.get(a.name) for a in schema.arguments if a.keyword_only}


class Builder:
    def __init__(self, backend: Backend, seed: int) -> None:
        self.backend, self.seed = backend, seed
        self._scope: dict[str, Any] = {}
        exec("\n".join(backend.dialect.imports), self._scope)
        self._image = lru_cache(512)(self._draw_image)
        self._period = lru_cache(2048)(self._encode_period)
        self._function = cache(self._compile)
        self._sample = cache(self._evaluate)

    def build(self, case: Case, guard: str = "guard", lend: Lender | None = None) -> dict[str, Any]:
        """New arguments. `guard` is the fill of the bands around each tensor."""
        return {name: self._value(value, name, (), guard, lend) for name, value in case.items()}

    def _value(
        self, value: Value, name: str, path: tuple[int, ...], guard: str, lend: Lender | None
    ) -> Any:
        if isinstance(value, TensorSpec):
            image, view = self._image(value, name, path, guard)
            tensor = self.backend.tensor(lend(name, image) if lend else image, view)
            if value.form == "dense":
                return tensor
            try:
                return self._function(self.backend.dialect.forms[value.form].format("x"))(tensor)
            except Exception as error:
                raise UnbuildableError(f"opgen cannot make a {value.form} tensor") from error
        if isinstance(value, Token):
            if value.kind == SOURCE:
                sample = self._sample(value.name)
                return sample.clone() if self.backend.is_tensor(sample) else sample
            return self._function(self.backend.dialect.constants[value.kind].format(value.name))()
        if is_list(value):
            return [self._value(v, name, (*path, i), guard, lend) for i, v in enumerate(value)]
        return value

    # Values come from the very source that a reproducer shows, so that the two cannot drift apart.
    def _compile(self, source: str) -> Any:
        return eval(f"lambda x=None: {source}", self._scope)

    def _evaluate(self, source: str) -> Any:
        return self._compile(source)()

    def _draw_image(
        self, spec: TensorSpec, name: str, path: tuple[int, ...], guard: str
    ) -> tuple[bytes, View]:
        stored, strides, offset, size = layouts.place(spec.shape, spec.layout)
        band, itemsize = self._period(guard, (), spec.dtype, 0)
        band = band[:itemsize]
        shape = () if fills.is_periodic(spec.fill) else stored
        pattern, _ = self._period(spec.fill, shape, spec.dtype, fill_seed(self.seed, name, path))
        count = prod(stored)
        elements = (pattern * (count * itemsize // len(pattern) + 1))[: count * itemsize]
        steps = tuple([stride * itemsize for stride in strides])
        if spec.layout in layouts.CONTIGUOUS or not count:
            image = band * offset + elements + band * (size - offset - count)
        else:
            buffer, opaque = bytearray(band * size), f"V{itemsize}"
            target: Any = np.ndarray(stored, opaque, buffer, offset * itemsize, steps)
            target[...] = np.frombuffer(elements, opaque).reshape(stored)
            image = bytes(buffer)
        view = View(0, 0, len(image), offset * itemsize, spec.shape, steps, spec.dtype, itemsize)
        return image, view

    def _encode_period(
        self, fill: str | Given, shape: Shape, dtype: str, seed: int
    ) -> tuple[bytes, int]:
        values = fills.period(fill, shape, dtype, seed)
        raw = self.backend.encode(values, dtype)
        return raw, len(raw) // len(values)

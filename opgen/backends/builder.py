"""Turn a case into live arguments."""

from collections.abc import Callable, Container
from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy as np

from opgen.backends.base import Backend, View
from opgen.inputs import fills
from opgen.inputs.case import SOURCE, Case, Fill, TensorSpec, Token, Value, is_list
from opgen.inputs.strides import CONTIGUOUS, Shape, place

# Lends memory that holds an argument's image, or returns the image to have it copied.
Lender = Callable[[str, bytes], bytes | memoryview]

# NumPy 1 has no more dimensions.
_HIGHEST_RANK = 32


class UnbuildableError(Exception):
    """The library cannot make what the case describes, so no kernel has seen it."""


class Builder:
    """Builds arguments from the very source that a reproducer shows, so the two cannot differ."""

    def __init__(self, backend: Backend, seed: int) -> None:
        self.backend, self.seed = backend, seed
        self._scope: dict[str, Any] = {}
        exec("\n".join(backend.dialect.imports), self._scope)
        self._image = lru_cache(1024)(self._draw_image)
        self._period = lru_cache(4096)(self._encode_period)
        self._function = cache(lambda source: eval(f"lambda x=None: {source}", self._scope))
        self._sample = cache(lambda source: self._function(source)())

    def build(
        self, case: Case, zeroed: Container[str] = (), lend: Lender | None = None
    ) -> dict[str, Any]:
        """New arguments. Those `zeroed` have zeros in their guard bands."""
        return {name: self._value(v, name, (), name in zeroed, lend) for name, v in case.items()}

    def _value(
        self, value: Value, name: str, path: tuple[int, ...], zeroed: bool, lend: Lender | None
    ) -> Any:
        dialect = self.backend.dialect
        if isinstance(value, TensorSpec):
            if len(value.shape) > _HIGHEST_RANK:
                raise UnbuildableError(f"opgen cannot make a tensor of rank {len(value.shape)}")
            image, view = self._image(value, name, path, zeroed)
            tensor = self.backend.tensor(lend(name, image) if lend else image, view)
            if value.layout == "dense":
                return tensor
            try:
                return self._function(dialect.layouts[value.layout].format("x"))(tensor)
            except (RuntimeError, TypeError, LookupError) as error:
                raise UnbuildableError(f"opgen cannot make a {value.layout} tensor") from error
        if isinstance(value, Token):
            if value.kind == SOURCE:
                sample = self._sample(value.name)
                return sample.clone() if self.backend.is_tensor(sample) else sample
            return self._function(dialect.constants[value.kind].format(value.name))()
        if is_list(value):
            return [self._value(v, name, (*path, i), zeroed, lend) for i, v in enumerate(value)]
        return value

    def _draw_image(
        self, spec: TensorSpec, name: str, path: tuple[int, ...], zeroed: bool
    ) -> tuple[bytes, View]:
        if spec.dtype not in self.backend.dtypes:
            raise UnbuildableError(f"opgen cannot make a {spec.dtype} tensor")
        stored, strides, offset, size = place(spec.shape, spec.strides)
        band, itemsize = self._period("zeros" if zeroed else "guard", (), spec.dtype, 0)
        band = band[:itemsize]
        shape = () if fills.is_periodic(spec.fill) else stored
        seed = fills.fill_seed(self.seed, name, path)
        pattern, _ = self._period(spec.fill, shape, spec.dtype, seed)
        count = prod(stored)
        elements = (pattern * (count * itemsize // len(pattern) + 1))[: count * itemsize]
        steps = tuple([stride * itemsize for stride in strides])
        if spec.strides in CONTIGUOUS or not count:
            image = band * offset + elements + band * (size - offset - count)
        else:
            buffer, opaque = bytearray(band * size), f"V{itemsize}"
            target: Any = np.ndarray(stored, opaque, buffer, offset * itemsize, steps)
            target[...] = np.frombuffer(elements, opaque).reshape(stored)
            image = bytes(buffer)
        view = View(0, 0, len(image), offset * itemsize, spec.shape, steps, spec.dtype, itemsize)
        return image, view

    def _encode_period(self, fill: Fill, shape: Shape, dtype: str, seed: int) -> tuple[bytes, int]:
        values = fills.period(fill, shape, dtype, seed)
        raw = self.backend.encode(values, dtype)
        return raw, len(raw) // len(values)

"""What the body of a derived variant works with: its source op, and the rules of out=."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from opgen.runtime import buffers
from opgen.runtime.arrays import (
    Backend,
    Shaped,
    address,
    check_target,
    device_of,
    import_cupy,
    leaves,
    map_leaves,
)
from opgen.runtime.cuda.pointwise import PointwiseKernel
from opgen.runtime.kernels import Kernels
from opgen.runtime.operator import Kernel, Operator
from opgen.runtime.shapes import destination_shapes


@dataclass(frozen=True)
class Variant:
    """An op derived from `source`. `body` takes a `Source`, then the variant's own arguments."""

    source: Operator
    body: Callable[..., Any]

    @property
    def docstring(self) -> str | None:
        return self.source.description

    def kernel(self, op: Operator, backend: Backend) -> Kernel:
        kernel = self.source.kernel(backend)
        if isinstance(kernel, PointwiseKernel) and (direct := kernel.redirected(op)):
            return _with_distinct_outs(op, direct)
        return self.around(op, kernel, backend)

    def around(
        self,
        op: Operator,
        kernel: Kernel,
        backend: Backend | None,
        steps: type[Source] | None = None,
    ) -> Kernel:
        """The variant, given its source's kernel. With no backend, both work on `Shaped`."""
        body = partial(self.body, (steps or Source)(op, self.source, kernel, backend))
        spelled = op.signature.python_names

        def renaming(*args: Any, **kwargs: Any) -> Any:
            return body(*args, **{spelled[name]: value for name, value in kwargs.items()})

        is_renamed = any(spelled[name] != name for name in op.signature.keywords)
        whole: Kernel = renaming if is_renamed else body
        return whole if backend is None else _with_distinct_outs(op, whole)


@dataclass(frozen=True)
class Source:
    """The op that a variant is derived from, on one backend. Calling it runs its kernel."""

    variant: Operator
    op: Operator
    kernel: Kernel
    backend: Backend | None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.kernel(*args, **kwargs)

    @property
    def kernels(self) -> Kernels:
        assert isinstance(self.op.implementation, Kernels)
        return self.op.implementation

    def copy(self, value: Any) -> Any:
        """A dense copy of each array in `value`, in memory of its own."""
        return map_leaves(_copy, value)

    def allocate(self, /, *args: Any, **kwargs: Any) -> Any:
        """New destinations for a call with these other arguments: one, or a tuple of them."""
        shapes = destination_shapes(self.op, self.kernels, args, kwargs)
        if self.backend is None:
            return map_leaves(_copy, shapes)
        module = import_cupy() if self.backend == "cuda" else np
        # Zeros, so that the result is the same each time even if the kernel skips an element.
        return map_leaves(
            lambda like: None if like is None else buffers.zeros(module, like.shape, like.dtype),
            shapes,
        )

    def device_of(self, out: Any) -> str | None:
        return None if self.backend is None else device_of(out)

    def check_out(self, name: str, out: Any, value: Any) -> None:
        """Raise unless `out` can take `value` with no broadcast and no cast."""
        for label, target, new in self._pairs(name, out, value):
            try:
                check_target(self.variant.name, label, target, new, cast=False)
            except (TypeError, ValueError) as error:
                allocates = any(parameter.destination for parameter in self.op.parameters)
                if allocates and not self.kernels.shape_definition():
                    error.add_note(
                        f"The result was taken to be like the inputs. If it is not, "
                        f"write the shape function `{self.kernels.shape}`."
                    )
                raise

    def check_update(self, name: str, argument: Any, value: Any) -> None:
        """Raise unless an argument can be updated in place. It may narrow within a kind."""
        for label, target, new in self._pairs(name, argument, value):
            check_target(self.variant.name, label, target, new, cast=True)

    def store(self, target: Any, value: Any) -> None:
        if self.backend is not None:
            for array, new in zip(leaves(target), leaves(value), strict=True):
                buffers.assign(array, new)

    def _pairs(self, name: str, target: Any, value: Any) -> Iterator[tuple[str, Any, Any]]:
        if isinstance(target, list | tuple):
            if len(target) != len(value):
                raise ValueError(
                    f"{self.variant.name}: `{name}` has {len(target)} tensors, "
                    f"but the result has {len(value)}"
                )
            for index, pair in enumerate(zip(target, value, strict=True)):
                yield from self._pairs(f"{name}[{index}]", *pair)
        elif (target is None) != (value is None):
            wanted = "None" if value is None else "a tensor"
            raise ValueError(f"{self.variant.name}: `{name}` must be {wanted}, as the result is")
        elif target is not None:
            yield name, target, value if hasattr(value, "dtype") else np.asarray(value)


def _with_distinct_outs(op: Operator, kernel: Kernel) -> Kernel:
    """The kernel, refusing two destinations that start at one address. They may interleave."""
    outs = [name for name in op.signature.written if name in op.signature.keywords]

    def checked(*args: Any, **kwargs: Any) -> Any:
        starts: dict[int, str] = {}
        for name in outs:
            for array in leaves(kwargs[name]):
                is_array = hasattr(array, "strides") and array.size
                if is_array and (first := starts.setdefault(address(array), name)) != name:
                    raise ValueError(f"{op.name}: `{first}` and `{name}` share memory")
        return kernel(*args, **kwargs)

    return checked if len(outs) > 1 else kernel


def _copy(array: Any) -> Any:
    if isinstance(array, Shaped):
        return Shaped(array.shape, array.dtype)
    return None if array is None else buffers.dense_copy(array)

"""A view of part of one dimension. Slicing launches nothing, so one function serves both."""

from opgen.runtime import Array


def narrow(self: Array, dim: int, start: int, length: int) -> Array:
    if not -self.ndim <= dim < self.ndim:
        raise IndexError(f"dim {dim} is out of range for {self.ndim} dimensions")
    size = self.shape[dim]
    first = start + size if start < 0 else start
    if first < 0 or length < 0 or first + length > size:
        raise IndexError(f"start {start} and length {length} do not fit in size {size}")
    return self[(slice(None),) * (dim % self.ndim) + (slice(first, first + length),)]

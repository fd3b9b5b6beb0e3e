"""A case: the recipe for one call. With no live tensor, it can be sent, varied and printed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

from opgen.inputs.strides import Shape, Strides

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Given(NamedTuple):
    """Elements that no pattern describes: the bytes of a NumPy array, repeated as needed."""

    dtype: str
    raw: bytes

    @classmethod
    def of(cls, values: NDArray[Any]) -> Given:
        return cls(values.dtype.name, values.tobytes())


class Segments(NamedTuple):
    """Elements that cut a size of `total` into uneven runs, as `offsets` or as `lengths`."""

    kind: str
    total: int
    starts_empty: bool = False


Fill = str | Given | Segments


class TensorSpec(NamedTuple):
    """A tensor to be made.

    `fill` names a pattern of `fills`. `strides` names one of `strides`, or gives them.
    `layout` is `dense`, or names a conversion of the backend's dialect, such as `sparse_coo`.
    """

    shape: Shape
    dtype: str = "float32"
    fill: Fill = "mixed"
    strides: Strides = "padded"
    layout: str = "dense"

    @property
    def numel(self) -> int:
        return prod(self.shape)


class Token(NamedTuple):
    """A value that only its library can spell: a dtype, a device, a generator.

    Of kind `SOURCE`, `name` is the Python expression itself.
    """

    kind: str
    name: str = ""


SOURCE = "source"

# Lists are plain tuples, which `is_list` tells from the named ones above.
Value = None | bool | int | float | complex | str | TensorSpec | Token | tuple["Value", ...]
Case = dict[str, Value]


class Place(NamedTuple):
    """An argument or, with no name, the result; `path` goes on into lists and tuples."""

    name: str
    path: tuple[int, ...] = ()

    def __str__(self) -> str:
        return (self.name or "result") + "".join(f"[{index}]" for index in self.path)


def is_list(value: Value) -> TypeGuard[tuple[Value, ...]]:
    return type(value) is tuple


def leaves(value: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Everything in a recipe's value or a live one that is not a list, with its path."""
    if isinstance(value, list | tuple) and not isinstance(value, TensorSpec | Token):
        for index, item in enumerate(value):
            yield from leaves(item, (*path, index))
    else:
        yield path, value


def specs_in(value: Value) -> list[TensorSpec]:
    if isinstance(value, TensorSpec):
        return [value]
    if is_list(value):
        return [spec for item in value for spec in specs_in(item)]
    return []


def specs_of(case: Case) -> list[TensorSpec]:
    return [spec for value in case.values() for spec in specs_in(value)]


def elements(case: Case) -> int:
    return sum(spec.numel for spec in specs_of(case))


def footprint(case: Case) -> int:
    """About how many elements its buffers have. Those of an empty tensor span its other sizes."""
    return sum([prod(filter(None, spec.shape)) for spec in specs_of(case)])


def map_specs(value: Value, change: Callable[[TensorSpec], TensorSpec]) -> Value:
    if isinstance(value, TensorSpec):
        return change(value)
    if is_list(value):
        return tuple([map_specs(item, change) for item in value])
    return value


def map_with_paths(
    value: Value,
    change: Callable[[tuple[int, ...], TensorSpec], TensorSpec],
    path: tuple[int, ...] = (),
) -> Value:
    """As `map_specs`, for a change that needs to know each tensor's path."""
    if is_list(value):
        return tuple([map_with_paths(item, change, (*path, i)) for i, item in enumerate(value)])
    return change(path, value) if isinstance(value, TensorSpec) else value


def with_spec(value: Value, new: TensorSpec) -> Value:
    """A tensor, or each of a list, replaced by the same new one."""
    return map_specs(value, lambda _: new)


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    """The shape as it is, if it has no such dimension."""
    axis += len(shape) if axis < 0 else 0
    return tuple([size if at == axis else old for at, old in enumerate(shape)])


def with_rank(shape: Shape, rank: int) -> Shape:
    """The last dimensions of a shape, after as many new ones as that takes."""
    return ((2,) * rank + shape)[len(shape) :]


def spelled(value: Value) -> str:
    """A value in short, for a person to read: `float32[3, 4]`."""
    if isinstance(value, TensorSpec):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, Token):
        return "..." if value.kind == SOURCE else value.name or f"a {value.kind}"
    if is_list(value):
        return f"[{', '.join(map(spelled, value))}]"
    return repr(value)


def with_type(value: Value) -> object:
    """A key that tells apart 1, 1.0 and True, which Python takes to be equal."""
    return tuple(map(type, value)) if type(value) is tuple else type(value), value


def fingerprint(case: Case) -> object:
    """Equal for equal cases."""
    return tuple(map(with_type, case.values()))

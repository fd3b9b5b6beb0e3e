"""Call kernels on cases. Whatever a kernel raises comes out as a `KernelError`."""

from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from opgen.backends.base import Arguments, Backend, Keywords
from opgen.backends.builder import Builder, Lender
from opgen.backends.numpy_backend import NumpyBackend
from opgen.detectors.compare import Product
from opgen.detectors.generators import Generators
from opgen.detectors.pages import watched_pages
from opgen.inputs.case import Case, Place, leaves
from opgen.repro.helpers.common import fill_new_memory, withheld_result
from opgen.schema.model import Schema
from opgen.targets.binding import Callee

# What uninitialised memory holds during an ordinary call, and during the calls that look for it.
# 0xFF makes a NaN of any float, which shows even where the kernel multiplies it by 0.
USUAL_GARBAGE, OTHER_GARBAGE = 0x4D, (0xFF, 0x00)
# NumPy keeps smaller blocks aside, and hands them back as they were.
_LARGEST_SPARE_BLOCK = 1024
_LONGEST_MESSAGE = 300


class KernelError(Exception):
    """The user's code raised `error`."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error

    def __str__(self) -> str:
        first_line = str(self.error).strip().partition("\n")[0]
        return f"{type(self.error).__name__}: {first_line}".removesuffix(": ")[:_LONGEST_MESSAGE]


class Returned(NamedTuple):
    """A call that returned: its live arguments, its result, and whether it drew random numbers."""

    values: dict[str, Any]
    result: Any
    drew: bool = False

    def at(self, place: Place) -> Any:
        value = self.values[place.name] if place.name else self.result
        for index in place.path:
            value = value[index]
        return value


def split(schema: Schema, values: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Positional and keyword arguments. One that `values` lacks is None, as tensor options are."""
    args = [values.get(a.name) for a in schema.arguments if not a.keyword_only]
    return args, {a.name: values.get(a.name) for a in schema.arguments if a.keyword_only}


def apply(
    function: Callable[..., Any], args: Arguments, kwargs: Keywords, withholds: bool = False
) -> Any:
    try:
        return function(*args, **kwargs)
    except Exception as error:
        # `custom_op` raises when a result is an alias. That is evidence, and no refusal.
        if not withholds or (result := withheld_result(error)) is None:
            raise KernelError(error) from None
        return result


class Runner:
    """What a process needs in order to call the kernels of one backend."""

    def __init__(self, backend: Backend, seed: int) -> None:
        backend.prepare()
        self.backend = backend
        self.builder = Builder(backend, seed)
        self.generators = Generators(backend)
        self.pages = watched_pages() if backend.device == "cpu" else None

    @cached_property
    def host(self) -> "Runner":
        """The runner for baselines. That of a CuPy kernel takes NumPy arrays."""
        is_cupy = isinstance(self.backend, NumpyBackend) and self.backend.device != "cpu"
        return Runner(NumpyBackend(), self.builder.seed) if is_cupy else self

    def call(
        self,
        callee: Callee,
        schema: Schema,
        case: Case,
        zeroed: Container[str] = (),
        lend: Lender | None = None,
    ) -> Returned:
        """Call on new arguments, with nothing observed."""
        wanted = {a.name: case[a.name] for a in schema.arguments if a.name in case}
        return self.call_on(callee, schema, self.builder.build(wanted, zeroed, lend))

    def call_on(self, callee: Callee, schema: Schema, values: dict[str, Any]) -> Returned:
        return Returned(values, apply(callee.function, *split(schema, values), callee.withholds))

    def tensors(self, returned: Returned, place: Place) -> list[tuple[Place, Any]]:
        """The tensors at or under a place."""
        found = leaves(returned.at(place), place.path)
        return [(Place(place.name, path), t) for path, t in found if self.backend.is_tensor(t)]

    def products(self, returned: Returned, *places: Place) -> list[Product]:
        return [
            Product(at, *self.backend.describe(tensor)[:2], self.backend.values(tensor))
            for place in places
            for at, tensor in self.tensors(returned, place)
        ]

    @contextmanager
    def garbage(self, byte: int = USUAL_GARBAGE, like: Iterable[Product] = ()) -> Iterator[None]:
        """Have uninitialised memory hold another byte, for tensors such as these."""
        is_numpy = isinstance(self.backend, NumpyBackend)
        sizes = {product.values.nbytes for product in like} if is_numpy else ()
        fill_new_memory(byte, [size for size in sizes if size < _LARGEST_SPARE_BLOCK])
        try:
            yield
        finally:
            fill_new_memory(USUAL_GARBAGE, ())

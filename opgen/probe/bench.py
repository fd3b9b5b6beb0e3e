"""What a process needs in order to call kernels on recipes."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from opgen.backends.base import Backend
from opgen.probe.build import Builder, Lender, split
from opgen.probe.case import Case, Place, leaves
from opgen.probe.compare import Product
from opgen.probe.pages import watched_pages
from opgen.probe.randomness import Randomness
from opgen.schema.model import Schema
from opgen.targets.binding import Callee


class Call(NamedTuple):
    """A call that returned: its live arguments, its result, and whether it drew random numbers."""

    values: dict[str, Any]
    result: Any
    drew: bool = False

    def at(self, place: Place) -> Any:
        value = self.values[place.name] if place.name else self.result
        for index in place.path:
            value = value[index]
        return value


class Bench:
    def __init__(self, backend: Backend, seed: int) -> None:
        backend.prepare()
        warnings.simplefilter("ignore")
        np.seterr(all="ignore")
        self.backend = backend
        self.builder = Builder(backend, seed)
        self.randomness = Randomness(backend)
        self.pages = watched_pages() if backend.device == "cpu" else None

    def call(
        self,
        callee: Callee,
        schema: Schema,
        case: Case,
        guard: str = "guard",
        lend: Lender | None = None,
    ) -> Call:
        """Call on new arguments, with nothing observed."""
        wanted = {a.name: case[a.name] for a in schema.arguments if a.name in case}
        return self.call_on(callee, schema, self.builder.build(wanted, guard, lend))

    def call_on(self, callee: Callee, schema: Schema, values: dict[str, Any]) -> Call:
        args, kwargs = split(schema, values)
        return Call(values, callee.function(*args, **kwargs))

    def tensors(self, call: Call, place: Place) -> list[tuple[Place, Any]]:
        """The tensors at or under a place."""
        found = leaves(call.at(place), place.path)
        return [(Place(place.name, path), t) for path, t in found if self.backend.is_tensor(t)]

    def products(self, call: Call, place: Place) -> list[Product]:
        return [
            Product(at, *self.backend.describe(tensor)[:2], self.backend.values(tensor))
            for at, tensor in self.tensors(call, place)
        ]

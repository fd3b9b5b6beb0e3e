"""The launcher in the stub of a CUDA kernel: what it allocates, and what it passes."""

from dataclasses import dataclass

from opgen.codegen.catalogue import Overload
from opgen.codegen.sketch import HELPERS, Holds, Sketch
from opgen.runtime.cuda.frame import identifier
from opgen.runtime.parameters import Parameter

# The C++ type of each kind of number in a schema, and the NumPy scalar that carries it.
_NUMBERS = {
    "Scalar": ("double", "float64"),
    "float": ("double", "float64"),
    "int": ("long long", "int64"),
    "SymInt": ("long long", "int64"),
    "bool": ("bool", "bool_"),
    "SymBool": ("bool", "bool_"),
}
# As arguments these have the type that the kernel computes in.
_COMPUTED = {"Scalar": "T", "float": "Real"}


@dataclass(frozen=True)
class PassedArray:
    """An array that the kernel gets. `name` is its name in Python, and `item` that in a loop."""

    name: str
    item: str
    declaration: str
    holds: Holds | None
    is_list: bool = False
    is_optional: bool = False


@dataclass(frozen=True)
class New:
    """A result to allocate. `dtype` is set unless it has the op's, as for a number."""

    variable: PassedArray
    like: str
    dtype: str | None


class StubLauncher:
    """The names and the parameters with which a stub launches its kernel.

    There is one thread for each element of the first result, and one launch for each tensor of a
    list.
    """

    def __init__(self, overload: Overload, sketch: Sketch) -> None:
        self._sketch, self._parameters = sketch, overload.parameters
        tensors = [(p, self._tensor(p)) for p in self._parameters if p.is_tensor]
        self.read = [variable for p, variable in tensors if not p.written]
        self.written = [variable for p, variable in tensors if p.written]
        # It gives the kernel's dtype: a list if there is one, and an input of values if possible.
        tensors.sort(
            key=lambda t: (not t[0].is_list, t[1].holds is not Holds.VALUES, t[0].destination)
        )
        self.first = next((variable for _, variable in tensors if not variable.is_optional), None)
        self.new: list[New] = []
        self.returned = [*sketch.returned]
        fresh = [(i, result) for i, result in enumerate(overload.results) if not result.alias]
        for (index, result), new in zip(fresh, sketch.new, strict=True):
            tensor = new.holds.c_type, new.holds.dtype
            type_, dtype = tensor if result.is_tensor else _NUMBERS[result.type]
            is_list, holds = "[" in result.type, new.holds if result.is_tensor else None
            item = sketch.local(f"{new.name}_item") if is_list else new.name
            variable = PassedArray(new.name, item, f"{type_}* {self._c(new.name)}", holds, is_list)
            self.new.append(New(variable, new.like, dtype))
            if not result.is_tensor:
                self.returned[index] += ".item()"
        self.count, self.arrays, self.number, self.index = map(
            sketch.local, ("count", "arrays", "number", "i")
        )
        self.shapes = {sketch.local(f"{v.name}_shape"): v for v in (*self.read, *self.written)}
        self.numbers = [p for p in overload.parameters if p.type in _NUMBERS]

    @staticmethod
    def of(overload: Overload, sketch: Sketch) -> "StubLauncher | None":
        """The op's launcher, or None if it cannot allocate the results or use its helpers."""
        parameters, results = overload.parameters, overload.results
        written = {p.name for p in parameters if p.written}
        has_list = any(p.type == "Tensor[]" for p in parameters)
        has_tensor = has_list or any(p.type == "Tensor" for p in parameters)
        types = {"Tensor", "Tensor?"}  # Of the results that it can allocate.
        if has_list:
            types.add("Tensor[]")
        if has_tensor:
            types.update(_NUMBERS)
        if (
            sketch.is_dynamic
            or any(p.name in HELPERS or p.type.count("[") > 1 for p in parameters)
            or any(p.is_tensor and p.type.endswith("]?") for p in parameters)
            or any(r.alias not in written if r.alias else r.type not in types for r in results)
            or not (has_tensor or any(result.is_tensor for result in results))
        ):
            return None
        return StubLauncher(overload, sketch)

    @property
    def outputs(self) -> list[PassedArray]:
        return [*self.written, *(new.variable for new in self.new)]

    @property
    def sized(self) -> PassedArray:
        """The array that has a thread for each element."""
        candidates = [*(new.variable for new in self.new), *self.written, self.first]
        usable = [v for v in candidates if v and v.holds and not v.is_optional]
        return max(usable, key=lambda variable: variable.is_list)

    @property
    def lists(self) -> list[PassedArray]:
        return [variable for variable in (*self.read, *self.outputs) if variable.is_list]

    @property
    def has_computed_numbers(self) -> bool:
        return any(p.type in _COMPUTED for p in self.numbers)

    @property
    def declarations(self) -> list[str]:
        """The kernel's parameters, in the order in which the launcher passes them."""
        tensors = [variable.declaration for variable in (*self.read, *self.outputs)]
        shapes = [f"opgen::Shape {name}" for name in self.shapes]
        numbers = [
            f"{_COMPUTED.get(p.type, _NUMBERS[p.type][0])} {self._c(p.name)}" for p in self.numbers
        ]
        return [*tensors, *shapes, f"long long {self.count}", *numbers]

    @property
    def scalars(self) -> list[str]:
        """What the launcher passes after the arrays."""
        scalars = [f"shape_of({variable.item})" for variable in self.shapes.values()]
        scalars.append(f"np.int64({self.count})")
        for p in self.numbers:
            make = self.number if p.type in _COMPUTED else f"np.{_NUMBERS[p.type][1]}"
            scalars.append(f"{make}({self._sketch.spelled[p.name]})")
        return scalars

    @property
    def not_passed(self) -> list[str]:
        """The arguments that have no plain C++ form."""
        return [p.name for p in self._parameters if not p.is_tensor and p.type not in _NUMBERS]

    def _tensor(self, parameter: Parameter) -> PassedArray:
        name = self._sketch.spelled[parameter.name]
        holds, constness = self._sketch.holds(name), "" if parameter.written else "const "
        item = self._sketch.local(f"{name}_item") if parameter.is_list else name
        declaration = f"{constness}{holds.c_type}* {self._c(parameter.name)}"
        return PassedArray(name, item, declaration, holds, parameter.is_list, "?" in parameter.type)

    def _c(self, name: str) -> str:
        return identifier(name, self._parameters)

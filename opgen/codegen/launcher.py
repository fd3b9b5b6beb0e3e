"""The launcher in the stub of a CUDA kernel: what it allocates, and what it passes."""

from dataclasses import dataclass

from opgen.codegen.catalogue import Overload
from opgen.runtime.cuda.frame import identifier
from opgen.runtime.parameters import Parameter, python_names, result_name, unused_name

# The C++ type of each kind of number in a schema, and the NumPy scalar that carries it.
_NUMBERS = {
    "Scalar": ("double", "float64"),
    "float": ("double", "float64"),
    "int": ("long long", "int64"),
    "SymInt": ("long long", "int64"),
    "bool": ("bool", "bool_"),
    "SymBool": ("bool", "bool_"),
}
# A stub's function uses these besides the op's own names.
_HELPERS = ("cupy", "np", "zip", "dense", "empty", "grid_for")


@dataclass(frozen=True)
class Variable:
    """A value that the kernel gets. `name` is its name in Python, and `item` that in a loop."""

    name: str
    item: str
    declaration: str
    is_list: bool = False


@dataclass(frozen=True)
class New:
    """A result to allocate. `dtype` is set for a number, which the kernel writes to an array."""

    variable: Variable
    dtype: str | None = None


class Launcher:
    """The names and the parameters with which a stub launches its kernel.

    There is one thread for each element of the first tensor, and one launch for each tensor of a
    list.
    """

    def __init__(self, overload: Overload) -> None:
        self._spelled = python_names(p.name for p in overload.parameters)
        self._taken = {*self._spelled.values(), *_HELPERS}
        self._parameters = overload.parameters
        tensors = [p for p in overload.parameters if p.is_tensor]
        self.read = [self._tensor(p) for p in tensors if not p.written]
        self.written = [self._tensor(p) for p in tensors if p.written]
        required = [p for p in tensors if "?" not in p.type]
        # Results are made like this one: a list if there is one, and an input if possible.
        first = min(required, key=lambda p: (not p.is_list, p.destination), default=None)
        variables = {v.name: v for v in (*self.read, *self.written)}
        self.first = variables[self._spelled[first.name]] if first else None
        self.new: list[New] = []
        self.returned: list[str] = []
        for index, result in enumerate(overload.results):
            if result.alias:
                self.returned.append(self._spelled[result.alias])
                continue
            name = self._local(result.name or result_name(index, len(overload.results)))
            type_, dtype = ("Stored", None) if result.is_tensor else _NUMBERS[result.type]
            is_list = "[" in result.type
            item = self._local(f"{name}_item") if is_list else name
            self.new.append(New(Variable(name, item, f"{type_}* {self._c(name)}", is_list), dtype))
            self.returned.append(f"{name}.item()" if dtype else name)
        self.count, self.arrays, self.shapes = map(self._local, ("count", "arrays", "shapes"))
        self.index = self._local("i")
        self.numbers = [p for p in overload.parameters if p.type in _NUMBERS]

    @staticmethod
    def of(overload: Overload) -> "Launcher | None":
        """The op's launcher, or None if it returns a view or a string, or hides a helper's name."""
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
            any(p.name in _HELPERS or p.type.count("[") > 1 for p in parameters)
            or any(p.is_tensor and p.type.endswith("]?") for p in parameters)
            or any(r.alias not in written if r.alias else r.type not in types for r in results)
            or not (has_tensor or any(result.is_tensor for result in results))
        ):
            return None
        return Launcher(overload)

    @property
    def outputs(self) -> list[Variable]:
        return [*self.written, *(new.variable for new in self.new)]

    @property
    def lists(self) -> list[Variable]:
        return [variable for variable in (*self.read, *self.outputs) if variable.is_list]

    @property
    def declarations(self) -> list[str]:
        """The kernel's parameters, in the order in which the launcher passes them."""
        numbers = [f"{_NUMBERS[p.type][0]} {self._c(p.name)}" for p in self.numbers]
        tensors = [variable.declaration for variable in (*self.read, *self.outputs)]
        return [*tensors, f"long long {self.count}", *numbers]

    @property
    def scalars(self) -> list[str]:
        numbers = [f"np.{_NUMBERS[p.type][1]}({self._spelled[p.name]})" for p in self.numbers]
        return [f"np.int64({self.count})", *numbers]

    @property
    def not_passed(self) -> list[str]:
        """The arguments that have no plain C++ form."""
        return [p.name for p in self._parameters if not p.is_tensor and p.type not in _NUMBERS]

    @property
    def shape_arguments(self) -> list[str]:
        named = [(p, self._spelled[p.name]) for p in self._parameters if not p.destination]
        return [f"{name}={name}" if p.keyword_only else name for p, name in named]

    def _local(self, name: str) -> str:
        name = unused_name(python_names([name])[name], self._taken)
        self._taken.add(name)
        return name

    def _tensor(self, parameter: Parameter) -> Variable:
        name, constness = self._spelled[parameter.name], "" if parameter.written else "const "
        item = self._local(f"{name}_item") if parameter.is_list else name
        declaration = f"{constness}Stored* {self._c(parameter.name)}"
        return Variable(name, item, declaration, parameter.is_list)

    def _c(self, name: str) -> str:
        return identifier(name, self._parameters)

"""What an op's stubs take for granted: the kind of its CUDA kernel, and what each tensor holds."""

import ast
import re
from dataclasses import dataclass
from enum import Enum, StrEnum

from opgen.codegen.catalogue import Overload
from opgen.codegen.reference import Reading, read_reference
from opgen.runtime.cuda.frame import Frame, Use, frame_of
from opgen.runtime.parameters import Parameter, python_names, result_name, unused_name
from opgen.runtime.shapes import DYNAMIC

_INDEX_WORDS = {"index", "indices", "idx", "ids", "offsets", "positions", "labels", "lengths"}
# A stub's functions use these besides the op's own names.
HELPERS = (
    *("cupy", "np", "zip", "dense", "empty", "grid_for", "shape_of", "working_dtype"),
    *("broadcast_shapes", "require_dim", "require_dtype", "require_shape"),
)


class Holds(Enum):
    """What a tensor holds: its dtype unless it has the op's, and its type in C++."""

    VALUES = None, "Stored"
    INDICES = "int64", "long long"
    MASK = "bool", "bool"

    def __init__(self, dtype: str | None, c_type: str) -> None:
        self.dtype, self.c_type = dtype, c_type


class Template(StrEnum):
    POINTWISE = "Pointwise"
    ROWWISE = "Rowwise"
    RAW = "TypedKernels"


@dataclass(frozen=True)
class StubTensor:
    """An argument or a new result, by its name in Python. `like` names its `Shaped`."""

    name: str
    holds: Holds
    is_optional: bool = False
    like: str = ""


class Sketch:
    """One op, as its entry and its reference show it. Each guess ends up on a marked line."""

    def __init__(self, overload: Overload, reference: ast.stmt | None) -> None:
        self._overload, self._parameters = overload, overload.parameters
        self.spelled = python_names(p.name for p in self._parameters)
        self._taken = {*self.spelled.values(), *HELPERS}
        self._reading = (
            read_reference(reference) if isinstance(reference, ast.FunctionDef) else None
        )
        tensors = [p for p in self._parameters if p.is_tensor]
        inputs = [p for p in tensors if not p.destination]
        kinds = [self._guess(self.spelled[p.name]) for p in inputs if "?" not in p.type]
        # An op of indices or masks alone computes in their dtype.
        self._computed = Holds.VALUES if Holds.VALUES in kinds or not kinds else kinds[0]
        self.dtypes = {Holds.INDICES: "INTEGER", Holds.MASK: "BOOLEAN"}.get(
            self._computed, "TRAINABLE"
        )
        self.inputs = [self._argument(p) for p in inputs]
        self.updated = [self._argument(p) for p in inputs if p.written]
        self.destinations = [self._argument(p) for p in tensors if p.destination]
        self.new, self.returned = [], []
        for index, result in enumerate(overload.results):
            if result.alias:
                self.returned.append(self.spelled[result.alias])
            else:
                name = self.local(result.name or result_name(index, len(overload.results)))
                self.new.append(StubTensor(name, self.holds(name), like=self.local(f"{name}_like")))
                self.returned.append(name)
        self.dtype, self.shape = self.local("dtype"), self.local("shape")
        self.is_dynamic = DYNAMIC in overload.op.tags
        self.generators = [self.spelled[p.name] for p in self._parameters if p.type == "Generator?"]
        self.keepdim = self._named("bool", "keepdim", "keepdims")
        self.dim = self._dim()
        self.frame = self._frame()
        self.template = self._template()

    @property
    def is_regular(self) -> bool:
        """Whether a shape function can say all that the op produces: single tensors of one sort."""
        written = {p.name for p in self._parameters if p.written}
        results = self._overload.results
        return (
            not any(p.name in HELPERS or (p.is_tensor and p.is_list) for p in self._parameters)
            and all(p.type == "Tensor" for p in self._parameters if p.written)
            and all(r.type == "Tensor" and r.alias in (None, *written) for r in results)
            and bool(self.new or written)
            and not (self.new and self.destinations)
        )

    @property
    def described(self) -> list[StubTensor]:
        """What the shape function describes. An argument that is returned has no `like`."""
        by_name = {tensor.name: tensor for tensor in (*self.inputs, *self.new)}
        return self.destinations or [by_name[name] for name in self.returned]

    @property
    def reduces(self) -> bool:
        """Whether the results have one value for each row."""
        drops_dims = bool(self._reading and not self._reading.keeps_dims)
        is_said = bool(self.keepdim) or "reduction" in self._overload.op.tags
        return self.template is Template.ROWWISE and (is_said or drops_dims)

    @property
    def shape_arguments(self) -> list[str]:
        named = [(p, self.spelled[p.name]) for p in self._parameters if not p.destination]
        return [f"{name}={name}" if p.keyword_only else name for p, name in named]

    @property
    def own_dtypes(self) -> dict[str, str]:
        """A body's `dtype_of`. A number takes no part in promotion."""
        assert self.frame
        new = iter(self.new)
        holds = {
            o.name: self.holds(self.spelled[o.argument]) if o.argument else next(new).holds
            for o in self.frame.operands
        }
        numbers = {number.name: "T" for number in self.frame.numbers if number.kind == "Scalar"}
        return {name: each.dtype for name, each in holds.items() if each.dtype} | numbers

    def operands(self, *uses: str) -> list[str]:
        """The names in the body of the tensors with these uses."""
        assert self.frame
        return [o.name for o in self.frame.operands if o.use in [Use[use] for use in uses]]

    def holding(self, kind: str) -> list[StubTensor]:
        """The inputs that hold this, the required ones first."""
        found = (tensor for tensor in self.inputs if tensor.holds is Holds[kind])
        return sorted(found, key=lambda tensor: tensor.is_optional)

    def holds(self, name: str) -> Holds:
        guess = self._guess(name)
        return Holds.VALUES if guess is self._computed else guess

    def local(self, name: str) -> str:
        name = unused_name(python_names([name])[name], self._taken)
        self._taken.add(name)
        return name

    def _guess(self, name: str) -> Holds:
        words, reading = {*re.findall(r"[a-z]+", name.lower())}, self._reading or Reading()
        if "mask" in words or name in reading.masks:
            return Holds.MASK
        return Holds.INDICES if words & _INDEX_WORDS or name in reading.indices else Holds.VALUES

    def _argument(self, parameter: Parameter) -> StubTensor:
        name = self.spelled[parameter.name]
        like = self.local(f"{name}_like") if parameter.destination else ""
        return StubTensor(name, self.holds(name), "?" in parameter.type, like)

    def _named(self, type_: str, *names: str) -> str | None:
        return next((p.name for p in self._parameters if p.type == type_ and p.name in names), None)

    def _dim(self) -> str | int | None:
        """The one dimension along which the op reduces: an argument's name, or a number."""
        if self._reading is None:
            # Any other integer is likely to size the result.
            integers = [p for p in self._parameters if p.element in ("int", "SymInt")]
            return self._named("int", "dim", "axis") if len(integers) == 1 else None
        if len(self._reading.axes) != 1:
            return None
        (axis,) = self._reading.axes
        return int(axis) if re.fullmatch(r"-?\d", axis) else self._named("int", axis)

    def _frame(self) -> Frame | None:
        try:
            return frame_of(self._parameters, self._overload.results, "")
        except TypeError:
            return None

    def _template(self) -> Template:
        reading = self._reading
        if not self.frame or self.is_dynamic or all(t.is_optional for t in self.inputs):
            return Template.RAW
        if "pointwise" in self._overload.op.tags:
            return Template.POINTWISE
        if not self.is_regular or (reading and reading.moves):
            return Template.RAW
        if reading and not reading.axes:
            return Template.POINTWISE
        is_plain = not self.generators and not self.holding("INDICES")
        return Template.ROWWISE if is_plain and self.dim is not None else Template.RAW

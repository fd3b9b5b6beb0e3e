"""What `Pointwise` and `Rowwise` share, from a call of an op to the launch of its kernel."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opgen.runtime import buffers
from opgen.runtime.arrays import (
    DType,
    Shaped,
    check_target,
    device_of,
    is_cupy,
    may_overlap,
    pack,
)
from opgen.runtime.cuda import frame, prelude
from opgen.runtime.cuda.frame import Frame, Operand, Use
from opgen.runtime.cuda.program import Origin, Program
from opgen.runtime.dtypes import as_dtype, promote
from opgen.runtime.folder import without_comments
from opgen.runtime.operator import Operator
from opgen.runtime.signature import Signature, Values

Arrays = Mapping[Operand, Any]
Shapes = Mapping[Operand, tuple[int, ...]]


class Body(ABC):
    """CUDA statements for one element, which become a whole kernel once bound to an op."""

    def __init__(
        self,
        body: str,
        dtypes: Iterable[DTypeLike],
        dtype_of: Mapping[str, DTypeLike] | None,
        check: Callable[..., object] | None,
    ) -> None:
        self.body, self.check = body, check
        self.dtypes = tuple(dict.fromkeys(map(prelude.supported, dtypes)))
        self.dtype_of = {name: _type_name(dtype) for name, dtype in (dtype_of or {}).items()}
        self.origin = Origin()

    def bind(self, op: Operator, name: str) -> BodyKernel:
        """Make the kernel for one op. `name` starts the names that a profiler shows."""
        code = without_comments(self.body)
        if not code:
            raise NotImplementedError(f"{op.name}: its CUDA body is still a stub")
        variables, kind = frame.frame_of(op.parameters, op.results, code), type(self).__name__
        if unknown := variables.unknown([*self.dtype_of, *self._named()]):
            raise TypeError(f"{op.name}: `{kind}` names `{unknown[0]}`, which the op does not have")
        for number in variables.numbers:
            if self.dtype_of.get(number.name, "T") != "T":
                raise TypeError(
                    f'{op.name}: `dtype_of` can only give the number `{number.name}` the type "T"'
                )
        return self._bound(op, variables, re.sub(r"\W", "_", name, flags=re.ASCII))

    @abstractmethod
    def _named(self) -> Iterable[str | None]:
        """The variables of the body that the options name."""

    @abstractmethod
    def _bound(self, op: Operator, variables: Frame, stem: str) -> BodyKernel: ...


class BodyKernel(ABC):
    """A body, bound to one op. For a derived form, `declared` is the op that it comes from."""

    def __init__(
        self,
        spec: Body,
        op: Operator,
        variables: Frame,
        stem: str,
        declared: Operator | None = None,
    ) -> None:
        self.spec, self.op, self.frame, self._stem = spec, op, variables, stem
        self._checked = Signature([p for p in (declared or op).parameters if not p.destination])
        tensors = {operand.name for operand in variables.operands}
        self._fixed = {name: dtype for name, dtype in spec.dtype_of.items() if name in tensors}
        self._device_programs: dict[str, Program] = {}

    @cached_property
    def program(self) -> Program:
        """The kernels for every dtype. On a device, each dtype is compiled when first used."""
        return self.program_for(self.spec.dtypes)

    @abstractmethod
    def program_for(self, dtypes: Iterable[DTypeLike]) -> Program: ...

    @abstractmethod
    def _shapes(self, inputs: Arrays, values: Values) -> Shapes:
        """The shape of each operand, once broadcast."""

    @abstractmethod
    def _run(self, arrays: Arrays, shapes: Shapes, dtype: DType, values: Values) -> None: ...

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values = self.op.signature.join(args, kwargs)
        if self.spec.check:
            args, kwargs = self._checked.split(values)
            self.spec.check(*args, **{self._checked.python_names[k]: v for k, v in kwargs.items()})
        given = {o: values[o.argument] for o in self.frame.operands if o.argument}
        given = {operand: array for operand, array in given.items() if array is not None}
        if len({device_of(array) for array in given.values()}) != 1:
            raise ValueError(f"{self.op.name}: needs at least one tensor, and all on one device")
        inputs = {o: array for o, array in given.items() if o.use is not Use.RESULT} or given
        shapes, dtype = self._shapes(inputs, values), self._promote(inputs, values)
        self._check(given, shapes, dtype)
        first = next(iter(given.values()))
        fresh = {
            operand: buffers.empty(shapes[operand], self._dtype(operand, dtype), like=first)
            for operand in self.frame.operands
            if operand.argument is None
        }
        self._run_staged(given | fresh, shapes, dtype, values)
        new = iter(fresh.values())
        return pack([values[r.alias] if r.alias else next(new) for r in self.op.results])

    def _dtype(self, operand: Operand, dtype: DType) -> DType:
        fixed = self._fixed.get(operand.name)
        return as_dtype(prelude.resolved(fixed, dtype.name)) if fixed else dtype

    def _promote(self, inputs: Arrays, values: Values) -> DType:
        free = self.spec.dtype_of.keys()
        dtypes = [array.dtype for operand, array in inputs.items() if operand.name not in free]
        numbers = [n for n in self.frame.numbers if n.kind == "Scalar" and n.name not in free]
        scalars = [values[n.argument] for n in numbers if values[n.argument] is not None]
        dtype = promote(dtypes, scalars) if dtypes or scalars else as_dtype(self.spec.dtypes[0])
        if dtype.name not in self.spec.dtypes:
            supported = ", ".join(self.spec.dtypes)
            raise TypeError(f"{self.op.name}: its CUDA kernel takes {supported}, not {dtype}")
        return dtype

    def _check(self, given: Arrays, shapes: Shapes, dtype: DType) -> None:
        destinations = {p.name for p in self.op.parameters if p.destination}
        for operand, array in given.items():
            name, wanted = str(operand.argument), self._dtype(operand, dtype)
            if operand.use is not Use.READ:
                cast = name not in destinations
                check_target(self.op.name, name, array, Shaped(shapes[operand], wanted), cast=cast)
            elif operand.name in self._fixed and array.dtype != wanted:
                raise TypeError(f"{self.op.name}: `{name}` must be {wanted}, not {array.dtype}")

    def _run_staged(self, arrays: Arrays, shapes: Shapes, dtype: DType, values: Values) -> None:
        """Run, through a temporary for each array that the kernel cannot use as it is."""
        written = {o: array for o, array in arrays.items() if o.use is not Use.READ}
        if not any(array.size for array in written.values()):
            return
        staged = dict(arrays)
        for operand, array in arrays.items():
            wanted = self._dtype(operand, dtype)
            others = (other for o, other in written.items() if o is not operand)
            if array.dtype != wanted or any(self._collides(array, other) for other in others):
                staged[operand] = buffers.converted(array, wanted)
        self._run(staged, shapes, dtype, values)
        for operand, array in written.items():
            if staged[operand] is not array:
                buffers.assign(array, staged[operand])

    def _collides(self, array: Any, written: Any) -> bool:
        """Whether an element of `array` may be overwritten before the kernel has read it."""
        return may_overlap(array, written)

    def _run_on_dense_copies(
        self, arrays: Arrays, shapes: Shapes, dtype: DType, values: Values
    ) -> None:
        """Run on dense copies, for strides with more dimensions than the kernel has room for."""
        copies = {o: buffers.empty(shapes[o], a.dtype, like=a) for o, a in arrays.items()}
        for operand, array in arrays.items():
            buffers.assign(copies[operand], array)
        self._run(copies, shapes, dtype, values)
        for operand, array in arrays.items():
            if operand.use is not Use.READ:
                buffers.assign(array, copies[operand])

    def _launch(
        self, name: str, dtype: DType, blocks: int, threads: int, arguments: Sequence[Any]
    ) -> None:
        if any(map(is_cupy, arguments)):
            if dtype.name not in self._device_programs:
                self._device_programs[dtype.name] = self.program_for([dtype])
            start = self._device_programs[dtype.name].launch
        else:
            start = self.program.launch_on_host
        start(name, (blocks,), (threads,), arguments)

    def _numbers(self, values: Values, dtype: DType) -> list[Any]:
        """The kernel's scalar arguments: each number, then whether each optional is given."""
        scalars = []
        for number in self.frame.numbers:
            scalar_type = np.dtype(frame.number_dtype(number, dtype.name)).type
            value = values[number.argument]
            scalars.append(scalar_type(0 if value is None else value))
        flags = (values[str(variable.argument)] is not None for variable in self.frame.optionals)
        return [*scalars, *map(np.bool_, flags)]


def _type_name(dtype: DTypeLike) -> str:
    """The name of a dtype, or of a type that follows from the tensors' own, such as `T`."""
    if isinstance(dtype, str) and dtype in prelude.DERIVED_TYPES:
        return dtype
    return prelude.supported(dtype)

"""A whole CUDA kernel from the scalar body of a pointwise op."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opgen.runtime.arrays import (
    DType,
    Shaped,
    address,
    array_module,
    broadcast_shapes,
    check_target,
    device_of,
    may_overlap,
    pack,
)
from opgen.runtime.cuda import frame, launch
from opgen.runtime.cuda.frame import Frame, Operand, Use
from opgen.runtime.cuda.program import Origin, Program
from opgen.runtime.folder import without_comments
from opgen.runtime.operator import Operator
from opgen.runtime.signature import Values

BOOLEAN = ("bool",)
INTEGER = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATING = ("float16", "float32", "float64")


class Pointwise:
    """The CUDA statements for one element, as the CUDA kernel of an op.

    The body sees each argument by its name, and assigns `result` and the written arguments. `T`
    is the type of the tensors once promoted, which must be among `dtypes`.

    `dtype_of` takes names out of that promotion. A tensor or result is given a dtype of its own,
    as in `{"mask": "bool"}`, and a Scalar is cast to the tensors' with `{"value": "T"}`.
    `draws_if` names a bool argument without which the body calls neither `uniform()` nor
    `normal()`, so that other calls leave the generator alone.
    """

    def __init__(
        self,
        body: str,
        *,
        dtypes: Iterable[DTypeLike] = FLOATING,
        dtype_of: Mapping[str, str] | None = None,
        draws_if: str | None = None,
    ) -> None:
        self.body, self.dtype_of, self.draws_if = body, dict(dtype_of or {}), draws_if
        self.dtypes = tuple(dict.fromkeys(map(_supported, dtypes)))
        self.origin = Origin()

    def bind(self, op: Operator, name: str) -> PointwiseKernel:
        """`name` starts the kernels' own names, which a profiler shows."""
        code = without_comments(self.body)
        if not code:
            raise NotImplementedError(f"{op.name}: its CUDA body is still a stub")
        stem = re.sub(r"\W", "_", name, flags=re.ASCII)
        return PointwiseKernel(self, op, frame.frame_of(op.parameters, op.results, code), stem)


class PointwiseKernel:
    """A body, bound to one op. It runs on the device for CuPy arrays, on the host for NumPy's."""

    def __init__(self, spec: Pointwise, op: Operator, variables: Frame, stem: str) -> None:
        self.spec, self.op, self.frame, self._stem = spec, op, variables, stem
        tensors = {operand.name for operand in variables.operands}
        for name in variables.unknown([*spec.dtype_of, spec.draws_if]):
            raise TypeError(f"{op.name}: `Pointwise` names `{name}`, which the op does not have")
        for name in (n for n, d in spec.dtype_of.items() if n not in tensors and d != "T"):
            raise TypeError(f'{op.name}: `dtype_of` can only give the number `{name}` the type "T"')
        self._fixed = {n: _supported(d) for n, d in spec.dtype_of.items() if n in tensors}
        self._device_programs: dict[DType, Program] = {}

    def redirected(self, variant: Operator) -> PointwiseKernel | None:
        """This kernel, storing straight into the arguments of a derived out= or in-place form."""
        was_written = {p.name for p in self.op.parameters if p.written}
        targets = [p.name for p in variant.parameters if p.written and p.name not in was_written]
        results = [operand for operand in self.frame.operands if operand.use is Use.RESULT]
        if (
            len(targets) != len(results)
            or any(result.argument for result in results)
            or [result.alias for result in variant.results] != targets
            or not was_written <= {p.name for p in variant.parameters if p.written}
            or not {p.name for p in self.op.parameters} <= {p.name for p in variant.parameters}
        ):
            return None
        moved = {r: replace(r, argument=name) for r, name in zip(results, targets, strict=True)}
        operands = tuple(moved.get(operand, operand) for operand in self.frame.operands)
        variables = replace(self.frame, operands=operands)
        return PointwiseKernel(self.spec, variant, variables, self._stem)

    @cached_property
    def program(self) -> Program:
        """The kernels for every dtype. On a device, each dtype is compiled when first used."""
        return self.program_for(self.spec.dtypes)

    def program_for(self, dtypes: Iterable[DTypeLike]) -> Program:
        wanted = tuple(map(_supported, dtypes))
        body = self.spec.origin.marked(self.spec.body)
        names = [
            frame.kernel_name(self._stem, dtype, contiguous=contiguous)
            for dtype in wanted
            for contiguous in (True, False)
        ]
        return Program(frame.source(self._stem, self.frame, body, wanted, self._fixed), names)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values = self.op.signature.join(args, kwargs)
        given = {o: values[o.argument] for o in self.frame.operands if o.argument}
        given = {operand: array for operand, array in given.items() if array is not None}
        if len({device_of(array) for array in given.values()}) != 1:
            raise ValueError(f"{self.op.name}: needs at least one tensor, and all on one device")
        inputs = {o: array for o, array in given.items() if o.use is not Use.RESULT} or given
        shape = broadcast_shapes(*(array.shape for array in inputs.values()))
        dtype = self._promote(inputs, values)
        self._check(given, shape, dtype)
        first = next(iter(given.values()))
        module = array_module(first)
        with nullcontext() if module is np else first.device:
            fresh = {
                operand: module.empty(shape, self._fixed.get(operand.name, dtype))
                for operand in self.frame.operands
                if operand.argument is None
            }
            if 0 not in shape:
                self._run(given | fresh, shape, dtype, values)
        new = iter(fresh.values())
        return pack([values[r.alias] if r.alias else next(new) for r in self.op.results])

    def _promote(self, inputs: Mapping[Operand, Any], values: Values) -> DType:
        free = self.spec.dtype_of.keys()
        dtypes = [array.dtype for operand, array in inputs.items() if operand.name not in free]
        numbers = [n for n in self.frame.numbers if n.kind == "Scalar" and n.name not in free]
        scalars = [values[n.argument] for n in numbers if values[n.argument] is not None]
        dtype = np.result_type(*dtypes, *scalars) if dtypes or scalars else self.spec.dtypes[0]
        if dtype not in self.spec.dtypes:
            supported = ", ".join(supported.name for supported in self.spec.dtypes)
            raise TypeError(f"{self.op.name}: its CUDA kernel takes {supported}, not {dtype}")
        return dtype

    def _check(self, given: Mapping[Operand, Any], shape: tuple[int, ...], dtype: DType) -> None:
        destinations = {p.name for p in self.op.parameters if p.destination}
        for operand, array in given.items():
            name, wanted = str(operand.argument), self._fixed.get(operand.name, dtype)
            if operand.use is not Use.READ:
                cast = name not in destinations
                check_target(self.op.name, name, array, Shaped(shape, wanted), cast=cast)
            elif operand.name in self._fixed and array.dtype != wanted:
                raise TypeError(f"{self.op.name}: `{name}` must be {wanted}, not {array.dtype}")

    def _run(
        self, arrays: Mapping[Operand, Any], shape: tuple[int, ...], dtype: DType, values: Values
    ) -> None:
        """Launch, through a temporary for each array that the kernel cannot use as it is."""
        operands = self.frame.operands
        written = {o: array for o, array in arrays.items() if o.use is not Use.READ}
        module = array_module(next(iter(arrays.values())))
        staged = dict(arrays)
        for operand, array in arrays.items():
            wanted = self._fixed.get(operand.name, dtype)
            others = (other for o, other in written.items() if o is not operand)
            if array.dtype != wanted or any(_collides(array, other) for other in others):
                staged[operand] = array.astype(wanted)
        dims = launch.dimensions(shape, [staged.get(operand) for operand in operands])
        if len(dims) > launch.MAX_DIMS:
            staged = {o: module.broadcast_to(a, shape).copy(order="C") for o, a in staged.items()}
            dims = launch.dimensions(shape, [staged.get(operand) for operand in operands])
        tensors = [staged.get(operand) for operand in operands]
        planned = launch.plan(dims, tensors, frame.vector_width(dtype, self._fixed))
        arguments = [planned.layout, *tensors, *self._numbers(values, dtype)]
        if self.frame.draws:
            arguments.append(self._seed(module, values))
        if module is np:
            start = self.program.launch_on_host
        else:
            if dtype not in self._device_programs:
                self._device_programs[dtype] = self.program_for([dtype])
            start = self._device_programs[dtype].launch_on_device
        name = frame.kernel_name(self._stem, dtype, contiguous=planned.contiguous)
        start(name, (planned.blocks,), (launch.THREADS,), arguments)
        for operand, array in written.items():
            if staged[operand] is not array:
                array[...] = staged[operand]

    def _numbers(self, values: Values, dtype: DType) -> list[Any]:
        numbers = [
            frame.number_dtype(n, dtype).type(
                0 if values[n.argument] is None else values[n.argument]
            )
            for n in self.frame.numbers
        ]
        return numbers + [
            np.bool_(values[str(v.argument)] is not None) for v in self.frame.optionals
        ]

    def _seed(self, module: Any, values: Values) -> Any:
        """Two words from the generator. They stay on the device, so that nothing waits for it."""
        flags = [n.argument for n in self.frame.numbers if n.name == self.spec.draws_if]
        if flags and not values[flags[0]]:
            return module.zeros(2, np.uint32)
        generators = (values[name] for name in self.op.signature.generators)
        generator = next(generators, None) or module.random
        draw = getattr(generator, "integers", None) or generator.randint
        return draw(0, 2**31 - 1, size=2).astype(np.uint32)


def _supported(dtype: DTypeLike) -> DType:
    if np.dtype(dtype).name not in frame.STORED_TYPES:
        raise TypeError(f"a pointwise body takes {', '.join(frame.STORED_TYPES)}, not {dtype}")
    return np.dtype(dtype)


def _collides(array: Any, written: Any) -> bool:
    """Whether one element of `array` may be overwritten by the thread of another."""
    layouts = [(address(a), a.shape, a.strides, a.itemsize) for a in (array, written)]
    return layouts[0] != layouts[1] and may_overlap(array, written)

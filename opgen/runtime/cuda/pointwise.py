"""A whole CUDA kernel from the scalar body of a pointwise op."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opgen.runtime.arrays import DType, address, array_module, broadcast_shapes, may_overlap
from opgen.runtime.cuda import frame, launch, prelude
from opgen.runtime.cuda.body import Arrays, Body, BodyKernel, Shapes
from opgen.runtime.cuda.frame import Frame, Use
from opgen.runtime.cuda.program import Program
from opgen.runtime.dtypes import TRAINABLE
from opgen.runtime.operator import Operator
from opgen.runtime.signature import Values


class Pointwise(Body):
    """The CUDA statements for one element, as the CUDA kernel of an op.

    The body sees each argument by its name, and assigns `result` and the written arguments. `T`
    is the type of the tensors once promoted, which must be among `dtypes`.

    `dtype_of` takes names out of that promotion. A tensor or result is given a dtype of its own,
    as in `{"mask": "bool"}`, and a Scalar is cast to the tensors' with `{"value": "T"}`.
    `check` is called first, with the arguments of a shape function, and raises on bad ones.
    `draws_if` names a bool argument without which the body calls neither `uniform()` nor
    `normal()`, so that other calls leave the generator alone.
    """

    def __init__(
        self,
        body: str,
        *,
        dtypes: Iterable[DTypeLike] = TRAINABLE,
        dtype_of: Mapping[str, DTypeLike] | None = None,
        check: Callable[..., object] | None = None,
        draws_if: str | None = None,
    ) -> None:
        super().__init__(body, dtypes, dtype_of, check)
        self.draws_if = draws_if

    def _named(self) -> Iterable[str | None]:
        return [self.draws_if]

    def _bound(self, op: Operator, variables: Frame, stem: str) -> PointwiseKernel:
        return PointwiseKernel(self, op, variables, stem)


class PointwiseKernel(BodyKernel):
    """A `Pointwise`, bound to one op. It has a contiguous and a strided kernel for each dtype."""

    spec: Pointwise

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
        return PointwiseKernel(self.spec, variant, variables, self._stem, self.op)

    def program_for(self, dtypes: Iterable[DTypeLike]) -> Program:
        wanted = [*map(prelude.supported, dtypes)]
        lines = [prelude.text([*wanted, *self._fixed.values()], "pointwise.cuh")]
        lines += frame.op_template(self.frame, self._statements())
        names = []
        for dtype in wanted:
            walks = {
                True: f"opgen::Contiguous<{self._vector_width(dtype)}>",
                False: f"opgen::Strided<{len(self.frame.operands)}>",
            }
            for contiguous, walk in walks.items():
                names.append(self._kernel_name(dtype, contiguous=contiguous))
                lines += frame.entry_point(self.frame, names[-1], dtype, walk)
        return Program("\n".join(lines) + "\n", names)

    def _statements(self) -> Iterator[str]:
        elements, tensors = frame.operand_lists(self.frame, self._fixed)
        yield f"opgen_walk([&](long long opgen_index, {elements}) -> void {{"
        if self.frame.draws:
            yield "  opgen::Random<Real> opgen_random{opgen_seed, opgen_index};"
        for name in self.frame.draws:
            yield f"  auto {name} = [&] {{ return opgen_random.{name}(); }};"
        yield self.spec.origin.marked(self.spec.body)
        yield frame.END_OF_BODY
        yield f"}}, {tensors});"

    def _kernel_name(self, dtype: str, *, contiguous: bool) -> str:
        return f"{self._stem}_{'contiguous' if contiguous else 'strided'}_{dtype}"

    def _vector_width(self, dtype: str) -> int:
        dtypes = [dtype, *(prelude.resolved(fixed, dtype) for fixed in self._fixed.values())]
        return launch.VECTOR_BYTES // max(map(prelude.item_size, dtypes))

    def _shapes(self, inputs: Arrays, values: Values) -> Shapes:
        shape = broadcast_shapes(*(array.shape for array in inputs.values()))
        return dict.fromkeys(self.frame.operands, shape)

    def _collides(self, array: Any, written: Any) -> bool:
        """A thread reads its own element before it writes, so an exact alias does no harm."""
        layouts = [(address(a), a.shape, a.strides, a.itemsize) for a in (array, written)]
        return layouts[0] != layouts[1] and may_overlap(array, written)

    def _run(self, arrays: Arrays, shapes: Shapes, dtype: DType, values: Values) -> None:
        tensors = [arrays.get(operand) for operand in self.frame.operands]
        dims = launch.dimensions(shapes[self.frame.operands[0]], tensors)
        if len(dims) > launch.MAX_DIMS:
            self._run_on_dense_copies(arrays, shapes, dtype, values)
            return
        planned = launch.plan(dims, tensors, self._vector_width(dtype.name))
        arguments = [planned.layout, *tensors, *self._numbers(values, dtype)]
        if self.frame.draws:
            arguments.append(self._seed(array_module(next(iter(arrays.values()))), values))
        name = self._kernel_name(dtype.name, contiguous=planned.contiguous)
        self._launch(name, dtype, planned.blocks, launch.THREADS, arguments)

    def _seed(self, module: Any, values: Values) -> Any:
        """Two words from the generator. They stay on the device, so that nothing waits for it."""
        flags = [n.argument for n in self.frame.numbers if n.name == self.spec.draws_if]
        if flags and not values[flags[0]]:
            return module.zeros(2, np.uint32)
        generators = (values[name] for name in self.op.signature.generators)
        generator = next(generators, None) or module.random
        if seed_words := getattr(getattr(generator, "bit_generator", None), "seed_words", None):
            return seed_words(2)  # It follows one of torch's.
        draw = getattr(generator, "integers", None) or generator.randint
        # Below a power of two CuPy needs no rejection loop, which would wait for the device.
        return draw(0, 2**31, size=2).astype(np.uint32)

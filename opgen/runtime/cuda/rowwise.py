"""A whole CUDA kernel from a scalar body that also reduces along one dimension."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from opgen.runtime import buffers
from opgen.runtime.arrays import DType, array_module, broadcast_shapes
from opgen.runtime.cuda import frame, launch, prelude
from opgen.runtime.cuda.body import Arrays, Body, BodyKernel, Shapes
from opgen.runtime.cuda.frame import Frame, Operand, Use
from opgen.runtime.cuda.program import Program
from opgen.runtime.dtypes import TRAINABLE, working_dtype
from opgen.runtime.operator import Operator
from opgen.runtime.requirements import require_dim, require_shape
from opgen.runtime.signature import Values

WARP = 32
# Each block has a row of partial sums for a `per_column` result, so their number is bounded.
MAX_SUMMING_BLOCKS = 1024

_TOKENS = re.compile(
    r"//[^\n]*|/\*.*?\*/|\b(row_(?:sum|mean|prod|max|min|argmax|argmin))(?=\s*\()|[()]", re.DOTALL
)


class Rowwise(Body):
    """The CUDA statements for one element of a row, as the CUDA kernel of an op.

    The body is as that of a `Pointwise`, and may also call `row_sum`, `row_mean`, `row_prod`,
    `row_max`, `row_min`, `row_argmax` and `row_argmin`. Each gives its argument reduced over the
    row. It may not stand in a loop. `width` is the row's length, and `column` the place in it.

    Rows lie along `dim`. `per_row` names the tensors and results with one value for each row,
    which lack that dimension unless `keepdim`. `dim` and `keepdim` may name arguments.
    `per_column` names those of shape `(width,)`, and such a result is summed over all rows.
    """

    def __init__(
        self,
        body: str,
        *,
        dim: int | str = -1,
        keepdim: bool | str = False,
        per_row: Iterable[str] = (),
        per_column: Iterable[str] = (),
        dtypes: Iterable[DTypeLike] = TRAINABLE,
        dtype_of: Mapping[str, DTypeLike] | None = None,
        check: Callable[..., object] | None = None,
    ) -> None:
        super().__init__(body, dtypes, dtype_of, check)
        self.dim, self.keepdim = dim, keepdim
        self.per_row, self.per_column = (
            (names,) if isinstance(names, str) else tuple(names) for names in (per_row, per_column)
        )

    def _named(self) -> Iterable[str | None]:
        options = [option for option in (self.dim, self.keepdim) if isinstance(option, str)]
        return [*options, *self.per_row, *self.per_column]

    def _bound(self, op: Operator, variables: Frame, stem: str) -> RowwiseKernel:
        if variables.draws:
            raise TypeError(f"{op.name}: a `Rowwise` body runs several times, so it cannot draw")
        for operand in variables.operands:
            if operand.use is Use.UPDATE and operand.name in (*self.per_row, *self.per_column):
                raise TypeError(
                    f"{op.name}: many threads read `{operand.name}`, so none may write it"
                )
        return RowwiseKernel(self, op, variables, stem)


class _Strides(NamedTuple):
    """An operand as `launch.dimensions` sees it, with one element for each row."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    ndim: int


class RowwiseKernel(BodyKernel):
    """A `Rowwise`, bound to one op. It has one kernel for each dtype, which takes any strides."""

    spec: Rowwise

    def program_for(self, dtypes: Iterable[DTypeLike]) -> Program:
        wanted = [*map(prelude.supported, dtypes)]
        headers = "pointwise.cuh", "reduce.cuh", "rowwise.cuh"
        lines = [prelude.text([*wanted, *self._fixed.values()], *headers)]
        lines += frame.op_template(self.frame, self._statements())
        names = [f"{self._stem}_{dtype}" for dtype in wanted]
        for name, dtype in zip(names, wanted, strict=True):
            lines += frame.entry_point(
                self.frame, name, dtype, f"opgen::Rows<{len(self.frame.operands)}>"
            )
        return Program("\n".join(lines) + "\n", names)

    def _statements(self) -> Iterator[str]:
        summed = [operand.name for operand in self.frame.operands if self._is_summed(operand)]
        flags = dict.fromkeys(self.spec.per_row, "opgen::kPerRow")
        flags |= dict.fromkeys(summed, "opgen::kSummed")
        elements, tensors = frame.operand_lists(self.frame, self._fixed, flags, widened=summed)
        body, reductions = _with_steps(self.spec.origin.marked(self.spec.body))
        yield "for (long long opgen_row = blockIdx.x; opgen_row < opgen_walk.rows.count;"
        yield "     opgen_row += gridDim.x) {"
        yield f"  long long opgen_starts[{len(self.frame.operands)}] = {{}};"
        yield "  opgen_walk.rows.locate(opgen_row, opgen_starts);"
        yield from (f"  opgen::{name}<T> opgen_total{i};" for i, name in enumerate(reductions))
        yield "  auto opgen_body = [&](int opgen_pass, long long opgen_column,"
        yield f"                        {elements}) -> void {{"
        places = {"width": "opgen_walk.width", "column": "opgen_column"}
        yield from (f"const long long {n} = {places[n]};" for n in self.frame.unknown(places))
        # In braces of its own, the body may use those names for something else.
        yield from ("{", body, frame.END_OF_BODY, "}};")
        for index in range(len(reductions) + 1):
            is_last = "true" if index == len(reductions) else "false"
            yield f"  opgen_walk.template run<{is_last}>("
            yield f"      opgen_starts, {index}, opgen_body, {tensors});"
            if index < len(reductions):
                yield f"  opgen_total{index}.finish(opgen_walk.width);"
        yield "}"

    def _is_summed(self, operand: Operand) -> bool:
        return operand.use is Use.RESULT and operand.name in self.spec.per_column

    def _option(self, option: Any, values: Values) -> Any:
        arguments = {number.name: number.argument for number in self.frame.numbers}
        return values[arguments[option]] if isinstance(option, str) else option

    def _geometry(self, arrays: Arrays, values: Values) -> tuple[tuple[int, ...], int]:
        """The shape of the whole operands, and the axis along which their rows lie."""
        apart = (*self.spec.per_row, *self.spec.per_column)
        whole = [array.shape for operand, array in arrays.items() if operand.name not in apart]
        if not whole:
            raise ValueError(f"{self.op.name}: needs a tensor that is not per row or per column")
        shape = broadcast_shapes(*whole)
        return shape, require_dim(self._option(self.spec.dim, values), len(shape))

    def _shapes(self, inputs: Arrays, values: Values) -> Shapes:
        shape, axis = self._geometry(inputs, values)
        kept = (1,) if self._option(self.spec.keepdim, values) else ()
        apart = dict.fromkeys(self.spec.per_row, (*shape[:axis], *kept, *shape[axis + 1 :]))
        apart |= dict.fromkeys(self.spec.per_column, (shape[axis],))
        for operand, array in inputs.items():
            if operand.name in apart:
                require_shape(apart[operand.name], **{str(operand.argument): array})
        return {operand: apart.get(operand.name, shape) for operand in self.frame.operands}

    def _run(self, arrays: Arrays, shapes: Shapes, dtype: DType, values: Values) -> None:
        shape, axis = self._geometry(arrays, values)
        width, outer = shape[axis], (*shape[:axis], *shape[axis + 1 :])
        summed = {o: array for o, array in arrays.items() if self._is_summed(o)}
        blocks = min(math.prod(outer), MAX_SUMMING_BLOCKS if summed else launch.MAX_BLOCKS)
        partial = {
            operand: array_module(array).zeros((blocks, width), working_dtype(array.dtype))
            for operand, array in summed.items()
        }
        tensors = [partial.get(operand, arrays.get(operand)) for operand in self.frame.operands]
        pairs = zip(self.frame.operands, tensors, strict=True)
        strides = [self._strides(operand, array, len(shape), axis) for operand, array in pairs]
        dims = launch.dimensions(
            outer, [_Strides(outer, (*s[:axis], *s[axis + 1 :]), len(outer)) for s in strides]
        )
        if blocks and len(dims) > launch.MAX_DIMS:
            self._run_on_dense_copies(arrays, shapes, dtype, values)
            return
        if blocks:
            layout = _layout(dims, width, [steps[axis] for steps in strides])
            threads = min(launch.THREADS, max(1, -(-width // WARP)) * WARP)
            arguments = [layout, *tensors, *self._numbers(values, dtype)]
            self._launch(f"{self._stem}_{dtype.name}", dtype, blocks, threads, arguments)
        for operand, array in summed.items():
            buffers.assign(array, partial[operand].sum(axis=0))

    def _strides(self, operand: Operand, array: Any, ndim: int, axis: int) -> list[int]:
        """The operand's stride along each dimension of the whole ones."""
        if array is not None and operand.name in self.spec.per_column:
            return [array.strides[-1] if index == axis else 0 for index in range(ndim)]
        if array is not None and operand.name in self.spec.per_row and array.ndim < ndim:
            return [*array.strides[:axis], 0, *array.strides[axis:]]
        return launch.broadcast_strides(array, ndim)


def _layout(dims: list[launch.Dimension], width: int, steps: list[int]) -> Any:
    """The value of `opgen::Rows`."""
    rows = launch.strided_layout(dims, len(steps))
    layout = np.zeros(1, [("rows", rows.dtype), ("width", "i8"), ("steps", "i8", (len(steps),))])
    layout["rows"], layout["width"], layout["steps"] = rows, width, steps
    return layout


def _with_steps(body: str) -> tuple[str, list[str]]:
    """The body with an `opgen::step` for each reduction, and their names in the order of passes.

    That is the order in which the calls end, so an inner one comes before the one around it.
    """
    opened: list[re.Match[str] | None] = []
    called, order = None, {}
    for token in _TOKENS.finditer(body):
        if token[0] == "(":
            opened.append(called)
        elif token[0] == ")" and opened and (ended := opened.pop()):
            order[ended.start()] = ended[1]
        called = token if token[1] else None
    passes = {start: index for index, start in enumerate(order)}

    def step(token: re.Match[str]) -> str:
        if (index := passes.get(token.start())) is None:
            return token[0]
        return f"opgen::step(opgen_total{index}, opgen_pass - {index}, opgen_column)"

    return _TOKENS.sub(step, body), [*order.values()]

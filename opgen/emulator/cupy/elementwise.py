"""Stand-ins for `cupy.ElementwiseKernel` and `cupy.ReductionKernel`.

Each puts the user's statements in a kernel of its own, which is given dense copies of the arrays.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from opgen.emulator import huge
from opgen.emulator.cupy.array import DeviceArray, call
from opgen.emulator.faults import UnavailableError
from opgen.runtime.arrays import DType
from opgen.runtime.cuda.origin import Origin
from opgen.runtime.cuda.prelude import STORED_TYPES
from opgen.runtime.cuda.program import shared_program
from opgen.runtime.cuda.toolchain import CompileError, first_error

_THREADS = 128
_TYPES = {name: type_ for name, type_ in STORED_TYPES.items() if "opgen" not in type_}
_TYPES["float16"] = "float16"
# CuPy's own variables and classes, of which these kernels have only a part.
_INTERNALS = re.compile(r"\b(_[A-Za-z]|CArray|CIndexer|IndexT|thrust|std::)")
_OWN_LINES = '\n#line 1 "<opgen>"\n'
_SUPPORT = """
struct _Range {
  ptrdiff_t count;
  __device__ ptrdiff_t size() const { return count; }
};
template <class Element> struct _Raw : _Range {
  Element* data;
  __device__ Element& operator[](ptrdiff_t at) const { return data[at]; }
};
"""
_ELEMENTWISE = """
  const _Range _ind{{_count}};
  {prepare};
  CUPY_FOR(i, _count) {{ {elements} {operation}; }}
  {finish};
"""
# Runs of 64 are reduced first, so that rounding errors grow about as slowly as in CuPy's tree.
_REDUCTION = """
  typedef {reduce_type} _type_reduce;
  const _Range _out_ind{{_count}}, _in_ind{{_count * _length}};
  CUPY_FOR(_i, _count) {{
    const _type_reduce _identity = _type_reduce({identity});
    _type_reduce _all = _identity, _run = _identity;
    for (int _J = 0; _J < _length; ++_J) {{
      {inputs}
      _type_reduce _next = static_cast<_type_reduce>({map});
      {{ _type_reduce &a = _run, &b = _next; _run = ({reduce}); }}
      if (_J % 64 < 63 && _J < _length - 1) continue;
      {{ _type_reduce &a = _all, &b = _run; _all = ({reduce}); }}
      _run = _identity;
    }}
    {outputs}
    {{ _type_reduce& a = _all; ({post_map}); }}
  }}
"""


class _Parameter(NamedTuple):
    """One of `raw T x, float32 y`. A type of one letter stands for any dtype."""

    name: str
    type: str
    is_raw: bool
    is_output: bool

    @property
    def const(self) -> str:
        return "" if self.is_output else "const "


class _Operand(NamedTuple):
    parameter: _Parameter
    dtype: DType
    value: Any

    @property
    def is_array(self) -> bool:
        return isinstance(self.value, DeviceArray)

    @property
    def is_broadcast(self) -> bool:
        return self.is_array and not self.parameter.is_raw

    @property
    def type(self) -> str:
        if self.dtype.name not in _TYPES:
            raise UnavailableError(f"CuPy's own kernels cannot run on the host in {self.dtype}")
        return _TYPES[self.dtype.name]

    def element(self, index: str) -> str:
        name = self.parameter.name
        return f"{self.parameter.const}{self.type}& {name} = _raw_{name}[{index}];"


class _Kernel:
    def __init__(
        self, inputs: str, outputs: str, name: str, preamble: str, options: Sequence[str]
    ) -> None:
        self.name, self.options = name, tuple(options)
        self.in_params, self.out_params = _parameters(inputs, False), _parameters(outputs, True)
        self._origin, self._text = Origin(), ""
        self._preamble = self._marked(preamble)

    def _marked(self, code: str) -> str:
        self._text += f" {code}"
        return f"\n{self._origin.marked(code)}{_OWN_LINES}" if code else ""

    def _operands(self, args: Sequence[Any]) -> list[_Operand]:
        """Each parameter with its dtype and its argument. An output that was not given has None."""
        parameters = [*self.in_params, *self.out_params]
        if len(args) not in (len(self.in_params), len(parameters)):
            raise TypeError(f"{self.name} is given the wrong number of arguments, {len(args)}")
        dtypes = {p.type: np.dtype(p.type) for p in parameters if len(p.type) > 1}
        for parameter, value in zip(parameters, args, strict=False):
            if isinstance(value, DeviceArray):
                if value.dtype != (wanted := dtypes.setdefault(parameter.type, value.dtype)):
                    where = f"`{parameter.name}` of {self.name}"
                    raise TypeError(f"{where} is {value.dtype}, and must be {wanted}")
            elif parameter.is_output or not isinstance(value, int | float | complex | np.generic):
                raise TypeError(f"`{parameter.name}` of {self.name} is not an array on the device")
        if untyped := [p.name for p in parameters if p.type not in dtypes]:
            raise UnavailableError(f"no array decides the type of `{untyped[0]}` in {self.name}")
        values = [*args, *[None] * len(self.out_params)]
        return [_Operand(p, dtypes[p.type], v) for p, v in zip(parameters, values, strict=False)]

    def _with_outputs(self, operands: list[_Operand], shape: tuple[int, ...]) -> list[_Operand]:
        for out in operands[len(self.in_params) :]:
            if out.is_broadcast and out.value.shape != shape:
                raise ValueError(f"`{out.parameter.name}` has shape {out.value.shape}, not {shape}")
        return [
            o._replace(value=DeviceArray(shape, o.dtype)) if o.value is None else o
            for o in operands
        ]

    def _launch(self, body: str, operands: Sequence[_Operand], count: int, length: int = 0) -> None:
        dense = [_dense(operand) for operand in operands]
        sizes = [o.value.size for o in operands if o.is_array and o.parameter.is_raw]
        program = shared_program(self._source(body, operands), (self.name,), self.options)
        try:
            blocks = -(-count // _THREADS)
            program.launch(self.name, (blocks,), (_THREADS,), (*dense, *sizes, count, length))
        except CompileError as error:
            if sizes or _INTERNALS.search(self._text):
                said = first_error(str(error))
                raise UnavailableError(f"{self.name} may need more of CuPy: {said}") from error
            raise
        for operand, copy in zip(operands, dense, strict=True):
            if operand.parameter.is_output and copy is not operand.value:
                operand.value[...] = copy

    def _source(self, body: str, operands: Sequence[_Operand]) -> str:
        named = self._text + " ".join(operand.type for operand in operands)
        headers = [*(name for name in ("complex", "float16") if name in named), "carray", "atomics"]
        types = {o.parameter.type: o.type for o in operands if len(o.parameter.type) == 1}
        declared, sizes, raw = [], [], []
        for operand in operands:
            name, type_ = operand.parameter.name, operand.parameter.const + operand.type
            declared.append(f"{type_}* _raw_{name}" if operand.is_array else f"{type_} {name}")
            if operand.is_array and operand.parameter.is_raw:
                sizes.append(f"ptrdiff_t _size_{name}")
                raw.append(f"const _Raw<{type_}> {name}{{{{_size_{name}}}, _raw_{name}}};")
        signature = ", ".join([*declared, *sizes, "ptrdiff_t _count", "ptrdiff_t _length"])
        lines = [
            *(f"#include <cupy/{header}.cuh>" for header in headers),
            *(f"typedef {type_} {letter};" for letter, type_ in types.items()),
            _OWN_LINES + _SUPPORT + self._preamble,
            f'extern "C" __global__ void {self.name}({signature}) {{ {" ".join(raw)} {body} }}',
        ]
        return "\n".join(lines)


class ElementwiseKernel(_Kernel):
    """The stand-in for `cupy.ElementwiseKernel`, with the same parameters."""

    def __init__(
        self,
        in_params: str,
        out_params: str,
        operation: str,
        name: str = "kernel",
        reduce_dims: bool = True,
        preamble: str = "",
        no_return: bool = False,
        return_tuple: bool = False,
        *,
        options: Sequence[str] = (),
        loop_prep: str = "",
        after_loop: str = "",
    ) -> None:
        super().__init__(in_params, out_params, name, preamble, options)
        self.no_return, self.return_tuple = no_return, return_tuple
        pieces = {"prepare": loop_prep, "operation": operation, "finish": after_loop}
        self._pieces = {key: self._marked(code) for key, code in pieces.items()}

    def __call__(self, *args: Any, size: int = -1, stream: Any = None, block_size: int = 0) -> Any:
        _refuse_in_huge_call()
        operands = self._operands(args)
        shapes = [operand.value.shape for operand in operands if operand.is_broadcast]
        if bool(shapes) == (size != -1):
            raise ValueError(f"{self.name} needs `size` if, and only if, all its arrays are `raw`")
        shape = np.broadcast_shapes(*shapes) if shapes else (size,)
        operands = self._with_outputs(operands, shape)
        if count := math.prod(shape):
            elements = " ".join(o.element("i") for o in operands if o.is_broadcast)
            body = _ELEMENTWISE.format(elements=elements, **self._pieces)
            self._launch(body, [_broadcast(operand, shape) for operand in operands], count)
        results = tuple(operand.value for operand in operands[len(self.in_params) :])
        if self.no_return:
            return None
        return results[0] if len(results) == 1 and not self.return_tuple else results


class ReductionKernel(_Kernel):
    """The stand-in for `cupy.ReductionKernel`, with the same parameters."""

    def __init__(
        self,
        in_params: str,
        out_params: str,
        map_expr: str,
        reduce_expr: str,
        post_map_expr: str,
        identity: object,
        name: str = "reduce_kernel",
        reduce_type: str | None = None,
        reduce_dims: bool = True,
        preamble: str = "",
        options: Sequence[str] = (),
    ) -> None:
        super().__init__(in_params, out_params, name, preamble, options)
        self._reduce_type = reduce_type
        pieces = {"map": map_expr, "reduce": reduce_expr, "post_map": post_map_expr}
        pieces["identity"] = "" if identity is None else str(identity)
        self._pieces = {key: self._marked(code) for key, code in pieces.items()}

    def __call__(
        self,
        *args: Any,
        out: Any = None,
        axis: Any = None,
        keepdims: bool = False,
        stream: Any = None,
    ) -> Any:
        _refuse_in_huge_call()
        operands, count = self._operands(args if out is None else (*args, out)), len(self.in_params)
        if any(operand.parameter.is_raw for operand in operands):
            raise UnavailableError("a ReductionKernel with a `raw` array cannot run on the host")
        shape = np.broadcast_shapes(*(o.value.shape for o in operands[:count] if o.is_array))
        axes = range(len(shape))
        reduced = sorted(
            np.array(axes)[np.atleast_1d(axis).astype(int)] if axis is not None else axes
        )
        kept = [each for each in axes if each not in reduced]
        result = tuple(shape[a] if a in kept else 1 for a in (axes if keepdims else kept))
        outputs = self._with_outputs(operands, result)[count:]
        inputs = [_broadcast(operand, shape, (*kept, *reduced)) for operand in operands[:count]]
        body = _REDUCTION.format(
            reduce_type=self._reduce_type or outputs[0].type,
            inputs=" ".join(o.element("_i * _length + _J") for o in inputs if o.is_array),
            outputs=" ".join(operand.element("_i") for operand in outputs),
            **self._pieces,
        )
        if size := math.prod(result):
            self._launch(body, [*inputs, *outputs], size, math.prod(shape) // size)
        return outputs[0].value


def _parameters(text: str, is_output: bool) -> list[_Parameter]:
    declared = [each.split() for each in text.split(",")] if text else []
    return [_Parameter(name, type_, "raw" in rest, is_output) for *rest, type_, name in declared]


def _refuse_in_huge_call() -> None:
    if huge.is_active():
        raise UnavailableError("CuPy picks the width of this kernel's indices itself")


def _broadcast(operand: _Operand, shape: tuple[int, ...], axes: Sequence[int] = ()) -> _Operand:
    if not operand.is_broadcast:
        return operand
    array = operand.value
    array = array if array.shape == shape else call(np.broadcast_to, array, shape)
    return operand._replace(value=array.transpose(axes) if axes else array)


def _dense(operand: _Operand) -> Any:
    if not operand.is_array:
        return np.asarray(operand.value).astype(operand.dtype)[()]
    return operand.value if operand.value.flags.c_contiguous else operand.value.copy(order="C")

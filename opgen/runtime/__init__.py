"""What kernels and generated code use at run time. It needs NumPy, and nothing else of opgen."""

from opgen.runtime.arrays import (
    Array,
    DType,
    Generator,
    Scalar,
    Shaped,
    address,
    array_module,
    broadcast_shapes,
)
from opgen.runtime.cuda.pointwise import BOOLEAN, FLOATING, INTEGER, Pointwise
from opgen.runtime.cuda.program import RawKernel
from opgen.runtime.cuda.toolchain import CompileError
from opgen.runtime.folder import MissingKernelError
from opgen.runtime.modes import Mode
from opgen.runtime.operator import Operator, Overloads
from opgen.runtime.overrides import ArrayLike

__all__ = [
    "BOOLEAN",
    "FLOATING",
    "INTEGER",
    "Array",
    "ArrayLike",
    "CompileError",
    "DType",
    "Generator",
    "MissingKernelError",
    "Mode",
    "Operator",
    "Overloads",
    "Pointwise",
    "RawKernel",
    "Scalar",
    "Shaped",
    "address",
    "array_module",
    "broadcast_shapes",
]

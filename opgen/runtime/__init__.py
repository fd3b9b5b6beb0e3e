"""What kernels and generated code use at run time. It needs NumPy, and nothing else of opgen."""

from opgen.emulator.faults import KernelFault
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
from opgen.runtime.buffers import dense, empty
from opgen.runtime.cuda.pointwise import Pointwise
from opgen.runtime.cuda.program import RawKernel
from opgen.runtime.cuda.rowwise import Rowwise
from opgen.runtime.cuda.toolchain import CompileError
from opgen.runtime.cuda.typed import TypedKernels, grid_for, shape_of
from opgen.runtime.dtypes import (
    BFLOAT16,
    BOOLEAN,
    COMPLEX,
    FLOAT8,
    FLOATING,
    INTEGER,
    TRAINABLE,
    as_dtype,
    working_dtype,
)
from opgen.runtime.folder import MissingKernelError
from opgen.runtime.modes import Mode
from opgen.runtime.operator import Operator, Overloads
from opgen.runtime.overrides import ArrayLike
from opgen.runtime.requirements import require_dim, require_dtype, require_shape

__all__ = [
    "BFLOAT16",
    "BOOLEAN",
    "COMPLEX",
    "FLOAT8",
    "FLOATING",
    "INTEGER",
    "TRAINABLE",
    "Array",
    "ArrayLike",
    "CompileError",
    "DType",
    "Generator",
    "KernelFault",
    "MissingKernelError",
    "Mode",
    "Operator",
    "Overloads",
    "Pointwise",
    "RawKernel",
    "Rowwise",
    "Scalar",
    "Shaped",
    "TypedKernels",
    "address",
    "array_module",
    "as_dtype",
    "broadcast_shapes",
    "dense",
    "empty",
    "grid_for",
    "require_dim",
    "require_dtype",
    "require_shape",
    "shape_of",
    "working_dtype",
]

"""All that generated code imports. Code that any release generated must find its names here."""

from importlib import import_module
from typing import Any

from numpy import dtype
from numpy.typing import DTypeLike

from opgen.runtime import methods
from opgen.runtime.arrays import Array, DType, Generator, Scalar
from opgen.runtime.derivatives import Call, Formula, Gradient, Input, Output
from opgen.runtime.folder import KernelFolder
from opgen.runtime.kernels import Kernels
from opgen.runtime.operator import Operator, Overloads
from opgen.runtime.overrides import ArrayLike
from opgen.runtime.parameters import Parameter, Result
from opgen.runtime.variants import Source, Variant

__all__ = [
    "Array",
    "ArrayLike",
    "Call",
    "DType",
    "DTypeLike",
    "Formula",
    "Generator",
    "Gradient",
    "Input",
    "KernelFolder",
    "Kernels",
    "Operator",
    "Output",
    "Parameter",
    "Result",
    "Scalar",
    "Source",
    "Variant",
    "dtype",
    "methods",
    "overloads",
    "register_with_torch",
    "require_format",
]

# Format 2 added `derivatives` and `autocast`, and format 3 `Call` and `non_differentiable`. Code is
# in the earliest format that has all it uses.
FORMAT = 3


def require_format(version: int) -> None:
    if not 1 <= version <= FORMAT:
        raise ImportError(
            f"this code was generated in format {version}, and the installed opgen reads formats "
            f"up to {FORMAT}: upgrade opgen, or run `opgen generate`"
        )


def overloads(*operators: Operator) -> Any:
    """`ops.NAME`. Its type is the protocol that generated code declares for it."""
    return Overloads(*operators)


def register_with_torch(*operators: Operator, namespace: str) -> object:
    """Register the ops, and return the handle that keeps them registered.

    `namespace` is for the ops that have none.
    """
    # By name, so that a type checker which reads generated code need not read all of torch.
    return import_module("opgen.runtime.pytorch.registration").register(operators, namespace)

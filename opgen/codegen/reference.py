"""What the source of a NumPy reference shows of the CUDA kernel that it needs. It is not run."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

_REDUCTIONS = frozenset({"sum", "mean", "prod", "max", "min", "argmax", "argmin", "var", "std"})
# Besides NumPy's ufuncs: what keeps each element in its place, or touches none.
_ELEMENTWISE = frozenset(
    {"where", "clip", "round", "asarray", "astype", "copy", "zeros_like", "ones_like", "full_like"}
    | {"float", "int", "min", "max", "type", "errstate", "working_dtype", "as_dtype", "result_type"}
    | {"default_rng", "random", "uniform", "normal", "standard_normal"}
)
_TAKE_INDICES = frozenset({"take", "take_along_axis", "put", "put_along_axis", "at"})


@dataclass
class Reading:
    """`axes` has the source of each reduction's axis. `moves` says that elements mix otherwise."""

    indices: set[str] = field(default_factory=set)
    masks: set[str] = field(default_factory=set)
    axes: set[str] = field(default_factory=set)
    keeps_dims: bool = False
    moves: bool = False


def read_reference(function: ast.FunctionDef) -> Reading:
    reading = Reading()
    for node in _arithmetic(function.body):
        match node:
            case ast.Subscript(value=ast.Attribute(attr="shape")):
                pass
            case ast.Subscript(slice=index):
                items = index.elts if isinstance(index, ast.Tuple) else [index]
                reading.indices |= _names(items)
                reading.moves |= not {*map(ast.unparse, items)} <= {"...", "None", ":"}
            case ast.For() | ast.While() | ast.comprehension() | ast.MatMult():
                reading.moves = True
            case ast.Attribute(attr="T"):
                reading.moves = True
            case ast.Call():
                _read_call(node, reading)
    return reading


def _read_call(call: ast.Call, reading: Reading) -> None:
    owner, _, name = ast.unparse(call.func).rpartition(".")
    # A function's first argument is what a method is called on.
    arguments = call.args[1:] if owner.partition(".")[0] in ("np", "numpy") else call.args
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    axis = keywords.get("axis") or next(iter(arguments), None)
    ufunc = getattr(np, name, None)
    if owner and name in _REDUCTIONS:
        reading.axes.add(ast.unparse(axis) if axis else "None")
        reading.keeps_dims |= "keepdims" in keywords
    elif name not in _ELEMENTWISE and not (isinstance(ufunc, np.ufunc) and not ufunc.signature):
        reading.moves = True
    if name == "where":
        reading.masks |= _names(call.args[:1])
    if name in _TAKE_INDICES:
        reading.indices |= _names(arguments[:1])


def _arithmetic(nodes: list[ast.stmt] | list[ast.AST]) -> Iterator[ast.AST]:
    """Each node within these, but for those that only check the arguments."""
    for node in nodes:
        match node:
            case ast.If(body=[ast.Raise()], orelse=[]) | ast.Raise() | ast.Assert():
                continue
            case ast.Call(func=ast.Name(id=name)) if _is_check(name):
                continue
        yield node
        yield from _arithmetic([*ast.iter_child_nodes(node)])


def _is_check(name: str) -> bool:
    return name.lstrip("_").startswith(("require", "check")) or name.endswith("_shape")


def _names(nodes: list[ast.expr]) -> set[str]:
    """The arrays that these are, whether or not they are flattened or reshaped first."""
    found = set()
    for node in nodes:
        while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            node = node.func.value
        if isinstance(node, ast.Name):
            found.add(node.id)
    return found

"""A script that prints the names and signatures of the installed CuPy. It needs no device."""

import ast
import inspect
import json
import sys
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

_SCOPES = (
    *("cupy", "cupy.cuda", "cupy.cuda.runtime", "cupy.fft", "cupy.lib", "cupy.lib.stride_tricks"),
    *("cupy.linalg", "cupy.ndarray", "cupy.random", "cupy.random.Generator"),
    "cupy.random.RandomState",
)


def _members(package: Any, scope: str) -> Iterator[tuple[str, Any]]:
    path = scope.split(".")[1:]
    owner = reduce(getattr, path, package)
    # A module's `__getattr__` serves some of NumPy's names, which `dir` does not list.
    for name in {*dir(owner), *dir(np)}:
        if hasattr(owner, name):
            yield name, getattr(owner, name)


def _parameters(function: Any) -> list[tuple[str, int, bool]] | None:
    """Each one's name, its kind, and whether it has a default. None if they cannot be told."""
    if not inspect.isroutine(function):
        return None
    signature: inspect.Signature | None
    try:
        signature = inspect.signature(function)
    except ValueError:
        signature = _documented(function)
    if signature is None:
        return None
    return [(p.name, p.kind, p.default is not p.empty) for p in signature.parameters.values()]


def _documented(function: Any) -> inspect.Signature | None:
    """Cython starts a docstring with the signature. One that has C's types is not Python."""
    _, _, rest = (function.__doc__ or "").partition("\n")[0].partition("(")
    try:
        stub: Any = ast.parse(f"lambda {rest.rpartition(')')[0]}: 0", mode="eval")
    except SyntaxError:
        return None
    arguments = stub.body.args
    for defaults in (arguments.defaults, arguments.kw_defaults):
        defaults[:] = [each and ast.Constant(0) for each in defaults]
    code = compile(ast.fix_missing_locations(stub), "<signature>", "eval")
    return inspect.signature(eval(code)) if rest else None


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    cupy = __import__("cupy")
    described = {
        scope: {name: _parameters(member) for name, member in _members(cupy, scope)}
        for scope in _SCOPES
    }
    json.dump(described, sys.stdout, sort_keys=True)

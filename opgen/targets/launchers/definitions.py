"""The source of a live function."""

import ast
import inspect
import linecache
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple


class LiveDefinition(NamedTuple):
    """`scope` has the names that it sees from outside, and `remarks` each parameter's comment."""

    node: ast.FunctionDef | ast.Lambda
    scope: Mapping[str, Any]
    positional: list[str]
    defaults: dict[str, Any]
    remarks: dict[str, str]


@cache
def definition_of(function: FunctionType) -> LiveDefinition | None:
    code = function.__code__
    node = _definitions(code.co_filename).get((code.co_name, code.co_firstlineno))
    if not node:
        return None
    cells = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has not been assigned yet.
            cells[name] = cell.cell_contents
    listed = inspect.signature(function, follow_wrapped=False).parameters.values()
    return LiveDefinition(
        node,
        ChainMap(cells, function.__globals__),
        list(code.co_varnames[: code.co_argcount]),
        {each.name: each.default for each in listed if each.default is not each.empty},
        _remarks(node, code.co_filename),
    )


def jitted(kernel: Any) -> FunctionType | None:
    """The function of a Triton kernel, inside any tuner and heuristics."""
    if not any(cls.__name__ == "KernelInterface" for cls in type(kernel).__mro__):
        return None
    return kernel.fn if isinstance(kernel.fn, FunctionType) else jitted(kernel.fn)


def heuristics_of(kernel: Any) -> Iterator[tuple[str, Any]]:
    """The parameters that `triton.heuristics` works out, each with the function that does."""
    while jitted(kernel):
        if type(kernel).__name__ == "Heuristics":
            yield from kernel.values.items()
        kernel = kernel.fn


@cache
def _definitions(path: str) -> dict[tuple[str, int], ast.FunctionDef | ast.Lambda]:
    """The functions of a file, by the name and the first line that their code objects have."""
    try:
        tree = ast.parse("".join(linecache.getlines(path)))
    except SyntaxError:  # It is not the Python from which the code was made.
        return {}
    found: dict[tuple[str, int], ast.FunctionDef | ast.Lambda] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            found[node.name, first.lineno] = node
        elif isinstance(node, ast.Lambda):
            found["<lambda>", node.lineno] = node
    return found


def _remarks(node: ast.FunctionDef | ast.Lambda, path: str) -> dict[str, str]:
    listed = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
    lines = [each.lineno for each in listed]
    alone = (each for each in listed if lines.count(each.lineno) == 1)
    comments = {
        each.arg: re.search("#(.*)", linecache.getline(path, each.lineno)) for each in alone
    }
    return {name: comment[1] for name, comment in comments.items() if comment}

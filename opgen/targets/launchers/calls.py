"""What the walk learns from a call: of a builtin, of torch, of a helper, a Function or a kernel."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Mapping
from importlib.util import resolve_name
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import torch

from opgen.inputs.domain import OPAQUE
from opgen.sources.hints.documented import documented_shapes, entries
from opgen.sources.hints.model import Aspect, Quantity, Term
from opgen.sources.hints.notes import all_of, any_of, operation
from opgen.targets import parameters
from opgen.targets.launchers import kernels, operators, tensors
from opgen.targets.launchers.definitions import definition_of, heuristics_of, jitted
from opgen.targets.launchers.symbols import (
    CONTEXT,
    NONE,
    Array,
    LaunchArguments,
    Live,
    LocalFunction,
    Symbol,
    as_term,
    is_shape,
    parameter_of,
    symbol_of,
)
from opgen.targets.launchers.usage import Certainty

if TYPE_CHECKING:
    from opgen.targets.launchers.walk import FunctionWalk

Values = tuple[Symbol, ...]
Keywords = Mapping[str, Symbol]

_DEEPEST_CALL = 10
_FOREIGN = {*sys.stdlib_module_names, "torch", "triton", "numpy", "opgen"}


def attribute(body: FunctionWalk, owner: Symbol, name: str) -> Symbol:
    if isinstance(owner, Live):
        # No property is run, and a module is not asked for what it would have to load.
        if owner is CONTEXT or owner is NONE:
            return body.found.saved.get(name) if owner is CONTEXT else None
        if owner.value is torch.ops or isinstance(owner.value, torch._ops._OpNamespace):
            return symbol_of(getattr(owner.value, name, None))
        found = inspect.getattr_static(owner.value, name, NONE)
        return None if found is NONE else symbol_of(getattr(found, "__func__", found))
    if name == "value" and isinstance(owner, int | float | str):  # Of a `tl.constexpr`.
        return owner
    if array := _receiver(body, owner, name):
        return tensors.attribute(array, name)
    return None


def _receiver(body: FunctionWalk, owner: Symbol, name: str) -> Array | None:
    """The tensor that has this attribute, if the owner is one."""
    if isinstance(owner, Array) or (tensors.is_tensors_own(name) and body.grid is None):
        return body.usage.as_array(owner, body.found.path)
    if hasattr(str, name):
        body.usage.note(owner, "str", Certainty.FAINT)
    elif body.grid is None and not hasattr(torch.Tensor, name):
        body.usage.note(owner, OPAQUE)
    return None


def imported(node: ast.Import | ast.ImportFrom, scope: Mapping[str, Any]) -> dict[str, Symbol]:
    """What an import inside a function binds, if the module has been loaded already."""
    bound: dict[str, Symbol] = {}
    for alias in node.names:
        name = alias.asname or alias.name.partition(".")[0]
        if isinstance(node, ast.Import):
            found = sys.modules.get(alias.name if alias.asname else name)
        elif package := scope.get("__package__") or not node.level:
            module = resolve_name("." * node.level + (node.module or ""), str(package))
            found = vars(sys.modules.get(module, NONE)).get(alias.name)
        else:
            found = None
        bound[name] = None if found is None else symbol_of(found)
    return bound


def call(body: FunctionWalk, node: ast.Call) -> Symbol:
    """Note what a call says about the arguments, and return its value."""
    values, is_whole = body.values(node.args)
    keywords = {each.arg or "": body.value(each.value) for each in node.keywords}
    match node.func, *node.args:
        case ast.Attribute(), ast.Starred(sizes) if not is_whole:  # As in `x.view(*shape)`.
            if is_shape(shape := body.value(sizes)):
                values, is_whole = (shape,), True
    if not is_whole:
        values, keywords = (*values, None), keywords | {"": None}
    match node.func:
        case ast.Subscript(kernel, grid):
            _launch(body, body.value(kernel), body.value(grid), values, keywords)
            return None
        case ast.Attribute(receiver, name):
            return _method(body, body.value(receiver), name, values, keywords)
    return _call(body, body.value(node.func), values, keywords)


def _method(
    body: FunctionWalk, owner: Symbol, name: str, values: Values, keywords: Keywords
) -> Symbol:
    if owner is CONTEXT:
        for value in values if name != "set_materialize_grads" else ():
            body.usage.as_array(value)
        if name == "save_for_backward":
            body.found.saved["saved_tensors"] = values
        return None
    if isinstance(owner, Live):
        if name == "apply" and parameters.is_autograd_function(owner.value):
            return apply(body, owner.value, values, keywords)
        if type(owner.value) is dict and name in ("keys", "values"):
            return symbol_of(tuple(getattr(owner.value, name)()))
        return _call(body, attribute(body, owner, name), values, keywords)
    if body.grid is not None:
        if name == "to" and values and _is_triton_float(values[0]):
            kernels.take_as_real(body, owner)
        return owner if name == "to" else None
    array = _receiver(body, owner, name)
    return tensors.method(body, array, name, values, keywords) if array else None


def _is_triton_float(dtype: Symbol) -> bool:
    if isinstance(dtype, Live) and type(dtype.value).__module__.startswith("triton."):
        return type(dtype.value).__name__ == "dtype" and bool(dtype.value.is_floating())
    return False


def apply(body: FunctionWalk, function: Any, values: Values, keywords: Keywords) -> Symbol:
    """Walk through an autograd.Function. Its backward pass may take more for granted."""
    found = body.found
    found.applied.append(function)
    context = (CONTEXT,) if parameters.takes_context(function) else ()
    outer, found.saved = found.saved, {}
    result = enter(body, function.forward, (*context, *values), keywords)
    results = result if isinstance(result, tuple) else (result,)
    gradients = (Array(shape=each.shape if isinstance(each, Array) else None) for each in results)
    reaches, found.reaches = found.reaches, {}
    enter(body, function.backward, (CONTEXT, *gradients), {})
    body.notes.add(*kernels.extents(found.reaches))
    found.saved, found.reaches = outer, reaches
    return result


def _call(body: FunctionWalk, callee: Symbol, values: Values, keywords: Keywords) -> Symbol:
    if isinstance(callee, LocalFunction):
        variables = callee.variables | _bound(callee.node.args, values, keywords)
        return _walk(body, callee.node, body.scope, variables, body.grid)
    if not isinstance(callee, Live):
        body.usage.note(callee, OPAQUE)
        return None
    function = callee.value
    if owner := parameters.applied_by(function):
        return apply(body, owner, values, keywords)
    name = str(getattr(function, "__name__", "") or getattr(jitted(function), "__name__", ""))
    package = str(getattr(jitted(function) or function, "__module__", "")).partition(".")[0]
    if package == "triton" or name in ("cdiv", "next_power_of_2"):
        return _triton(body, name, values, keywords)
    if isinstance(function, ModuleType):
        return None
    if package in ("builtins", "math"):
        return _builtin(body, name, values)
    if stated := parameters.stated_types(function):
        for value, type_ in zip(values, stated.values(), strict=False):
            _note_stated(body, value, type_)
        for keyword in keywords.keys() & stated.keys():
            _note_stated(body, keywords[keyword], stated[keyword])
    elif package == "torch" or isinstance(function, BuiltinFunctionType):
        return tensors.function(body, name, values, keywords)
    return enter(body, jitted(function) or function, values, keywords, body.grid)


def _note_stated(body: FunctionWalk, value: Symbol, type_: str | None) -> None:
    if type_ and type_.startswith("Tensor"):
        body.usage.note(value, type_.replace("?", ""), Certainty.TENSOR)
    elif type_ and type_ != OPAQUE:
        body.usage.note(value, type_.removesuffix("?"))


def _triton(body: FunctionWalk, name: str, values: Values, keywords: Keywords) -> Symbol:
    terms = list(map(as_term, values))
    if name in ("cdiv", "next_power_of_2"):
        body.usage.note_all(values, "int")
        if not terms or None in terms:
            return None
        if name == "cdiv":
            return operation("/", operation("+", terms[0], operation("-", terms[-1], 1)), terms[-1])
        return operation("ceil2", terms[0])
    return kernels.language(body, name, values, keywords) if body.grid is not None else None


def _builtin(body: FunctionWalk, name: str, values: Values) -> Symbol:
    first = values[0] if values else None
    match name, *values:
        case "len", _:
            return operators.length(body, first)
        case "int" | "float" | "bool" | "str", _:
            body.usage.note(first, name)
            return as_term(first)
        case "tuple" | "list", _:
            return first
        case "min" | "max", _, _ if None not in map(as_term, values):
            return operation(name, *map(as_term, values))
        case "all" | "any", tuple(items):
            return (all_of if name == "all" else any_of)(list(map(as_term, items)))
        case "prod", _:
            return as_term(first) and operation("prod", as_term(first))
        case "sqrt" | "log" | "exp" | "log2", _:
            body.usage.note_all(first, "float", Certainty.NUMBER)
        case "range", *_:
            counter = kernels.counter(body, values)
            return None if body.grid is None else counter
        case "isinstance", _, classes:
            return _is_instance(body, first, classes if isinstance(classes, tuple) else (classes,))
    return None


def _is_instance(body: FunctionWalk, value: Symbol, classes: Values) -> Term:
    if not all(isinstance(each, Live) for each in classes):
        return None
    types = [each.value for each in classes if isinstance(each, Live)]
    if isinstance(value, Array):
        is_given = Quantity(value.argument, Aspect.PRESENT) if value.argument else True
        return is_given if torch.Tensor in types else False
    for type_ in (torch.Tensor, float, int, bool, str):
        if type_ in types:
            body.usage.note(value, type_.__name__, Certainty.FAINT)
    return None if any(each in types for each in parameters.PLAIN_CLASSES) else False


def _launch(
    body: FunctionWalk, kernel: Symbol, grid: Symbol, values: Values, keywords: Keywords
) -> None:
    if not isinstance(kernel, Live) or not (function := jitted(kernel.value)):
        return
    given = LaunchArguments(dict(zip(function.__code__.co_varnames, values, strict=False)))
    given.values.update(keywords)
    for name, heuristic in heuristics_of(kernel.value):
        given.values[name] = enter(body, heuristic, (given,), {})
    if isinstance(grid, LocalFunction):
        grid = _call(body, grid, (given,), {})
    body.usage.note_all(grid, "int")
    counts = (*grid, 1, 1)[:3] if isinstance(grid, tuple) else ()
    # The tuner gives arguments too, which are not known.
    enter(body, function, (), given.values | {"": None}, counts)


def enter(
    body: FunctionWalk, callee: Any, values: Values, keywords: Keywords, grid: Values | None = None
) -> Symbol:
    """Walk through a live function, if it is the user's and has source."""
    function = parameters.unwrapped(callee)
    if not isinstance(function, FunctionType) or not (found := definition_of(function)):
        return None
    if str(function.__module__).partition(".")[0] in _FOREIGN and body.found.entered:
        return None
    variables = _bound(found.node.args, values, keywords)
    for name, default in found.defaults.items():
        # With `**` or `*` in the call, any parameter may have been given.
        is_given = name in keywords or "" in keywords or name in found.positional[: len(values)]
        if not is_given:
            variables[name] = symbol_of(default)
    for name, annotation in function.__annotations__.items():
        _note_stated(body, variables.get(name), parameters.annotated_type(annotation))
    if grid is None:
        _note_documented(body, found.remarks, function.__doc__ or "", variables)
    return _walk(body, found.node, found.scope, variables, grid)


def _note_documented(
    body: FunctionWalk, remarks: Mapping[str, str], docstring: str, variables: Keywords
) -> None:
    arrays = {n: v for n, v in variables.items() if isinstance(v, Array) and v.has_own_shape}
    texts = {**entries(inspect.cleandoc(docstring), list(arrays)), **remarks}
    about = {array.argument: texts[name] for name, array in arrays.items() if name in texts}
    numbers = {name: as_term(value) for name, value in variables.items() if parameter_of(value)}
    body.notes.add(*documented_shapes(about, numbers, all_of(body.found.path)))


def _bound(spec: ast.arguments, values: Values, keywords: Keywords) -> dict[str, Symbol]:
    positional = [each.arg for each in (*spec.posonlyargs, *spec.args)]
    others = [each.arg for each in (*spec.kwonlyargs, spec.vararg, spec.kwarg) if each]
    variables: dict[str, Symbol] = dict.fromkeys((*positional, *others))
    variables |= zip(positional, values, strict=False)
    if spec.vararg and "" not in keywords:
        variables[spec.vararg.arg] = values[len(positional) :]
    return variables | {name: keywords[name] for name in keywords.keys() & variables.keys()}


def _walk(
    body: FunctionWalk,
    node: ast.FunctionDef | ast.Lambda,
    scope: Mapping[str, Any],
    variables: dict[str, Symbol],
    grid: Values | None,
) -> Symbol:
    entered = body.found.entered
    is_telling = any(not isinstance(v, Live | int | float | str | None) for v in variables.values())
    if node in entered or len(entered) > _DEEPEST_CALL or not is_telling:
        return None
    entered.append(node)
    statements = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    result = type(body)(body.found, scope, variables, grid).run(statements)
    entered.pop()
    return result

"""The schema that torch infers from a function's type hints."""

import ast
from collections.abc import Collection
from contextlib import suppress

from opgen.schema.vocabulary import DTYPE_SYMBOLS
from opgen.sources.python.modules import Defined, LexicalScope
from opgen.sources.python.syntax import Function, last_name, parameters, placed
from opgen.sources.text import Literal, joined

_SIMPLE = {
    **{name: name for name in ("Tensor", "float", "bool", "str")},
    "int": "SymInt",
    "Number": "Scalar",
    "dtype": "ScalarType",
    "device": "Device",
}
_LISTS = ("List", "list", "Sequence")
_MAX_DEPTH = 8


class UnknownHintError(Exception):
    """A hint means something only once the module has been imported."""


def inferred_schema(
    name: Literal,
    function: Function,
    scope: LexicalScope,
    written: Collection[str] | None,
    tags: Collection[str],
) -> Literal:
    """Infer the schema, with each argument placed on its parameter if that is in `name`'s file.

    With `written` None, every tensor is written. An op tagged in-place or out returns what it
    writes.
    """
    spec = function.args
    if spec.vararg or spec.kwarg or spec.posonlyargs:
        raise UnknownHintError
    # The whole schema ends where it began, so that a finding about it marks the name alone.
    end = name.span(len(name.value) - 1)
    parts, written_types = [name, placed("(", end)], []
    unstated = unstated_defaults(function, scope)
    for index, (parameter, default) in enumerate(parameters(function)):
        text = "" if not default or parameter.arg in unstated else _default(default, scope)
        type_ = _type(parameter.annotation, scope)
        if written is None or parameter.arg in written:
            type_ = type_.replace("Tensor", f"Tensor(a{index}!)")
            written_types.append(type_)
        lead = (", " if index else "") + ("*, " if index == len(spec.args) else "")
        span = scope.span(parameter) if scope.module.file is name.file else name.span()
        parts += (
            placed(lead, end),
            placed(f"{type_} {parameter.arg}{text}", span),
        )
    if "inplace" in tags or "out" in tags:
        return joined([*parts, placed(f") -> ({', '.join(written_types)})", end)])
    return joined([*parts, placed(f") -> {_results(function.returns, scope)}", end)])


def unstated_defaults(function: Function, scope: LexicalScope) -> frozenset[str]:
    """The parameters whose defaults the schema leaves out: those that are computed.

    No default may stand before a positional argument that has none, so the earlier ones go too.
    """
    defaults = [(each.arg, default) for each, default in parameters(function) if default]
    computed = {name for name, default in defaults if _default(default, scope) is None}
    positional = [each.arg for each in function.args.args]
    last = max((at for at, name in enumerate(positional) if name in computed), default=0)
    return frozenset(computed | dict(defaults).keys() & positional[:last])


def why_not_written(name: str, function: Function, scope: LexicalScope) -> str | None:
    """Why torch would refuse `name` in `mutates_args`."""
    for parameter, _ in parameters(function):
        if parameter.arg == name:
            return None if "Tensor" in _type(parameter.annotation, scope) else "is not a tensor"
    return "is not a parameter"


def _results(hint: ast.expr | None, scope: LexicalScope) -> str:
    meaning = scope.resolve(_unquoted(hint))
    if isinstance(meaning, Defined):
        match meaning.node:
            case ast.Constant(None):
                return "()"
            case ast.Subscript(base, inner) if last_name(base) in ("Tuple", "tuple"):
                return f"({', '.join(_type(item, meaning.scope) for item in _members(inner))})"
    return _type(hint, scope)


def _type(hint: ast.AST | None, scope: LexicalScope, depth: int = 0) -> str:
    if depth > _MAX_DEPTH:
        raise UnknownHintError
    match hint := _unquoted(hint):
        case ast.Subscript(base, inner) if last_name(base) in _LISTS:
            return f"{_type(inner, scope, depth + 1)}[]"
        case ast.Subscript(base, inner) if last_name(base) == "Optional":
            return _type(inner, scope, depth + 1).removesuffix("?") + "?"
        case ast.Subscript(base, inner) if last_name(base) == "Union":
            return _union(_members(inner), scope, depth + 1)
        case ast.BinOp(_, ast.BitOr()):
            return _union(_members(hint), scope, depth + 1)
        case ast.IfExp(_, body, orelse):
            return _first_known([Defined(scope, body), Defined(scope, orelse)], depth + 1)
        case ast.Name() | ast.Attribute() if last_name(hint) in _SIMPLE:
            return _SIMPLE[last_name(hint)]
        case ast.Name() | ast.Attribute():
            return _first_known(scope.meanings(hint), depth + 1)
    raise UnknownHintError


def _first_known(meanings: list[Defined | str], depth: int) -> str:
    """The type of the first meaning that is known, since an alias may differ by configuration."""
    for meaning in meanings:
        if isinstance(meaning, Defined):
            with suppress(UnknownHintError):
                return _type(meaning.node, meaning.scope, depth)
        elif simple := _SIMPLE.get(meaning.rpartition(".")[2]):
            return simple
    raise UnknownHintError


def _union(members: list[ast.expr], scope: LexicalScope, depth: int) -> str:
    given = [m for m in members if not (isinstance(m, ast.Constant) and m.value is None)]
    types = {_type(member, scope, depth) for member in given}
    if types == {"SymInt", "float", "bool"}:
        types = {"Scalar"}
    if len(types) != 1:
        raise UnknownHintError
    return types.pop() if len(given) == len(members) else types.pop().removesuffix("?") + "?"


def _members(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return [*_members(node.left), *_members(node.right)]
    return node.elts if isinstance(node, ast.Tuple) else [node]


def _unquoted(hint: ast.AST | None) -> ast.AST | None:
    if not (isinstance(hint, ast.Constant) and isinstance(hint.value, str)):
        return hint
    try:
        return ast.parse(hint.value.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError) as error:
        raise UnknownHintError from error


def _default(node: ast.expr, scope: LexicalScope) -> str | None:
    """The default as a schema spells it, or None if it is computed."""
    meaning = scope.resolve(node)
    if isinstance(meaning, str) and meaning.removeprefix("torch.") in DTYPE_SYMBOLS:
        return f"={meaning.removeprefix('torch.')}"
    if not (isinstance(meaning, Defined) and isinstance(meaning.node, ast.expr)):
        return None
    try:
        value = ast.literal_eval(meaning.node)
    except (ValueError, TypeError):
        return None
    if not isinstance(value, bool | int | float | str | None):
        return None
    if isinstance(value, str):
        import json

        return f"={json.dumps(value, ensure_ascii=False)}"
    return f"={value}"

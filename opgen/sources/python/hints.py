"""The schema that `custom_op` infers from a function's type hints."""

import ast
import json
from collections.abc import Collection

from opgen.schema.vocabulary import DTYPE_SYMBOLS
from opgen.sources.python.strings import Strings
from opgen.sources.text import Literal, joined

Function = ast.FunctionDef | ast.AsyncFunctionDef

_SIMPLE = {
    **{name: name for name in ("Tensor", "float", "bool", "str")},
    "int": "SymInt",
    "Number": "Scalar",
    "dtype": "ScalarType",
    "device": "Device",
}
_LISTS = ("List", "list", "Sequence")


class UnknownHintError(Exception):
    """A hint or a default means something only once the module has been imported."""


def inferred_schema(
    name: Literal,
    function: Function,
    written: Collection[str] | None,
    tags: Collection[str],
    strings: Strings,
) -> Literal:
    """Infer the schema, with each part placed on the source that it comes from.

    With `written` None, every tensor is written. An op tagged in-place or out returns what it
    writes.
    """

    def placed(text: str, node: ast.expr | ast.arg | None = None) -> Literal:
        span = strings.span(node) if node else name.span(len(name.value) - 1)
        return Literal(span.file, text, [*[span.start] * (len(text) - 1), span.end - 1, span.end])

    spec = function.args
    if spec.vararg or spec.kwarg or spec.posonlyargs:
        raise UnknownHintError
    defaults = [*[None] * (len(spec.args) - len(spec.defaults)), *spec.defaults, *spec.kw_defaults]
    parts, written_types = [name, placed("(")], []
    for index, (parameter, default) in enumerate(
        zip(spec.args + spec.kwonlyargs, defaults, strict=True)
    ):
        type_ = _type(parameter.annotation)
        if written is None or parameter.arg in written:
            type_ = type_.replace("Tensor", f"Tensor(a{index}!)")
            written_types.append(type_)
        lead = (", " if index else "") + ("*, " if index == len(spec.args) else "")
        parts += [placed(lead)] if lead else []
        parts.append(placed(f"{type_} {parameter.arg}{_default(default, strings)}", parameter))
    returns_written = "inplace" in tags or "out" in tags
    results = f"({', '.join(written_types)})" if returns_written else _results(function.returns)
    # The whole schema ends where it began, so that a finding about it marks the name alone.
    return joined([*parts, placed(f") -> {results}")])


def why_not_written(name: str, function: Function) -> str | None:
    """Why torch would refuse `name` in `mutates_args`."""
    for parameter in function.args.args + function.args.kwonlyargs:
        if parameter.arg == name:
            return None if "Tensor" in _type(parameter.annotation) else "is not a tensor"
    return "is not a parameter"


def last_name(node: ast.expr | None) -> str:
    """`Tensor` for both `Tensor` and `torch.Tensor`."""
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def _results(hint: ast.expr | None) -> str:
    match hint := _unquoted(hint):
        case ast.Constant(None):
            return "()"
        case ast.Subscript(base) if last_name(base) in ("Tuple", "tuple"):
            return f"({', '.join(map(_type, _members(hint.slice)))})"
    return _type(hint)


def _type(hint: ast.expr | None) -> str:
    match hint := _unquoted(hint):
        case ast.Subscript(base, inner) if last_name(base) in _LISTS:
            return f"{_type(inner)}[]"
        case ast.Subscript(base, inner) if last_name(base) == "Optional":
            return f"{_type(inner)}?"
        case ast.Subscript(base, inner) if last_name(base) == "Union":
            return _union(_members(inner))
        case ast.BinOp(_, ast.BitOr()):
            return _union(_members(hint))
    if last_name(hint) not in _SIMPLE:
        raise UnknownHintError
    return _SIMPLE[last_name(hint)]


def _union(members: list[ast.expr]) -> str:
    given = [m for m in members if not (isinstance(m, ast.Constant) and m.value is None)]
    types = set(map(_type, given))
    if types == {"SymInt", "float", "bool"}:
        types = {"Scalar"}
    if len(types) != 1:
        raise UnknownHintError
    return types.pop() + ("?" if len(given) < len(members) else "")


def _members(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return [*_members(node.left), *_members(node.right)]
    return node.elts if isinstance(node, ast.Tuple) else [node]


def _unquoted(hint: ast.expr | None) -> ast.expr | None:
    if not (isinstance(hint, ast.Constant) and isinstance(hint.value, str)):
        return hint
    try:
        return ast.parse(hint.value.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError) as error:
        raise UnknownHintError from error


def _default(node: ast.expr | None, strings: Strings) -> str:
    if node is None:
        return ""
    node = strings.constants.get(node.id, node) if isinstance(node, ast.Name) else node
    if (
        isinstance(node, ast.Attribute)
        and last_name(node.value) == "torch"
        and node.attr in DTYPE_SYMBOLS
    ):
        return f"={node.attr}"
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError) as error:
        raise UnknownHintError from error
    if not isinstance(value, bool | int | float | str | None):
        raise UnknownHintError
    return f"={json.dumps(value, ensure_ascii=False) if isinstance(value, str) else value}"

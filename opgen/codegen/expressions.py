"""Reads one formula. It is parsed, typed and matched to the registry's ops, never evaluated."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opgen.codegen import declaration
from opgen.runtime.arrays import leaves, map_leaves
from opgen.runtime.derivatives import DETACH, Call
from opgen.runtime.operator import is_selectable
from opgen.runtime.parameters import MISMATCH, Parameter
from opgen.runtime.signature import Misfit, Signature
from opgen.sources.op import Op
from opgen.sources.spelling import did_you_mean

MAX_LENGTH = 4096
MAX_DEPTH = 32
_MAX_QUOTED_LENGTH = 80

# The types, other than its own, that a number may be passed as.
_WIDENINGS = {
    "int": {"SymInt", "float", "Scalar"},
    "SymInt": {"int", "float", "Scalar"},
    "bool": {"SymBool", "Scalar"},
    "SymBool": {"bool", "Scalar"},
    "float": {"Scalar"},
    "complex": {"Scalar"},
    "Scalar": {"float"},
}
# Arithmetic has the type of the operand that comes first here.
_PROMOTION = ("Tensor", "Scalar", "complex", "float", "SymInt", "int", "SymBool", "bool")
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//"}
_ARITHMETIC |= {ast.Pow: "**", ast.BitAnd: "&", ast.BitOr: "|"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_COMPARISONS |= {ast.Eq: "==", ast.NotEq: "!="}
# What may follow a tensor and a dot: its operation, and its type.
_MEMBERS = {
    "shape": ("list({}.shape)", "SymInt[]"),
    "size()": ("list({}.shape)", "SymInt[]"),
    "sizes()": ("list({}.shape)", "SymInt[]"),
    "ndim": ("len({}.shape)", "int"),
    "dim()": ("len({}.shape)", "int"),
    "numel()": ("math.prod({}.shape)", "SymInt"),
    "dtype": ("{}.dtype", "ScalarType"),
    "detach()": (DETACH, "Tensor"),
}


class ExpressionError(Exception):
    """What is wrong with a formula."""


@dataclass(frozen=True)
class Typed:
    """A term or a call, and the schema's type of each of its values. Only a call has several."""

    value: Any
    types: tuple[str, ...]

    def fits(self, parameter: Parameter) -> bool:
        """Whether it may be passed for the parameter.

        An optional fits where none is allowed, since a formula may be for that optional alone.
        """
        if len(self.types) != 1:
            return False
        given = Parameter("", self.types[0])
        elements = {given.element, *_WIDENINGS.get(given.element, ())}
        return given.is_list == parameter.is_list and parameter.element in elements


def parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"a formula is limited to {MAX_LENGTH} characters")
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ExpressionError("a formula must be one expression, such as `2 * f(grad)`") from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise ExpressionError(f"a formula is limited to {MAX_DEPTH} levels of nesting")
    return tree


@dataclass(frozen=True)
class FormulaScope:
    """What a formula can name. `grads` has the gradient of each differentiable output."""

    names: Mapping[str, Typed]
    grads: Sequence[Typed]
    ops: Mapping[str, Sequence[Op]]

    def read(self, node: ast.expr) -> Any:
        """A `Typed`, a literal, or a list of those."""
        match node:
            case ast.Name(id=name) if name in self.names:
                return self.names[name]
            case ast.Name(id="grads"):
                return list(self.grads)
            case ast.Name(id=name):
                hint = did_you_mean(name, self.names) or f"; it has {', '.join(self.names)}"
                raise ExpressionError(f"the op has no `{name}`{hint}")
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.read(item) for item in items]
            case ast.Constant(value=None | int() | float() | complex() | str() as value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() | complex() as number)):
                return -number
            case ast.UnaryOp(ast.USub() | ast.Invert() as sign, operand):
                source = "-{}" if isinstance(sign, ast.USub) else "~{}"
                return self._operation(node, source, [self.read(operand)])
            case ast.BinOp(left, symbol, right) if type(symbol) in _ARITHMETIC:
                return self._arithmetic(node, _ARITHMETIC[type(symbol)], left, right)
            case ast.Compare(left, [symbol], [right]) if type(symbol) in _COMPARISONS:
                return self._arithmetic(node, _COMPARISONS[type(symbol)], left, right)
            case ast.Subscript(whole, index):
                return self._item(node, self.read(whole), self.read(index))
            case ast.Attribute(tensor, member):
                return self._member(tensor, member)
            case ast.Call(ast.Attribute(tensor, "size"), [dim], []) if self._is_value(tensor):
                return self._item(node, self._member(tensor, "shape"), self.read(dim))
            case ast.Call(ast.Attribute(tensor, member), [], []) if self._is_value(tensor):
                return self._member(tensor, f"{member}()")
            case ast.Call(ast.Name() | ast.Attribute(ast.Name())):
                return self._call(node)
        raise ExpressionError(f"{_quoted(node)} is neither arithmetic nor a call of an op")

    def _is_value(self, node: ast.expr) -> bool:
        """Whether `node.NAME(...)` is a method, and not an overload."""
        return not isinstance(node, ast.Name) or node.id in self.names

    def _arithmetic(self, node: ast.expr, symbol: str, left: ast.expr, right: ast.expr) -> Typed:
        operands = [self.read(left), self.read(right)]
        typed = self._operation(node, f"{{}} {symbol} {{}}", operands)
        if typed.types == ("Tensor",):
            return typed
        if symbol in _COMPARISONS.values():
            return Typed(typed.value, ("bool",))
        if symbol == "**":  # A power of integers has no bound on its digits.
            base, exponent = typed.value.arguments
            typed = Typed(Call("{} ** {}", [Call("{} * {}", [1.0, base]), exponent]), typed.types)
        is_whole = _PROMOTION.index(typed.types[0]) > _PROMOTION.index("float")
        return Typed(typed.value, ("float",)) if symbol in ("/", "**") and is_whole else typed

    def _operation(self, node: ast.expr, source: str, operands: list[Any]) -> Typed:
        types = [_type_of(operand) for operand in operands]
        if not all(type_ in _PROMOTION for type_ in types):
            raise ExpressionError(f"{_quoted(node)} needs single tensors or numbers")
        if source == "~{}" and types != ["Tensor"]:
            raise ExpressionError(f"{_quoted(node)} needs a tensor")
        return Typed(Call(source, _values(operands)), (min(types, key=_PROMOTION.index),))

    def _item(self, node: ast.expr, whole: Any, index: Any) -> Any:
        type_ = _type_of(whole)
        if type_.endswith("]") and _type_of(index) in ("int", "SymInt"):
            return Typed(Call("{}[{}]", _values([whole, index])), (type_.rpartition("[")[0],))
        if isinstance(whole, list) and type(index) is int and -len(whole) <= index < len(whole):
            return whole[index]
        count = len(whole.types) if isinstance(whole, Typed) else 0
        if count > 1 and type(index) is int and -count <= index < count:
            return Typed(Call("{}[{}]", [whole.value, index]), (whole.types[index],))
        raise ExpressionError(f"{_quoted(node)} is no item of a list, or result of a call")

    def _member(self, node: ast.expr, member: str) -> Typed:
        tensor = self.read(node)
        if _type_of(tensor) != "Tensor":
            raise ExpressionError(f"{_quoted(node)} is not a tensor, so it has no `{member}`")
        if member not in _MEMBERS:
            known = ", ".join(_MEMBERS)
            raise ExpressionError(f"in a formula a tensor has no `{member}`, but only {known}")
        source, type_ = _MEMBERS[member]
        return Typed(Call(source, [tensor.value]), (type_,))

    def _call(self, node: ast.Call) -> Typed:
        candidates = self._candidates(ast.unparse(node.func))
        args = [self.read(item) for item in node.args]
        kwargs = {item.arg: self.read(item.value) for item in node.keywords if item.arg}
        if len(kwargs) < len(node.keywords):
            raise ExpressionError(f"{_quoted(node)} must name each keyword, and only once")
        misfits = []
        for callee in candidates:
            arguments = _match(callee, args, kwargs)
            if not isinstance(arguments, Misfit):
                types = tuple(result.type for result in declaration.results(callee.schema))
                return Typed(Call(callee, arguments), types)
            misfits.append((arguments.progress, f"`{callee.schema.full_name}` {arguments.reason}"))
        raise ExpressionError(max(misfits, key=lambda misfit: misfit[0])[1])

    def _candidates(self, called: str) -> list[Op]:
        name, _, overload = called.partition(".")
        family = self.ops.get(name, [])
        if not family and overload and name in self.names:
            raise ExpressionError(f"`{called}` is no op: a formula calls only the registry's ops")
        if not family:
            raise ExpressionError(f"the registry has no op `{name}`{did_you_mean(name, self.ops)}")
        if overload:
            found = [op for op in family if (op.schema.overload or "default") == overload]
        else:
            found = [op for op in family if is_selectable(op.schema.overload)]
        if not found:
            known = ", ".join(op.schema.overload or "default" for op in family)
            raise ExpressionError(f"`{called}` names no overload; `{name}` has {known}")
        return found


def _match(callee: Op, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any] | Misfit:
    """The arguments by name, if the call fits this overload."""
    parameters = declaration.parameters(callee.schema)
    given = Signature(parameters).assign(args, kwargs)
    if isinstance(given, Misfit):
        return given
    arguments = {}
    for position, p in enumerate(parameters):
        if p.name in given:
            arguments[p.name] = _as_argument(given[p.name], p)
            if arguments[p.name] is MISMATCH:
                return Misfit(f"takes `{p.type} {p.name}`, and is given another type", position)
    if callee.schema.written:
        reason = f"writes `{callee.schema.written[0].name}`, which a formula may not"
        return Misfit(reason, len(parameters))
    return arguments


def _as_argument(given: Any, parameter: Parameter) -> Any:
    """What to pass for a parameter, or MISMATCH."""
    if isinstance(given, Typed):
        return given.value if given.fits(parameter) else MISMATCH
    if not any(isinstance(leaf, Typed) for leaf in leaves(given)):
        return parameter.convert(given, True)
    item = Parameter(parameter.name, parameter.type.partition("[")[0])
    items = [MISMATCH if isinstance(each, list) else _as_argument(each, item) for each in given]
    return items if parameter.is_list and all(i is not MISMATCH for i in items) else MISMATCH


def _type_of(operand: Any) -> str:
    if isinstance(operand, Typed):
        return operand.types[0].rstrip("?") if len(operand.types) == 1 else "tuple"
    return type(operand).__name__


def _values(operands: list[Any]) -> list[Any]:
    return list(map_leaves(lambda each: each.value if isinstance(each, Typed) else each, operands))


def _quoted(node: ast.expr) -> str:
    text = ast.unparse(node)
    return f"`{text}`" if len(text) <= _MAX_QUOTED_LENGTH else "an expression"

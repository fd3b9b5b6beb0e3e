"""Work out the value of a Python expression from the source alone."""

import ast
from collections.abc import Mapping
from functools import reduce

from opgen.sources.python.modules import Defined, LexicalScope, Meaning
from opgen.sources.python.syntax import Function, dotted, name_of, placed, string_pieces
from opgen.sources.python.values import (
    UNKNOWN,
    Arguments,
    CallFrame,
    Closure,
    Display,
    External,
    Instance,
    LibraryValue,
    Method,
    Partial,
    Unknown,
    Value,
    added,
    either,
    formatted,
    sliced,
    truth,
)
from opgen.sources.text import Literal, Span

_MAX_STEPS = 20_000
_LIBRARY_METHODS = ("define", "impl")


class Evaluator:
    """Evaluates the expressions that one statement leads to. A subclass says what a call does.

    Every string that it gives lies in the file of `anchor`: one from a wrapper's body, or from
    another file, stands on the anchor itself. `libraries` are the file's own, by their variables.
    `needs_caller` is set once a value has depended on a parameter of the function round the anchor.
    """

    def __init__(self, anchor: Span, libraries: Mapping[str, LibraryValue]) -> None:
        self.anchor, self.libraries = anchor, libraries
        self.needs_caller = False
        self.steps = 0
        self.pending: set[ast.AST] = set()

    def call(self, node: ast.Call, frame: CallFrame) -> Value:
        raise NotImplementedError

    def assigned(self, node: ast.expr, frame: CallFrame) -> Value:
        """The value of an expression that was assigned to a name elsewhere."""
        return self.evaluate(node, frame)

    def evaluate(self, node: ast.expr | None, frame: CallFrame) -> Value:
        self.steps += 1
        if self.steps > _MAX_STEPS:
            return UNKNOWN
        match node:
            case ast.Constant(str()) | ast.JoinedStr():
                return self._string(node, frame)
            case ast.Constant(bool() | int() | None as constant):
                return constant
            case ast.Name() | ast.Attribute():
                return self._named(node, frame)
            case ast.Call():
                return self.call(node, frame)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                values = tuple(self.evaluate(item, frame) for item in items)
                return Display(values, frame.scope.span(node))
            case ast.Subscript(owner, index):
                return self._subscript(self.evaluate(owner, frame), index)
            case ast.Dict([]):
                return Display((), frame.scope.span(node))
            case ast.BinOp(left, ast.Add(), right):
                return added(self.evaluate(left, frame), self.evaluate(right, frame))
            case ast.IfExp(test, body, orelse):
                holds = truth(self.evaluate(test, frame))
                if holds is None:
                    return either(self.evaluate(body, frame), self.evaluate(orelse, frame))
                return self.evaluate(body if holds else orelse, frame)
            case ast.BoolOp():
                return self._boolean(node, frame)
            case ast.UnaryOp(ast.Not(), operand):
                holds = truth(self.evaluate(operand, frame))
                return UNKNOWN if holds is None else not holds
            case ast.Compare(left, [ast.Is() | ast.IsNot() as operator], [ast.Constant(None)]):
                value = self.evaluate(left, frame)
                if not isinstance(value, Unknown | External):
                    return (value is None) == isinstance(operator, ast.Is)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as comparison], [right]):
                one, other = self.evaluate(left, frame), self.evaluate(right, frame)
                if isinstance(one, Literal) and isinstance(other, Literal):
                    return (one.value == other.value) == isinstance(comparison, ast.Eq)
        return UNKNOWN

    def arguments(self, call: ast.Call, frame: CallFrame) -> Arguments:
        positional: list[Value] = []
        keywords: dict[str, Value] = {}
        is_complete = True
        for node in call.args:
            if not isinstance(node, ast.Starred):
                positional.append(self.evaluate(node, frame))
            elif isinstance(items := self.evaluate(node.value, frame), Display):
                positional += items.values
            else:
                is_complete = False
                break
        for keyword in call.keywords:
            value = self.evaluate(keyword.value, frame)
            if keyword.arg:
                keywords[keyword.arg] = value
            elif isinstance(value, Arguments):
                keywords |= value.keywords
                is_complete &= value.is_complete
            else:
                is_complete = False
        return Arguments(positional, keywords, is_complete)

    def attribute(self, owner: Value, node: ast.Attribute) -> Value:
        match owner:
            case Closure(scope, ast.FunctionDef() as function) if node.attr == "__name__":
                return self._local(name_of(scope.module.file, function))
            case Closure() if node.attr == "register_kernel":  # It is a `custom_op`.
                return Partial(External("torch.library.register_kernel"), Arguments([owner]))
            case Instance() if node.attr in owner.attributes:
                return owner.attributes[node.attr]
            case Instance(Closure(scope, ast.ClassDef() as class_)):
                method = scope.inner(class_).bindings.get(node.attr, [None])[-1]
                if isinstance(method, ast.FunctionDef) and not method.decorator_list:
                    return Partial(Closure(scope.inner(class_), method), Arguments([owner]))
            case LibraryValue() if node.attr in ("ns", "name") and owner.namespace:
                return placed(owner.namespace, self.anchor)
        if node.attr in _LIBRARY_METHODS:
            return Method(owner, node.attr, dotted(node.value))
        return UNKNOWN

    def _subscript(self, owner: Value, index: ast.expr) -> Value:
        match owner, index:
            case Literal(), ast.Slice(ast.Constant(int() as start), None, None):
                return sliced(owner, min(start, len(owner.value)))
            case Literal(), ast.Constant(int() as at) if at < len(owner.value):
                return sliced(owner, at, at + 1)
            case Display(values), ast.Constant(int() as at) if at < len(values):
                return values[at]
            case Display(values), ast.UnaryOp(ast.USub(), ast.Constant(1)) if values:
                return values[-1]
        return UNKNOWN

    def _boolean(self, node: ast.BoolOp, frame: CallFrame) -> Value:
        for operand in node.values[:-1]:
            value = self.evaluate(operand, frame)
            if truth(value) is None:
                return UNKNOWN
            if truth(value) == isinstance(node.op, ast.Or):
                return value
        return self.evaluate(node.values[-1], frame)

    def _string(self, node: ast.Constant | ast.JoinedStr, frame: CallFrame) -> Value:
        file, is_here = frame.scope.module.file, self._is_here(frame)
        if isinstance(node, ast.Constant) and not is_here:
            return placed(str(node.value), self.anchor)
        fields = [
            self.evaluate(part.value, frame)
            if part.conversion < 0 and not part.format_spec
            else UNKNOWN
            for part in getattr(node, "values", ())
            if isinstance(part, ast.FormattedValue)
        ]
        pieces = [
            (piece if is_here else placed(piece.value, self.anchor), has_fields)
            for piece, has_fields in string_pieces(file, node)
        ]
        return formatted(pieces, fields)

    def _is_here(self, frame: CallFrame) -> bool:
        return frame.scope.module.file is self.anchor.file and not frame.is_wrapper

    def _local(self, literal: Literal) -> Literal:
        return literal if literal.file is self.anchor.file else placed(literal.value, self.anchor)

    def _named(self, node: ast.Name | ast.Attribute, frame: CallFrame) -> Value:
        name = dotted(node)
        if name in self.libraries and self._is_here(frame):
            return self.libraries[name]
        owner = frame.owner_of(name.partition(".")[0])
        if owner and isinstance(node, ast.Name):
            return owner.variables[name]
        value = UNKNOWN if owner or not name else self._meant(frame.scope.meanings(node), frame)
        if isinstance(node, ast.Attribute) and isinstance(value, Unknown | External):
            member = self.attribute(self.evaluate(node.value, frame), node)
            if not (member is UNKNOWN or is_torch_function(value)):
                return member
        return value

    def _meant(self, meanings: list[Meaning], frame: CallFrame) -> Value:
        """Choose among a name's bindings: torch's own over a stand-in, and the latest function."""
        # In `f = register(f)`, the argument is the earlier `f`.
        others = (m for m in meanings if isinstance(m, str) or m.node not in self.pending)
        values = [self._defined(meaning, frame) for meaning in others]
        if real := [v for v in values if is_torch_function(v) or isinstance(v, LibraryValue)]:
            values = real
        elif len(functions := [v for v in values if isinstance(v, Closure)]) > 1:
            above = [v for v in functions if v.scope.span(v.node).start < self.anchor.start]
            return (above or functions)[-1]
        return reduce(either, values) if values else UNKNOWN

    def _defined(self, meaning: Meaning, frame: CallFrame) -> Value:
        match meaning:
            case str():
                return External(meaning)
            case Defined(scope, ast.FunctionDef() | ast.ClassDef() as node):
                return Closure(scope, node)
            case Defined(scope, ast.arg()):
                self.needs_caller |= not frame.is_wrapper
            case Defined(scope, ast.expr() as node):
                self.pending.add(node)
                value = self.assigned(node, CallFrame(scope, is_wrapper=frame.is_wrapper))
                self.pending.remove(node)
                return value
        return UNKNOWN


def is_torch_function(value: Value) -> bool:
    """Whether this is in torch itself, as `torch.library.define` is and `lib.define` is not."""
    return isinstance(value, External) and value.name.startswith("torch.")


def function_of(value: Value) -> tuple[LexicalScope, Function] | None:
    """The definition of a function that the value stands for, with its scope."""
    if isinstance(value, Closure) and not isinstance(value.node, ast.ClassDef):
        return value.scope, value.node
    return None

"""Follow a call through a project's own wrappers, down to what it registers with torch."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from opgen.sources.python.evaluator import Evaluator
from opgen.sources.python.registrations import TORCH_FUNCTIONS, Registrations, is_by_parameters
from opgen.sources.python.syntax import (
    Function,
    callee_name,
    last_name,
    parameters,
    positional_count,
)
from opgen.sources.python.values import (
    STRING_METHODS,
    UNKNOWN,
    Arguments,
    CallFrame,
    Closure,
    Decorating,
    Display,
    External,
    Instance,
    LibraryValue,
    Method,
    Partial,
    Value,
    either,
    string_method,
    truth,
)
from opgen.sources.text import Span
from opgen.sources.wrappers import Wrapper

_MAX_DEPTH = 12
_COLLECTIONS = ("list", "tuple", "set", "frozenset", "sorted")
_FOLLOWED = frozenset({*TORCH_FUNCTIONS, *_COLLECTIONS, "partial", "wraps"})


@dataclass
class Wrappers:
    """What is known so far about the wrappers of a set of files.

    `names` are the functions and classes that hand their parameters on to a registration.
    `settled` are the calls that were read where they stand, and `reached` those that were
    followed from a caller.
    """

    configured: Mapping[str, Wrapper]
    names: set[str] = field(default_factory=set)
    settled: set[ast.AST] = field(default_factory=set)
    reached: set[ast.AST] = field(default_factory=set)


class ConstantInterpreter(Evaluator):
    """Runs one statement's call on known values. Both sides of an unknown condition are taken."""

    def __init__(
        self,
        anchor: Span,
        libraries: Mapping[str, LibraryValue],
        wrappers: Wrappers,
        names: set[str],
    ) -> None:
        super().__init__(anchor, libraries)
        self.wrappers, self.names = wrappers, names
        self.made = Registrations()
        self.depth = 0

    def assigned(self, node: ast.expr, frame: CallFrame) -> Value:
        """Evaluate without registering, since the assignment is read where it stands."""
        made, self.made = self.made, Registrations()
        value = self.evaluate(node, frame)
        self.made = made
        return value

    def call(self, node: ast.Call, frame: CallFrame) -> Value:
        if isinstance(node.func, ast.Attribute) and node.func.attr in STRING_METHODS:
            text, given = self.evaluate(node.func.value, frame), self.arguments(node, frame)
            if node.keywords:
                return UNKNOWN
            return string_method(text, node.func.attr, given.positional)
        if not self._may_matter(node, frame):
            return UNKNOWN
        if frame.is_wrapper:
            if node in self.wrappers.settled:
                return UNKNOWN
            self.wrappers.reached.add(node)
        callee, arguments = self.evaluate(node.func, frame), self.arguments(node, frame)
        return self.apply_named(last_name(node.func), callee, arguments)

    def apply_named(self, name: str, callee: Value, arguments: Arguments) -> Value:
        """Apply a callee by the settings, or else by its body, or else by its parameters."""
        if wrapper := self.wrappers.configured.get(name):
            return self.made.call_wrapper(wrapper, arguments)
        before = len(self.made.ops)
        result = self.apply(callee, arguments)
        is_torchs = isinstance(callee, External) and name in TORCH_FUNCTIONS
        is_followed = is_torchs or len(self.made.ops) > before or is_callable(result)
        if not is_followed and is_by_parameters(name, arguments):
            return self.made.call_wrapper(Wrapper(name), arguments, isinstance(callee, Closure))
        return result

    def apply(self, callee: Value, arguments: Arguments) -> Value:
        match callee:
            case Partial():
                return self.apply(callee.callee, callee.arguments.followed_by(arguments))
            case Decorating():
                return callee.finish(self.made, arguments.get(0))
            case Closure(_, ast.ClassDef()):
                return self._instantiate(callee, arguments)
            case Closure(_, ast.FunctionDef() as function):
                return self._run(callee, function, arguments)
            case External(name) if name in _COLLECTIONS:
                return arguments.get(0) if arguments.positional else Display()
            case External("functools.partial" | "partial"):
                return Partial(
                    arguments.get(0), arguments._replace(positional=arguments.positional[1:])
                )
            case External("functools.wraps" | "wraps"):  # torch reads the wrapped one's hints.
                return Decorating(lambda made, function: arguments.get(0))
            case External() | Method():
                return self.made.call_torch(callee, arguments)
        return UNKNOWN

    def _may_matter(self, node: ast.Call, frame: CallFrame) -> bool:
        """Whether to follow the call. To follow every one would parse half of the project."""
        name = callee_name(node)
        if name in self.names or name in self.wrappers.names or name in _FOLLOWED:
            return True
        if isinstance(node.func, ast.Attribute) and isinstance(node.func.value, ast.Name):
            receiver = frame.variables.get(node.func.value.id)
            if isinstance(receiver, Display):  # The method may change it.
                frame.variables[node.func.value.id] = UNKNOWN
            if isinstance(receiver, Instance):
                return True
        return frame.owner_of(name) is not None or may_register(node)

    def _instantiate(self, class_: Closure, arguments: Arguments) -> Value:
        """Make an instance.

        A class may put the registration off until its first use, so its methods are run too.
        """
        assert isinstance(class_.node, ast.ClassDef)
        instance, scope = Instance(class_), class_.scope.inner(class_.node)
        methods = [node for node in class_.node.body if isinstance(node, ast.FunctionDef)]
        before = len(self.made.ops)
        for method in sorted(methods, key=lambda method: method.name != "__init__"):
            if method.name == "__init__":
                given = Arguments([instance]).followed_by(arguments)
                self._run(Closure(scope, method), method, given)
            elif len(parameters(method)) == 1 and len(self.made.ops) == before:
                self._run(Closure(scope, method), method, Arguments([instance]))
        return instance

    def _run(self, closure: Closure, function: Function, arguments: Arguments) -> Value:
        if self.depth >= _MAX_DEPTH:
            return UNKNOWN
        frame = CallFrame(closure.scope.inner(function), {}, closure.frame, is_wrapper=True)
        self._bind(function, arguments, frame, CallFrame(closure.scope, {}, closure.frame, True))
        self.depth += 1
        self._execute(function.body, frame)
        self.depth -= 1
        if len(frame.results) == 1:
            return frame.results[0]
        return next(filter(is_callable, frame.results), UNKNOWN)

    def _bind(
        self, function: Function, arguments: Arguments, frame: CallFrame, outer: CallFrame
    ) -> None:
        spec, keywords = function.args, dict(arguments.keywords)
        count = positional_count(function)
        for index, (parameter, default) in enumerate(parameters(function)):
            if index < min(count, len(arguments.positional)):
                value = arguments.positional[index]
            elif parameter.arg in keywords:
                value = keywords.pop(parameter.arg)
            else:
                value = self.evaluate(default, outer) if arguments.is_complete else UNKNOWN
            frame.variables[parameter.arg] = value
        if spec.vararg:
            rest = Display(tuple(arguments.positional[count:]))
            frame.variables[spec.vararg.arg] = rest if arguments.is_complete else UNKNOWN
        if spec.kwarg:
            frame.variables[spec.kwarg.arg] = Arguments((), keywords, arguments.is_complete)

    def _execute(self, block: Sequence[ast.stmt], frame: CallFrame) -> bool:
        """Run the statements, and say whether control comes out at their end."""
        for statement in block:
            match statement:
                case ast.Return(value):
                    frame.results.append(self.evaluate(value, frame) if value else None)
                    return False
                case ast.Raise():
                    return False
                case ast.If(test, body, orelse):
                    holds = truth(self.evaluate(test, frame))
                    branches = [body, orelse] if holds is None else [body if holds else orelse]
                    if not self._branch(branches, frame):
                        return False
                case ast.Try(body, _, orelse, finalbody):
                    self._branch([body + orelse], frame)
                    self._execute(finalbody, frame)
                case ast.With(_, body):
                    if not self._execute(body, frame):
                        return False
                case ast.For(target, _, body):
                    self._assign(target, UNKNOWN, frame)
                    self._branch([body, []], frame)
                case _:
                    self._simple(statement, frame)
        return True

    def _simple(self, statement: ast.stmt, frame: CallFrame) -> None:
        match statement:
            case ast.Expr(ast.Call() as call):
                self.evaluate(call, frame)
            case ast.Assign([*_, target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self.evaluate(value, frame), frame)
            case ast.AugAssign(target, operator, value):
                self._assign(
                    target, self.evaluate(ast.BinOp(target, operator, value), frame), frame
                )
            case ast.FunctionDef():
                function: Value = Closure(frame.scope, statement, frame)
                for decorator in reversed(statement.decorator_list):
                    result = self.apply(self.evaluate(decorator, frame), Arguments([function]))
                    function = result if isinstance(result, Closure) else function
                frame.variables[statement.name] = function

    def _branch(self, blocks: Sequence[Sequence[ast.stmt]], frame: CallFrame) -> bool:
        """Run each block on a copy of the variables, and say whether any reaches its end."""
        before, ends = frame.variables, []
        for block in blocks:
            frame.variables = dict(before)
            if self._execute(block, frame):
                ends.append(frame.variables)
        if ends:
            frame.variables = ends[-1]
            for name, value in ends[0].items():
                frame.variables[name] = either(value, ends[-1].get(name, value))
        return bool(ends)

    def _assign(self, target: ast.expr, value: Value, frame: CallFrame) -> None:
        match target:
            case ast.Name(name):
                frame.variables[name] = value
            case ast.Attribute(ast.Name(name), attribute):
                if isinstance(owner := frame.variables.get(name), Instance):
                    owner.attributes[attribute] = value
            case ast.Tuple(items) | ast.List(items):
                for item in items:
                    self._assign(item, UNKNOWN, frame)


def may_register(call: ast.Call) -> bool:
    """Whether the call's name or keywords say that it registers an op."""
    keywords = dict.fromkeys(filter(None, (keyword.arg for keyword in call.keywords)))
    inner = isinstance(call.func, ast.Call) and may_register(call.func)
    return inner or is_by_parameters(last_name(call.func), Arguments((), keywords))


def is_callable(value: Value) -> bool:
    """Whether the value may register an op once it is given a function."""
    return isinstance(value, Decorating | Partial) or (
        isinstance(value, Closure) and value.frame is not None
    )

"""What a function's decorators say about it. One that says nothing is taken to pass calls on."""

import ast

from opgen.sources.python.classes import FunctionDefinition
from opgen.sources.python.modules import Defined
from opgen.sources.python.syntax import dotted
from opgen.sources.python.tracing import effects


def copies_arguments(function: FunctionDefinition) -> bool:
    """Whether one of the project's decorators may hand the function copies of its arguments."""
    for name in map(_name, function.node.decorator_list):
        if effects.is_library(dotted(name).partition(".")[0]):
            continue
        match function.scope.resolve(name):
            case Defined(scope, ast.FunctionDef() as node) if ".clone(" in scope.span(node).text:
                return True
    return False


def is_stub(function: FunctionDefinition) -> bool:
    """Whether it only declares a function that its decorator builds, such as one in C++."""
    is_empty = all(
        isinstance(node, ast.Pass)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        for node in function.node.body
    )
    return is_empty and bool(function.node.decorator_list) and not function.owner


def _name(decorator: ast.expr) -> ast.expr:
    return decorator.func if isinstance(decorator, ast.Call) else decorator

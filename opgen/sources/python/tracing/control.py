"""What the text of a statement says about where control goes."""

import ast

from opgen.sources.python.modules import Defined, LexicalScope, Meaning
from opgen.sources.python.syntax import dotted
from opgen.sources.python.tracing import effects


def never_returns(scope: LexicalScope, node: ast.expr) -> bool:
    """Whether this is a call such as `sys.exit()`, or of a function that only raises."""
    if not isinstance(node, ast.Call) or not dotted(node.func):
        return False
    meanings = scope.meanings(node.func)
    return bool(meanings) and all(_raises(meaning, node) for meaning in meanings)


def _raises(callee: Meaning, call: ast.Call) -> bool:
    match callee:
        case str():
            fails = bool(call.args) and is_false(call.args[0])
            return effects.is_exit(callee) or (fails and effects.is_assertion(callee))
        case Defined(_, ast.FunctionDef(body=[*_, ast.Raise()], decorator_list=[]) as function):
            exits = ast.Return | ast.Yield | ast.YieldFrom
            return not any(isinstance(node, exits) for node in ast.walk(function))
    return False


def is_false(test: ast.expr) -> bool:
    """Only a literal counts, since the tracer takes a value that it does not know for not None."""
    return isinstance(test, ast.Constant) and not test.value


def takes_all(case: ast.match_case) -> bool:
    return isinstance(case.pattern, ast.MatchAs) and not case.pattern.pattern and not case.guard


def captures(case: ast.match_case) -> list[str]:
    """The variables that a pattern binds."""
    nodes = ast.walk(case.pattern)
    return [n.name for n in nodes if isinstance(n, ast.MatchAs | ast.MatchStar) and n.name]


def nonlocals(function: ast.FunctionDef) -> set[str]:
    """The variables round a function that it binds anew."""
    nodes = list(ast.walk(function))
    declared = {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}
    names = (node for node in nodes if isinstance(node, ast.Name))
    return declared and declared & {n.id for n in names if isinstance(n.ctx, ast.Store)}


def tested_counter(loop: ast.For) -> tuple[str, ast.expr] | None:
    """A loop's counter and its first value, if a condition in the loop reads it."""
    match loop.target, loop.iter:
        case ast.Name(name), ast.Call(ast.Name("range"), arguments):
            starts = arguments[:-1]
        case ast.Tuple([ast.Name(name), _]), ast.Call(ast.Name("enumerate"), arguments, keywords):
            starts = [*arguments[1:], *(keyword.value for keyword in keywords)]
        case _:
            return None
    tests = (node.test for node in ast.walk(loop) if isinstance(node, ast.If | ast.IfExp))
    if any(_reads(test, name) for test in tests):
        return name, starts[0] if starts else ast.Constant(0)
    return None


def _reads(test: ast.expr, name: str) -> bool:
    """Whether the variable's value alone may decide the test."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return _reads(operand, name)
        case ast.BoolOp(_, operands):
            return any(_reads(operand, name) for operand in operands)
        case ast.Compare(side, _, [ast.Constant()]) | ast.Compare(ast.Constant(), _, [side]):
            return dotted(side) == name
    return dotted(test) == name


def has_loop(node: ast.expr) -> bool:
    """Whether there is a comprehension inside, which item by item would multiply the work."""
    return any(isinstance(inner, ast.comprehension) for inner in ast.walk(node))

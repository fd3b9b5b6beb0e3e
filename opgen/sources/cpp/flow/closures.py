"""Follows the traced argument through a lambda, and through what its calls do to its captures."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opgen.sources.cpp.flow.exits import may_return_early
from opgen.sources.cpp.flow.scopes import merged
from opgen.sources.cpp.flow.values import FlowValue, join
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.expressions import expression

if TYPE_CHECKING:
    from opgen.sources.cpp.flow.frame import FlowFrame


def run_lambda(frame: FlowFrame, node: nodes.Lambda) -> FlowValue | None:
    """Follow a lambda as if it might be called where it stands, and return its result."""
    outer, results, frame.results = frame.enter(), frame.results, []
    captures = node.captures.split()
    for capture in captures:
        if (equals := capture.find("=")) is not None and equals > capture.start:
            own = nodes.VarDecl(capture.before(equals).last, nodes.Type("auto"), capture.place)
            frame.bind(own, frame.value(capture.after(equals)))
    for parameter in node.parameters:
        frame.bind(parameter, None)
    before = dict(frame.variables)
    frame.run(node.body)
    frame.gather_returns(outer.returns)
    frame.rebound.pop(node, None)
    if lost := before.keys() - frame.variables.keys() - {each.name for each in node.parameters}:
        spelled = {"".join(capture.texts).partition("=")[0] for capture in captures}
        if not may_return_early(node.body):
            frame.rebound[node] = [name for name in lost if _is_shared(name, spelled)]
    frame.variables = merged([frame.variables, before])
    frame.leave(outer)
    returned, frame.results = join(frame.results), results
    return returned


def called(frame: FlowFrame, callee: nodes.Expression) -> None:
    """Take a lambda as surely called, so that what it rebinds no longer holds the argument."""
    if isinstance(node := expression(callee), nodes.Lambda):
        for name in frame.rebound.get(node, ()):
            frame.set(name, None)


def _is_shared(name: str, captures: set[str]) -> bool:
    """Whether the lambda has the variable itself, and not a copy."""
    return f"&{name}" in captures or ("&" in captures and name not in captures)

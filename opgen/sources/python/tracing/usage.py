"""How a function uses its variables, whatever the path."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from opgen.sources.python.modules import LexicalScope
from opgen.sources.python.syntax import Function, dotted, last_name, parameters
from opgen.sources.python.tracing import effects

# Past this many, a test is taken to depend on everything.
_MAX_SOURCES = 200
EVERYTHING = "*"
_OTHER_THAN_TENSOR = re.compile(r"\b(?:int|float|[Ll]ist|[Tt]uple|[Dd]ict|Sequence|Mapping)\b")
_TENSOR_LIST = re.compile(r"\b(?:[Ll]ist|[Tt]uple|Sequence)\[[\w.]*Tensor(?:, *\.\.\.)?\]")


class FunctionFacts:
    """Facts about one function, each worked out when it is first needed."""

    def __init__(self, scope: LexicalScope, function: Function) -> None:
        self.scope, self.function = scope, function
        self._sources: dict[ast.expr, frozenset[str]] = {}

    @cached_property
    def tensors(self) -> set[str]:
        """The variables that are annotated as tensors, or asked for what only a tensor has."""
        names = set[str]()
        for node in ast.walk(self.function):
            match node:
                case ast.Attribute(ast.Name(name), attribute) if effects.is_of_tensor(attribute):
                    names.add(name)
                case ast.Call(ast.Attribute(_, "save_for_backward"), arguments):
                    names.update(map(dotted, arguments))
        hints = self.hints.items()
        others = {name for name, hint in hints if _OTHER_THAN_TENSOR.search(hint)}
        return names.union(name for name, hint in hints if "Tensor" in hint) - others

    @cached_property
    def tensor_lists(self) -> set[str]:
        return {name for name, hint in self.hints.items() if _TENSOR_LIST.search(hint)}

    @cached_property
    def hints(self) -> dict[str, str]:
        """The text of each parameter's annotation."""
        annotated = ((p.arg, p.annotation) for p, _ in parameters(self.function))
        return {name: self.scope.span(hint).text for name, hint in annotated if hint}

    @cached_property
    def is_kernel(self) -> bool:
        """Whether it is a Triton kernel. A project may apply `jit` later, or under another name."""
        if any(map(self._is_jit, self.function.decorator_list)):
            return True
        text = self.scope.span(self.function).text
        if "tl." not in text and "triton.language." not in text:
            return False
        own = (node for node in self.function.body if not isinstance(node, Function))
        calls = (node for each in own for node in ast.walk(each) if isinstance(node, ast.Call))
        return any(effects.is_only_in_kernels(dotted(call.func)) for call in calls)

    def _is_jit(self, decorator: ast.expr) -> bool:
        name = decorator.func if isinstance(decorator, ast.Call) else decorator
        if last_name(name) != "jit":
            return False
        meaning = self.scope.parent and self.scope.parent.resolve(name)
        is_imported = isinstance(meaning, str) and meaning.startswith("triton.")
        return is_imported or dotted(name) in ("triton.jit", "gluon.jit")

    @cached_property
    def captured(self) -> tuple[str, ...]:
        """The variables of the functions round this one that it reads."""
        outer, bound = self.scope.parent, set[str]()
        while outer and isinstance(outer.node, Function):
            bound.update(outer.bindings)
            outer = outer.parent
        if not bound:
            return ()
        read = (node.id for node in ast.walk(self.function) if isinstance(node, ast.Name))
        return tuple(sorted(bound.intersection(read) - self.scope.bindings.keys()))

    def are_related(self, test: ast.expr | None, other: ast.expr | None) -> bool:
        """Whether the outcome of one test may follow from that of the other."""
        first, second = self.sources(test), self.sources(other)
        return EVERYTHING in first or EVERYTHING in second or not first.isdisjoint(second)

    def sources(self, test: ast.expr | None) -> frozenset[str]:
        """The variables, and attributes such as `x.shape`, from which a test is computed."""
        if test is None:
            return frozenset({EVERYTHING})
        if test not in self._sources:
            found, pending = set[str](), list(self._read_by([test]))
            while pending and len(found) + len(pending) <= _MAX_SOURCES:
                if (name := pending.pop()) not in found:
                    found.add(name)
                    pending += self._computed_from.get(name, ())
            self._sources[test] = frozenset({EVERYTHING} if pending else found)
        return self._sources[test]

    @cached_property
    def _computed_from(self) -> dict[str, set[str]]:
        inputs: defaultdict[str, set[str]] = defaultdict(set)
        pending: list[tuple[ast.AST, tuple[ast.expr, ...]]] = [(self.function, ())]
        while pending:
            node, tests = pending.pop()
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                # A flag that is set in a branch stands for the branch's test.
                is_flag = isinstance(node.value, ast.Constant)
                read = set(self._read_by(tests if is_flag else [node.value]))
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                for name in self._read_by(targets):
                    inputs[name] |= read
            inner = (*tests, node.test) if isinstance(node, ast.If) else tests
            children = ast.iter_child_nodes(node)
            pending += ((child, inner) for child in children if not isinstance(child, ast.expr))
        return inputs

    def _read_by(self, nodes: Iterable[ast.AST]) -> Iterator[str]:
        pending = list(nodes)
        while pending:
            node = pending.pop()
            if not (parts := dotted(node).split("."))[0]:
                pending += ast.iter_child_nodes(node)
            elif parts[0] in self.scope.bindings or parts[0] in self.captured:
                yield ".".join(parts[:2])

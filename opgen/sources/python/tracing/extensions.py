"""Which function that C++ binds with pybind11 a Python call stands for."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from opgen.sources.op import Op, OpKind
from opgen.sources.python.modules import Defined, LexicalScope, SourceModule
from opgen.sources.python.syntax import dotted, last_name
from opgen.sources.python.tracing.callees import MethodIndex

_BUILDER = re.compile(r"\w*Extension|load|_?jit_load")


class Extensions:
    """The bound functions of the files, and the names under which Python builds their modules."""

    def __init__(self, ops: Sequence[Op], modules: Sequence[SourceModule]) -> None:
        self.modules = modules
        self._by_name: defaultdict[str, list[Op]] = defaultdict(list)
        for op in ops:
            if op.kind is OpKind.BOUND_FUNCTION:
                self._by_name[op.schema.name].append(op)

    def imported(self, function: str) -> list[Op]:
        """The functions that a dotted name may be, whose module is not among the Python files."""
        module, _, name = function.rpartition(".")
        ops = self._by_name.get(name, []) if module else []
        own = [op for op in ops if self._is_in(op, module)]
        return own or [op for op in ops if not self._module_names(op)]

    def member(self, scope: LexicalScope, node: ast.Attribute, methods: MethodIndex) -> list[Op]:
        """The functions that `value.name` may be, where the value is made at run time.

        If nothing says which module it is, the name is enough, unless a method has it too.
        """
        ops = self._by_name.get(node.attr, [])
        modules = [dotted(node.value)]
        for meaning in scope.meanings(node.value) if ops else ():
            if isinstance(meaning, Defined) and isinstance(meaning.node, ast.Call):
                modules += _given_name(meaning.node)
        own = [op for op in ops if any(self._is_in(op, module) for module in modules)]
        return ops if ops and not (own or methods.knows(node.attr)) else own

    def named(self, name: str) -> list[Op]:
        return self._by_name.get(name, [])

    def _is_in(self, op: Op, module: str) -> bool:
        return any(f".{module}".endswith(f".{name}") for name in self._module_names(op))

    def _module_names(self, op: Op) -> list[str]:
        """What the op's module is called, if `PYBIND11_MODULE` or a build script says so."""
        if not op.site.library:
            return [op.namespace]
        path, (_, dot, submodule) = f"/{op.site.library}", op.namespace.partition(".")
        names = (name for name, source in self._builds if path.endswith(source))
        return [name + dot + submodule for name in names]

    @cached_property
    def _builds(self) -> list[tuple[str, str]]:
        """The last name of each module that is built, with how the path of a source of it ends."""
        builds = []
        for module in self.modules:
            if "cpp_extension" not in module.file.text:
                continue
            for node in ast.walk(module.scope.node):
                if isinstance(node, ast.Call) and _BUILDER.fullmatch(last_name(node.func)):
                    sources = [f"/{text.lstrip('./')}" for text in _strings(node)]
                    names = (name.rpartition(".")[2] for name in _given_name(node))
                    builds += [(name, source) for name in names for source in sources]
        return builds


def _given_name(call: ast.Call) -> list[str]:
    """The name in `load(name="ext")`, `CUDAExtension("ext")` or `import_module("ext")`."""
    given = [keyword.value for keyword in call.keywords if keyword.arg == "name"] or call.args[:1]
    return [text for node in given for text in list(_strings(node))[-1:]]


def _strings(node: ast.AST) -> Iterator[str]:
    for inner in ast.walk(node):
        if isinstance(inner, ast.Constant) and isinstance(inner.value, str):
            yield inner.value

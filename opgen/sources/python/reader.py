"""Read the ops that Python files register with `torch.library`. No file is ever run."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from opgen.sources.contents import Contents, Extent
from opgen.sources.python.autograd import names_with_autograd
from opgen.sources.python.autograd_functions import AutogradFunction, read_functions
from opgen.sources.python.declarations import Declarations, Statement
from opgen.sources.python.interpreter import (
    ConstantInterpreter,
    Wrappers,
    is_callable,
    may_register,
)
from opgen.sources.python.modules import LexicalScope, Modules, SourceModule
from opgen.sources.python.registrations import LIBRARIES, REGISTRARS
from opgen.sources.python.syntax import Function, callee_name, comments, dotted, last_name, touches
from opgen.sources.python.values import (
    UNKNOWN,
    Arguments,
    CallFrame,
    Closure,
    LibraryValue,
    Value,
)
from opgen.sources.text import SourceFile, Span
from opgen.sources.wrappers import Wrapper

# A file is parsed only if it has a wrapper's name, or one of these words and its pattern.
_SIGNS = {
    "define": re.compile(r"define(?:\s*\(| as )"),
    "mutates_args": re.compile("mutates_args"),
    "op_func": re.compile(r"op_func\s*="),
    "register_custom_op": re.compile(r"register_custom_op\b"),
    "impl(": re.compile(r"impl\((?<=[.@]impl\()"),
    "torch.library": re.compile(r"register_kernel\(|impl\((?<!\wimpl\()"),
}
_WORDS = frozenset({*REGISTRARS, *LIBRARIES, "mutates_args", "op_func"})
_MAX_WRAPPER_DEPTH = 6


def read_python(
    files: Sequence[tuple[SourceFile, str]], configured: Iterable[Wrapper] = ()
) -> list[Contents]:
    """Read the files together, since one may hold the wrapper that another calls.

    Each file comes with the namespace of those of its ops that have none.
    """
    modules = Modules(file for file, _ in files).all
    wrappers = Wrappers({wrapper.call: wrapper for wrapper in configured})
    wrappers.names = new = set(wrappers.configured)
    # Each round reads the callers of the wrappers that the round before has found.
    readers: dict[SourceModule, _Reader] = {}
    for depth in range(_MAX_WRAPPER_DEPTH):
        found = set()
        for module, (file, namespace) in zip(modules, files, strict=True):
            if _mentions(file.text, new) or (not depth and _has_sign(file.text)):
                readers[module] = _Reader(module, namespace, wrappers)
                found |= readers[module].read()
        if not (new := found - wrappers.names):
            break
        wrappers.names = wrappers.names | new
    read = {m: readers[m].finish() if m in readers else _contents(m.file) for m in modules}
    for function in read_functions(modules):
        _add(function, read[function.definition.scope.module])
    for module, contents in read.items():
        contents.module = module
        if module in readers or contents.schemaless:
            contents.comments += comments(module.file) if "opgen:" in module.file.text else ()
        if contents.schemaless or ("autograd" in module.file.text and module.is_parsed):
            contents.skipped = contents.skipped or module.parsed[1]
    return list(read.values())


def _add(function: AutogradFunction, contents: Contents) -> None:
    """Add a Function. A waiver may stand anywhere in its class."""
    scope, node = function.definition
    contents.autograd_functions.append(function)
    contents.schemaless.append(function.op)
    start = scope.span(next(iter(node.decorator_list), node)).start
    contents.extents.append(
        Extent(function.op.name, Span(contents.file, start, scope.span(node).end))
    )


def _contents(file: SourceFile) -> Contents:
    return Contents(file, with_autograd=names_with_autograd(file))


def _has_sign(text: str) -> bool:
    return any(word in text and pattern.search(text) for word, pattern in _SIGNS.items())


def _mentions(text: str, names: Iterable[str]) -> bool:
    return any(name in text and re.search(rf"{name}\b(?<!\w{name})", text) for name in names)


class _Reader:
    """Finds the statements of one file that register ops, and interprets each."""

    def __init__(self, module: SourceModule, namespace: str, wrappers: Wrappers) -> None:
        self.module, self.wrappers = module, wrappers
        self.declarations = Declarations(_contents(module.file), namespace)
        text = module.file.text
        self.names = {*REGISTRARS, *(name for name in wrappers.names if name in text)}
        self.libraries: dict[str, LibraryValue] = {}
        self.aliases: set[ast.expr] = set()
        self.exported: set[str] = set()
        self.unread: list[Statement] = []

    def read(self) -> set[str]:
        """Read the file, and return the names of the wrappers that it defines."""
        try:
            self._note_aliases()
            for node, scope, block in self._walk():
                self._visit(node, scope, block)
        except RecursionError:
            self.declarations.contents.skipped = "it nests too deeply"
        return self.exported

    def finish(self) -> Contents:
        """The file's contents.

        A wrapper's own registration is not counted as unread if a caller has supplied it.
        """
        contents, file = self.declarations.contents, self.module.file
        for statement in self.unread:
            if statement.node not in self.wrappers.reached:
                contents.count_unread(statement.span, statement.extent)
        if re.search("torch|[Ll]ib|custom_op", file.text):
            contents.skipped = contents.skipped or self.module.parsed[1]
        return contents

    def _note_aliases(self) -> None:
        """Find the other names that the file gives to a function that registers."""
        for node, scope, _ in self._walk():
            match node:
                case ast.ImportFrom(_, aliases):
                    self.names |= {a.asname for a in aliases if a.asname and self._is_known(a.name)}
                case ast.Assign([ast.Name(name)], value) if self._is_alias(value, scope):
                    self.names.add(name)
                    self.aliases.add(value)
                    if not scope.parent:
                        self.exported.add(name)

    def _is_known(self, name: str) -> bool:
        return name in self.names or name in LIBRARIES or name.endswith("register_custom_op")

    def _is_alias(self, value: ast.expr, scope: LexicalScope) -> bool:
        if isinstance(value, ast.IfExp):
            return self._is_alias(value.body, scope) or self._is_alias(value.orelse, scope)
        if isinstance(value, ast.Call) and last_name(value.func) == "partial" and value.args:
            return self._is_known(last_name(value.args[0])) or may_register(value)
        if isinstance(value, ast.Call) and self._may_register(value):  # It may give a decorator.
            interpreter = self._interpreter(value, scope)
            result = interpreter.evaluate(value, CallFrame(scope))
            return is_callable(result) and not interpreter.made.ops
        return last_name(value) != "impl" and self._is_known(last_name(value))

    def _lines_of_interest(self) -> list[int]:
        """The sorted numbers of the lines with a word that may belong to a registration."""
        file = self.module.file
        lines: set[int] = set()
        for word in {*_WORDS, *self.names, "register_custom_op"}:
            starts = (found.start() for found in re.finditer(rf"{word}\b", file.text))
            lines.update(file.position(start)[0] for start in starts)
        return sorted(lines)

    def _walk(self) -> Iterator[tuple[ast.AST, LexicalScope, str]]:
        """In source order, each node on a line of interest, and a name for its block."""
        file, wanted = self.module.file, self._lines_of_interest()
        pending: list[tuple[ast.AST, LexicalScope, str]] = [
            (self.module.scope.node, self.module.scope, "")
        ]
        while pending:
            node, scope, block = pending.pop()
            yield node, scope, block
            if isinstance(node, ast.Call) and self._may_register(node):
                continue
            children: list[tuple[ast.AST, LexicalScope, str]] = []
            for name, value in ast.iter_fields(node):
                items = value if isinstance(value, list) else [value]
                inner = scope, block
                if items and isinstance(items[0], ast.stmt) and not isinstance(node, ast.Module):
                    own = scope.inner(node) if isinstance(node, Function | ast.ClassDef) else scope
                    inner = own, f"{file.path}:{items[0].lineno}"
                children += (
                    (item, *inner)
                    for item in items
                    if isinstance(item, ast.AST)
                    and name != "decorator_list"
                    and (not isinstance(item, ast.expr | ast.stmt) or touches(item, wanted))
                )
            pending += reversed(children)

    def _may_register(self, node: ast.expr) -> bool:
        name = callee_name(node)
        if name in self.names or name.endswith("register_custom_op"):
            return True
        return isinstance(node, ast.Call) and name != "partial" and may_register(node)

    def _visit(self, node: ast.AST, scope: LexicalScope, block: str) -> None:
        match node:
            case (
                ast.Assign([target], value)
                | ast.AnnAssign(target, _, value)
                | ast.withitem(value, target)
            ) if isinstance(value, ast.Call) and dotted(target):
                if callee_name(value) in (*LIBRARIES, *self.names - set(REGISTRARS)):
                    library = self._interpreter(value, scope).evaluate(value, CallFrame(scope))
                    if isinstance(library, LibraryValue):
                        self.libraries[dotted(target)] = library
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                for decorator in filter(self._may_register, node.decorator_list):
                    self._read(Statement(decorator, scope, block, node))
            case ast.Call() if self._may_register(node) and node not in self.aliases:
                self._read(Statement(node, scope, block))

    def _interpreter(self, node: ast.expr, scope: LexicalScope) -> ConstantInterpreter:
        callee = node
        while isinstance(callee, ast.Call):
            callee = callee.func
        interpreter = ConstantInterpreter(
            scope.span(callee), self.libraries, self.wrappers, self.names
        )
        interpreter.pending.add(node)
        return interpreter

    def _read(self, statement: Statement) -> None:
        node, scope, _, decorated = statement
        interpreter = self._interpreter(node, scope)
        result = interpreter.evaluate(node, CallFrame(scope))
        function: Value = Closure(scope, decorated) if decorated else UNKNOWN
        if decorated and not isinstance(node, ast.Call):
            interpreter.apply_named(last_name(node), result, Arguments([function]))
        elif is_callable(result) and not interpreter.made.ops:
            interpreter.apply(result, Arguments([function]))
        for kernel in interpreter.made.kernels:
            self.declarations.implement(kernel)
        self._declare(statement, interpreter)

    def _declare(self, statement: Statement, interpreter: ConstantInterpreter) -> None:
        """Add the ops that the statement registers, or note that it could not be read."""
        wrapper = self.wrappers.configured.get(callee_name(statement.node))
        keyword = wrapper.mutates_args if wrapper else ""
        keyword = keyword if keyword and isinstance(keyword, str) else "mutates_args"
        # A wrapper may register an op in one of several ways, according to the release of torch.
        ways = {found.name or id(found): found for found in reversed(interpreter.made.ops)}
        unknown = [
            found
            for found in reversed(ways.values())
            if not self.declarations.declare(found, statement, keyword)
        ]
        if ways and not unknown:
            self.wrappers.settled.add(statement.node)
        if any(found.is_sure or ") ->" in statement.span.text for found in unknown):
            self.unread.append(statement)
            scope = statement.scope
            while scope.parent and scope.parent.parent:
                scope = scope.parent
            if interpreter.needs_caller and not isinstance(scope.node, ast.Module):
                self.exported.add(scope.node.name)

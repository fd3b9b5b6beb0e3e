"""Read the schemas that a Python file registers with `torch.library`. The file is never run."""

import ast
import io
import re
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from opgen.sources.contents import Contents, Problem, is_surely_schema
from opgen.sources.op import Decorator, Site
from opgen.sources.python.hints import (
    Function,
    UnknownHintError,
    inferred_schema,
    last_name,
    why_not_written,
)
from opgen.sources.python.strings import Strings
from opgen.sources.text import Literal, SourceFile, Span, joined

_DECORATORS = ("custom_op", "triton_op")
# One pattern for each word, since a pattern that begins with a fixed word is searched far faster.
_MAY_DECLARE = [re.compile(r"define(?:\s*\(| as )"), re.compile("mutates_args")]
_LIBRARIES = ("Library", "_scoped_library")


def read_python(file: SourceFile, namespace: str = "") -> Contents:
    if not any(pattern.search(file.text) for pattern in _MAY_DECLARE):
        return Contents(file)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.text)
        return _Reader(file, tree, namespace).read()
    except SyntaxError as error:
        reason = f"line {error.lineno or 1}: {error.msg}"
    except ValueError as error:
        reason = str(error)
    except (RecursionError, MemoryError):
        reason = "it nests too deeply"
    return Contents(file, skipped=reason if re.search("torch|[Ll]ib", file.text) else None)


class _Reader:
    def __init__(self, file: SourceFile, tree: ast.Module, namespace: str) -> None:
        self.file, self.tree, self.namespace = file, tree, namespace
        self.contents, self.strings = Contents(file), Strings(file, tree)
        self.libraries: dict[str, str] = {}
        self.imported: dict[str, str] = {}
        self.functions: dict[str, Function] = {}
        self.decorated: dict[ast.expr, Function] = {}
        self.decorator_names: set[str] = set()
        self.scope = ""

    def read(self) -> Contents:
        for node, scope in _walk(self.tree, str(self.file.path)):
            self.scope = scope
            match node:
                case ast.ImportFrom(module, names) if (module or "").startswith("torch"):
                    self.imported |= {alias.asname or alias.name: alias.name for alias in names}
                case (
                    ast.Assign([target], value)
                    | ast.AnnAssign(target, _, value)
                    | ast.withitem(value, target)
                ):
                    self.note_library(target, value)
                    if value and self.called(value) in _DECORATORS:
                        self.decorator_names.add(_dotted(target))
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    self.functions[node.name] = node
                    self.decorated |= dict.fromkeys(node.decorator_list, node)
                case ast.Call(function) if self.called(function) == "define":
                    self.define(node)
                case ast.Call() if mutates := _argument(node, None, "mutates_args"):
                    self.custom_op(node, mutates)
        if "opgen:" in self.file.text:
            self.contents.comments += _comments(self.file)
        return self.contents

    def called(self, function: ast.expr) -> str:
        name = last_name(function)
        return self.imported.get(name, name) if isinstance(function, ast.Name) else name

    def library_namespace(self, node: ast.expr | None) -> str | None:
        """None if the expression is not known to be a `Library`, and empty if its name is not."""
        if isinstance(node, ast.Call) and self.called(node.func) in _LIBRARIES:
            name = self.strings.literal(_argument(node, 0, "ns"))
            return name.value if name else ""
        return self.libraries.get(_dotted(node))

    def note_library(self, target: ast.expr | None, value: ast.expr | None) -> None:
        namespace = self.library_namespace(value)
        if namespace is None:
            self.libraries.pop(_dotted(target), None)
        elif _dotted(target):
            self.libraries[_dotted(target)] = namespace

    def define(self, call: ast.Call) -> None:
        receiver = call.func.value if isinstance(call.func, ast.Attribute) else None
        namespace, owner = self.library_namespace(receiver), _dotted(receiver)
        first, second = _argument(call, 0, "qualname"), _argument(call, 1, "schema")
        is_function = owner.endswith("library") or last_name(call.func) in self.imported
        if namespace is None and is_function and first and second:
            # `define("ns::name", "(Tensor x) -> Tensor")`, or the older `define(lib, schema)`.
            namespace = self.library_namespace(first)
            parts = [first, second] if namespace is None else [second]
            self.declare(call, list(map(self.strings.literal, parts)), namespace or "")
            return
        schema = _argument(call, 0, "schema")
        if schema and (namespace is not None or self.passes_for_schema(schema, owner)):
            self.declare(call, [self.strings.literal(schema)], namespace or "", owner)

    def passes_for_schema(self, node: ast.expr, owner: str) -> bool:
        """Many things have a `define`, and an imported library is not known to be one."""
        if literal := self.strings.literal(node):
            return is_surely_schema(literal.value)
        return ") ->" in self.strings.span(node).text or "lib" in owner.lower()

    def custom_op(self, call: ast.Call, mutates: ast.expr) -> None:
        """torch's decorator, or a project's own wrapper, which takes `mutates_args` too."""
        called, schema = self.called(call.func), _argument(call, None, "schema")
        name = self.strings.literal(_argument(call, 0, "name"))
        if called == "infer_schema":  # Its result goes to `define`, where it is counted.
            return
        if called not in _DECORATORS and _dotted(call.func) not in self.decorator_names:
            # Only running the wrapper shows what it declares. Its own body just hands that on.
            if last_name(mutates) != "mutates_args":
                self.declare(call, [None])
            return
        passed = last_name(_argument(call, 1, "fn"))
        function = self.decorated.get(call) or self.functions.get(passed)
        inferred = schema is None or (isinstance(schema, ast.Constant) and schema.value is None)
        parts = [name, self.strings.literal(schema)]
        if inferred and name and function:
            with suppress(UnknownHintError):
                written = self.written(mutates, function, name)
                parts = [inferred_schema(name, function, written, self.tags(call), self.strings)]
        has_autograd = self.has_autograd(function.name if function else "", name)
        decorator = Decorator(self.strings.span(mutates), inferred, has_autograd)
        self.declare(call, parts, decorator=decorator)

    def has_autograd(self, function: str, op: Literal | None) -> bool:
        """`f.register_autograd(...)`, or `register_autograd` given the function or the name."""
        either = f"(?:{re.escape(function)}|{re.escape(op.value if op else function)})"
        pattern = rf"\b{either}\.register_autograd|register_autograd\(\s*['\"]?{either}\b"
        return "register_autograd" in self.file.text and bool(re.search(pattern, self.file.text))

    def written(self, mutates: ast.expr, function: Function, op: Literal) -> list[str] | None:
        if isinstance(mutates, ast.Name):
            mutates = self.strings.constants.get(mutates.id, mutates)
        if isinstance(mutates, ast.Constant) and mutates.value == "unknown":
            return None
        match mutates:
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                names = [self.strings.literal(item) for item in items]
            case ast.Dict([]) | ast.Call(ast.Name("set" | "tuple" | "list"), []):
                names = []
            case _:
                raise UnknownHintError
        if None in names:
            raise UnknownHintError
        for name in filter(None, names):
            if objection := why_not_written(name.value, function):
                message = f"mutates_args names `{name.value}`, which {objection}"
                self.contents.problems.append(
                    Problem("invalid-schema", message, name.span(), op.value)
                )
        return [name.value for name in names if name]

    def declare(
        self,
        call: ast.Call,
        parts: list[Literal | None],
        namespace: str = "",
        library: str = "",
        **details: Any,
    ) -> None:
        extent = self.strings.span(call)
        if function := self.decorated.get(call):  # A waiver may stand anywhere in its header.
            header_end = self.strings.span(function.returns or function.body[0]).start
            first = self.strings.span(function.decorator_list[0]).start
            extent = Span(self.file, first, header_end)
        known = [part for part in parts if part]
        if len(known) < len(parts):
            self.contents.count_unread(self.strings.span(call), extent)
            return
        literal = joined(known)
        # An op whose library is unknown is compared only with those of the same variable.
        is_placed = namespace or "::" in literal.value.partition("(")[0]
        site = Site("" if is_placed else f"{self.file.path}:{library}", self.scope)
        self.contents.declare(
            literal, namespace or self.namespace, extent, tags=self.tags(call), site=site, **details
        )

    def tags(self, call: ast.Call) -> frozenset[str]:
        """The tags that the call gives, itself or through constants."""
        given = _argument(call, None, "tags")
        names = (n.id for n in (ast.walk(given) if given else ()) if isinstance(n, ast.Name))
        values = filter(None, [given, *map(self.strings.constants.get, names)])
        attributes = (
            n for value in values for n in ast.walk(value) if isinstance(n, ast.Attribute)
        )
        return frozenset(n.attr for n in attributes if last_name(n.value) == "Tag")


def _walk(tree: ast.Module, path: str) -> Iterator[tuple[ast.AST, str]]:
    """Each node in source order, with a name for its block of statements. The module's is empty."""
    pending: list[tuple[ast.AST, str]] = [(node, "") for node in reversed(tree.body)]
    while pending:
        node, scope = pending.pop()
        yield node, scope
        children = []
        for _, value in ast.iter_fields(node):
            items = value if isinstance(value, list) else [value]
            is_block = bool(items) and isinstance(items[0], ast.stmt)
            inner = f"{path}:{items[0].lineno}" if is_block else scope
            children += [(item, inner) for item in items if isinstance(item, ast.AST)]
        pending += reversed(children)


def _argument(call: ast.Call, position: int | None, name: str) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def _dotted(node: ast.expr | None) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _comments(file: SourceFile) -> Iterator[Span]:
    lines = io.StringIO(file.text, newline=None)
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(lines.readline):
            if token.type == tokenize.COMMENT and (found := re.search(r"#\s*opgen:", token.string)):
                start = file.line_starts[token.start[0] - 1] + token.start[1]
                yield Span(file, start + found.start(), start + len(token.string))

"""Parse a Python file, and map its nodes back to places in the text."""

import ast
import io
import re
import tokenize
import warnings
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress

from opgen.sources.escapes import string_literal
from opgen.sources.text import Literal, SourceFile, Span

Function = ast.FunctionDef | ast.AsyncFunctionDef
Placed = ast.expr | ast.stmt | ast.arg

# Python's parser takes some 400 bytes of memory for each byte of a table of numbers.
_MAX_TABLE_LENGTH = 2**16
# For code it takes some 200.
MAX_CODE_LENGTH = 4 * 2**20
_MAX_SYNTAX_ERRORS = 20

_STRING = r"""(\"\"\"|'''|"|') ((?:\\.|(?!\2)[^\\])*+) \2"""
_STRING_OR_COMMENT = re.compile(rf"\#[^\r\n]* | ([a-zA-Z]{{0,2}}) {_STRING}", re.X | re.S)
_STRUCTURE = re.compile(
    rf"""(?=[][(){{}}\#"'\\\n]) (?: ([][(){{}}]) | \#[^\r\n]* | {_STRING} | \\\r?\n
    | (?P<statement> \n (?![\s\#]|(?:else|elif|except|finally)\b) ) )""",
    re.X | re.S,
)
_LONE_CR = re.compile(r"\r(?!\n)")
_CALL = re.compile(r"\((?<=\w\()")


def parse(file: SourceFile) -> tuple[ast.Module, str | None]:
    """Parse as much of the file as this interpreter can, and say what it could not.

    A top-level statement with a syntax error is left out, so that newer syntax in one function
    does not hide the declarations in the others.
    """
    text, complaint = _code_of(file), None
    if len(text) > MAX_CODE_LENGTH:
        return ast.Module([], []), f"it has more than {MAX_CODE_LENGTH // 2**20} MiB of code"
    for _ in range(_MAX_SYNTAX_ERRORS):
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(text), complaint
        except SyntaxError as error:
            complaint = complaint or f"line {error.lineno or 1}: {error.msg}"
            text = _without_statement(text, SourceFile(file.path, text), error.lineno or 1)
        except ValueError as error:
            complaint = str(error)
            break
        except (RecursionError, MemoryError):
            complaint = "it nests too deeply"
            break
    return ast.Module([], []), complaint


def _code_of(file: SourceFile) -> str:
    """The text to parse, in which each node has the line and the column that it has in the file."""
    return _without_tables(_LONE_CR.sub("\n", file.text))


def _structure(text: str) -> Iterator[tuple[int, int]]:
    """The inside of each outermost pair of brackets, and an empty range at each statement."""
    depth = opened = 0
    for found in _STRUCTURE.finditer(text):
        bracket = found[1]
        if bracket in ("(", "[", "{"):
            if not depth:
                opened = found.end()
            depth += 1
        elif bracket and depth:
            depth -= 1
            if not depth and found.start() > opened:
                yield opened, found.start()
        elif found["statement"] and not depth:
            yield found.end(), found.end()


def _without_tables(text: str) -> str:
    """Blank each long bracketed literal that calls nothing, and so declares nothing."""
    if len(text) < 4 * _MAX_TABLE_LENGTH:
        return text
    pieces: list[str] = []
    at = 0
    for start, end in _structure(text):
        if end - start > _MAX_TABLE_LENGTH and not _is_code(text[start:end]):
            pieces += text[at:start], _blank(text[start:end], "_")
            at = end
    return "".join([*pieces, text[at:]])


def _is_code(text: str) -> bool:
    return bool(_CALL.search(text) and re.search("define|_op|impl|mutates|Library", text))


def _without_statement(text: str, file: SourceFile, line: int) -> str:
    """The text with the top-level statement on this line blanked out, decorators included."""
    offset = file.line_starts[min(line, len(file.line_starts)) - 1]
    starts = [0, *(start for start, end in _structure(text) if start == end), len(text)]
    index = min(bisect_left(starts, offset + 1), len(starts) - 1)
    first = index - 1
    while first and text[starts[first - 1]] == "@":
        first -= 1
    start, end = starts[first], starts[index]
    return text[:start] + _blank(text[start:end], "") + text[end:]


def _blank(text: str, filler: str) -> str:
    """Blank text with the same lines and last width, so that later nodes keep their places."""
    *lines, last = re.split(r"\r\n?|\n", text)
    if not lines:
        return filler.ljust(len(last.encode()))
    return filler + "\n" * len(lines) + " " * len(last.encode())


def span_of(file: SourceFile, node: Placed) -> Span:
    end = _offset(file, node.end_lineno or node.lineno, node.end_col_offset or 0)
    return Span(file, _offset(file, node.lineno, node.col_offset), end)


def _offset(file: SourceFile, line: int, byte: int) -> int:
    """The offset in the text of a position from `ast`, which counts columns in UTF-8 bytes."""
    start = file.line_starts[line - 1]
    before = file.text[start : start + byte].encode()[:byte]
    return start + len(before.decode(errors="ignore"))


def name_of(file: SourceFile, node: Function | ast.ClassDef) -> Literal:
    """The name of a function or a class, at its place after `def` or `class`."""
    start, keyword = span_of(file, node).start, "def" if isinstance(node, Function) else "class"
    start = max(file.text.find(node.name, file.text.index(keyword, start) + len(keyword)), start)
    return Literal(file, node.name, range(start, start + len(node.name) + 1))


def string_pieces(file: SourceFile, node: ast.expr) -> Iterator[tuple[Literal, bool]]:
    """Each of the adjacent literals that make up a string, and whether it is an f-string."""
    span = span_of(file, node)
    for found in _STRING_OR_COMMENT.finditer(file.text, span.start, span.end):
        if found[2]:
            prefix = found[1].lower()
            yield string_literal(file, *found.span(3), raw="r" in prefix), "f" in prefix


def placed(text: str, span: Span) -> Literal:
    """A text that is not spelt out in the file, standing on the source that it comes from."""
    offsets = [*[span.start] * (len(text) - 1), span.end - 1, span.end]
    return Literal(span.file, text, offsets[-len(text) - 1 :])


def comments(file: SourceFile) -> Iterator[Span]:
    """The comments that are addressed to opgen."""
    lines = io.StringIO(_code_of(file), newline=None)
    with suppress(tokenize.TokenError, SyntaxError):  # The parser has reported it.
        for token in tokenize.generate_tokens(lines.readline):
            if token.type == tokenize.COMMENT and (found := re.search(r"#\s*opgen:", token.string)):
                start = file.line_starts[token.start[0] - 1] + token.start[1]
                yield Span(file, start + found.start(), start + len(token.string))


def touches(node: Placed, lines: Sequence[int]) -> bool:
    """Whether the node, with its decorators, lies on one of these sorted lines."""
    first = next(iter(getattr(node, "decorator_list", ())), node).lineno
    index = bisect_left(lines, first)
    return index < len(lines) and lines[index] <= (node.end_lineno or first)


def last_name(node: ast.AST | None) -> str:
    """The last part of a dotted name: `Tensor` for both `Tensor` and `torch.Tensor`."""
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def callee_name(node: ast.expr) -> str:
    """The name of what is called: `f` for `m.f`, `m.f(a)` and `m.f(a)(b)`."""
    while isinstance(node, ast.Call):
        node = node.func
    return last_name(node)


def dotted(node: ast.AST | None) -> str:
    """A dotted name such as `a.b.c` as text, or an empty string for any other expression."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(names)]) if isinstance(node, ast.Name) else ""


def as_dotted(name: str) -> ast.expr:
    """The expression of a dotted name, which stands in no file."""
    first, *others = name.split(".")
    node: ast.expr = ast.Name(first)
    for attribute in others:
        node = ast.Attribute(node, attribute)
    return node


def positional_count(function: Function) -> int:
    """How many of the named parameters can be given by position."""
    return len(function.args.posonlyargs) + len(function.args.args)


def parameters(function: Function) -> list[tuple[ast.arg, ast.expr | None]]:
    """The named parameters, each with its default."""
    spec = function.args
    positional = spec.posonlyargs + spec.args
    defaults = [*[None] * (len(positional) - len(spec.defaults)), *spec.defaults, *spec.kw_defaults]
    return list(zip(positional + spec.kwonlyargs, defaults, strict=True))

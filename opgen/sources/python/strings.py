"""The strings of a Python file that are known without running it."""

import ast
import re
from collections import Counter

from opgen.sources.escapes import string_literal
from opgen.sources.text import Literal, SourceFile, Span, joined

_PIECE = re.compile(
    r"""\#[^\r\n]* | ([a-zA-Z]{0,2}) (\"\"\"|'''|"|') ((?:\\.|(?!\2)[^\\])*+) \2""",
    re.VERBOSE | re.DOTALL,
)
_MAX_PARTS = 200


class Strings:
    """Literals, sums of them, and names that are bound only once in the file, to such a string."""

    def __init__(self, file: SourceFile, tree: ast.Module) -> None:
        self.file = file
        bindings: Counter[str] = Counter()
        values: dict[str, ast.expr] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                bindings[node.id] += 1
            elif isinstance(node, ast.arg):
                bindings[node.arg] += 1
            elif isinstance(node, ast.alias):
                bindings[node.asname or node.name] += 1
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                values |= {t.id: node.value for t in targets if isinstance(t, ast.Name)}
        self.constants = {name: value for name, value in values.items() if bindings[name] == 1}

    def literal(self, node: ast.expr | None) -> Literal | None:
        parts: list[Literal] = []
        pending = [node]
        for _ in range(_MAX_PARTS):
            if not pending:
                return joined(parts) if parts else None
            match node := pending.pop():
                case ast.BinOp(left, ast.Add(), right):
                    pending += right, left
                case ast.Name(name) if name in self.constants:
                    pending.append(self.constants[name])
                case ast.Constant(str()):
                    parts += self.pieces(node)
                case ast.JoinedStr(values) if _is_plain(values):
                    parts += self.pieces(node)
                case _:
                    return None
        return None

    def pieces(self, node: ast.expr) -> list[Literal]:
        span = self.span(node)
        return [
            string_literal(self.file, *found.span(3), raw="r" in found[1].lower())
            for found in _PIECE.finditer(self.file.text, span.start, span.end)
            if found[2]
        ]

    def span(self, node: ast.expr | ast.stmt | ast.arg) -> Span:
        end = self.offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return Span(self.file, self.offset(node.lineno, node.col_offset), end)

    def offset(self, line: int, byte: int) -> int:
        """`ast` counts columns in bytes of UTF-8."""
        start = self.file.line_starts[line - 1]
        before = self.file.text[start : start + byte].encode()[:byte]
        return start + len(before.decode(errors="ignore"))


def _is_plain(values: list[ast.expr]) -> bool:
    """An f-string with no field, and no doubled brace."""
    return all(isinstance(v, ast.Constant) and not set("{}") & set(str(v.value)) for v in values)

"""Splits a body into statements, and parses one of them, one level at a time."""

from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import parse_declaration
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.nodes import Node
from opgen.sources.cpp.syntax.tokens import Fragment, Tokens, is_name

_HEADED = frozenset({"if", "for", "while", "switch", "catch"})
_KEYWORDS = _HEADED | {"do", "try", "else", "case", "default"}
_ASSEMBLY = frozenset({"asm", "__asm__", "__asm"})
_INERT = frozenset({"using", "typedef", "static_assert", "class", "enum", "union", "default"})
_MAX_DEPTH = 30


def statement(fragment: Fragment) -> Node:
    if fragment.parsed is None:
        fragment.parsed = _parse(fragment)
    parsed: Node = fragment.parsed
    return parsed


def statements(block: Fragment) -> list[Fragment]:
    tokens, found, at = block.tokens, [], block.start
    while at < block.stop:
        end = _end(tokens, at, block.stop, 0)
        found.append(_between(tokens, at, end))
        at = end
    return found


def _between(tokens: Tokens, start: int, end: int) -> Fragment:
    """The statement between two indices, without its semicolon."""
    return Fragment(tokens, start, end - 1 if tokens.texts[end - 1] == ";" else end)


def _head(tokens: Tokens, keyword: int) -> int | None:
    """The `(` after a keyword, which `constexpr` or a macro for it may precede."""
    opening = keyword + 2 if is_name(tokens.texts[keyword + 1]) else keyword + 1
    return opening if tokens.texts[opening] == "(" else None


def _end(tokens: Tokens, at: int, stop: int, depth: int) -> int:
    """The index after the statement that begins at `at`."""
    texts, ends = tokens.texts, tokens.ends
    while at < stop and texts[at] in _KEYWORDS and depth < _MAX_DEPTH:
        keyword = texts[at]
        if keyword in ("case", "default"):
            return (Fragment(tokens, at, stop).find(":") or stop - 1) + 1
        opening = _head(tokens, at) if keyword in _HEADED else None
        at = at + 1 if opening is None else ends[opening] + 1
        if keyword == "if":
            at = _end(tokens, at, stop, depth + 1)
            if at >= stop or texts[at] != "else":
                return min(at, stop)
    if at >= stop:
        return stop
    if texts[at] == "{":
        return ends[at] + 1
    if texts[at].isupper() or texts[at] == "_Pragma":
        # A macro from outside may stand for a pragma or a loop's head, with no semicolon.
        is_called = texts[at + 1] == "("
        after = ends[at + 1] + 1 if is_called else at + 1
        if texts[after] in _KEYWORDS or (
            is_called and (texts[after] == "{" or is_name(texts[after]))
        ):
            return min(after, stop)
    while at < stop and texts[at] != ";":
        at = ends.get(at, at) + 1
    return min(at + 1, stop)


def _parse(fragment: Fragment) -> Node:
    tokens, first, start = fragment.tokens, fragment.first, fragment.start
    if first == "{":
        return nodes.Compound(statements(tokens.inside(start)))
    if first == "return":
        return nodes.Return(fragment.after(start))
    if first == "case":
        return nodes.Case(Fragment(tokens, start + 1, fragment.stop - 1))
    if first in ("do", "try", "else"):
        return nodes.Compound([fragment.after(start)])
    if first in _INERT or (first == "struct" and fragment.last == "}"):
        return nodes.Compound([])
    if first in _ASSEMBLY:
        return _assembly(fragment)
    if first in _HEADED and (opening := _head(tokens, start)) is not None:
        head, body = tokens.inside(opening), fragment.after(tokens.ends[opening])
        if first == "if":
            return _if(fragment)
        if first == "switch":
            inside = tokens.inside(body.start) if body.first == "{" else body
            return nodes.Switch(head, statements(inside))
        if first == "for" and head.find(";") is None and (colon := head.find(":")) is not None:
            declared = parse_declaration(head.before(colon))
            return nodes.RangeLoop(declared.variables if declared else [], head.after(colon), body)
        return nodes.Loop(head.split(";"), body)
    return parse_declaration(fragment) or expression(fragment)


def _if(fragment: Fragment) -> nodes.If:
    tokens, at, arms = fragment.tokens, fragment.start, list[tuple[Fragment | None, Fragment]]()
    while at < fragment.stop:
        opening = _head(tokens, at) if tokens.texts[at] == "if" else None
        if opening is None:
            arms.append((None, fragment.after(at - 1)))
            break
        at = tokens.ends[opening] + 1
        end = _end(tokens, at, fragment.stop, 0)
        arms.append((tokens.inside(opening), _between(tokens, at, end)))
        at = end + 1
    return nodes.If(arms)


def _assembly(fragment: Fragment) -> Node:
    tokens, opening = fragment.tokens, fragment.find("(")
    if opening is None:
        return nodes.Compound([])
    inside, texts = tokens.inside(opening), tokens.texts
    parts = list(inside.outermost())
    colon = next((at for at in parts if texts[at] in (":", "::")), inside.stop)
    text = "".join(texts[at][1:-1] for at in parts if at < colon and texts[at].startswith('"'))
    operands = [tokens.inside(at) for at in parts if at > colon and texts[at] == "("]
    return nodes.Assembly(text, operands, fragment.place)

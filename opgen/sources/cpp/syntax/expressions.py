"""Parses an expression by precedence. What it does not understand, it passes over."""

from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import (
    ARITHMETIC,
    parse_parameters,
    parse_type,
    pointer_parameters,
)
from opgen.sources.cpp.syntax.nodes import Expression
from opgen.sources.cpp.syntax.tokens import Fragment, is_name

_LEVELS = (
    *("= += -= *= /= %= &= |= ^= <<= >>=", "?", "|| or", "&& and", "|", "^", "&"),
    *("== !=", "< > <= >=", "<< >>", "+ -", "* / %"),
)
_PRECEDENCE = {operator: level for level, row in enumerate(_LEVELS) for operator in row.split()}
_SPELLED = {"or": "||", "and": "&&", "not": "!"}
_PREFIXES = frozenset({"*", "&", "!", "-", "+", "~", "++", "--", "not", "new", "throw"})
_KEYWORDS = _PREFIXES | {"template", "typename"}
_CASTS = frozenset({"static_cast", "reinterpret_cast", "const_cast", "dynamic_cast", "bit_cast"})
_MAX_DEPTH = 30
_MAX_STRING_LENGTH = 1000


def expression(node: Expression) -> Expression:
    """The node itself, or what a fragment parses into, without the brackets round it."""
    while isinstance(node, Fragment):
        if node.parsed is None:
            node.parsed = _lone_name(node) or _ExpressionParser(node).series()
        node = node.parsed
    return node


def _lone_name(fragment: Fragment) -> nodes.Name | None:
    """Most arguments are one name, which needs no parser."""
    tokens, at = fragment.tokens, fragment.start
    if fragment.stop == at + 1 and is_name(text := tokens.texts[at]) and text not in _KEYWORDS:
        return nodes.Name(text, (), None, tokens.places[at], at)
    return None


class _ExpressionParser:
    def __init__(self, fragment: Fragment) -> None:
        self.tokens, self.texts = fragment.tokens, fragment.tokens.texts
        self.at, self.stop = fragment.start, fragment.stop

    def peek(self) -> str:
        return self.texts[self.at] if self.at < self.stop else ""

    def skip(self, *texts: str) -> None:
        """Pass over the next token, if it is one of these."""
        if self.peek() in texts:
            self.at += 1

    def group(self) -> Fragment:
        inside = self.tokens.inside(self.at)
        self.at = inside.stop + 1
        return inside

    def series(self) -> Expression:
        items = []
        while self.peek():
            items.append(self.binary(0, 0))
            self.skip(",", ";", "...")
        return items[0] if len(items) == 1 else nodes.Series(items)

    def binary(self, lowest: int, depth: int) -> Expression:
        place = self.tokens.places[min(self.at, self.stop)]
        left = self.unary(depth)
        while depth < _MAX_DEPTH:
            operator = self.peek()
            is_shift = operator == ">" and self.texts[self.at + 1] == ">"
            level = _PRECEDENCE.get(">>" if is_shift else operator, -1)
            if level < lowest:
                break
            self.at += 2 if is_shift else 1
            if operator == "?":
                chosen = self.binary(0, depth + 1)
                self.skip(":")
                left = nodes.Ternary(left, chosen, self.binary(0, depth + 1))
            elif level == 0:
                left = nodes.Assignment(operator, left, self.binary(0, depth + 1), place)
            else:
                operator = ">>" if is_shift else _SPELLED.get(operator, operator)
                left = nodes.Binary(operator, left, self.binary(level + 1, depth + 1))
        return left

    def unary(self, depth: int) -> Expression:
        text = self.peek()
        if not text:
            return nodes.LiteralExpr("")
        place = self.tokens.places[self.at]
        if text in _PREFIXES and depth < _MAX_DEPTH:
            self.at += 1
            return nodes.Unary(_SPELLED.get(text, text), self.unary(depth + 1), place)
        if text == "(" and depth < _MAX_DEPTH and self.is_cast():
            return nodes.Cast(parse_type(self.group()), self.unary(depth + 1))
        return self.postfix(self.primary(text), place)

    def is_cast(self) -> bool:
        inside = self.tokens.inside(self.at)
        following = self.texts[inside.stop + 1] if inside.stop + 1 < self.stop else ""
        if not following or not is_name(inside.first):
            return False
        if inside.last in ("*", "&", "__restrict__") or inside.last in ARITHMETIC:
            return True
        if inside.last == ")" and following == "&":
            return pointer_parameters(inside) is not None
        is_operand = is_name(following) or following[0].isdigit()
        return (is_operand and following not in _SPELLED) or inside.last.endswith("_t")

    def primary(self, text: str) -> Expression:
        if is_name(text) or text == "::":
            name = self.name()
            if name.name in _CASTS and name.arguments and self.peek() == "(":
                return nodes.Cast(parse_type(name.arguments), self.group())
            return name
        if text == "(":
            return self.group()
        if text == "{":
            return nodes.Braces(self.group().split())
        if text == "[":
            return self.lambda_()
        self.at += 1
        while text[0] == '"' and self.peek().startswith('"'):
            text, self.at = text[:-1][:_MAX_STRING_LENGTH] + self.peek()[1:], self.at + 1
        return nodes.LiteralExpr(text)

    def name(self) -> nodes.Name:
        parts, arguments, start = [], None, self.at
        while True:
            if (text := self.peek()) in ("::", "template", "typename"):
                self.skip("::")
                self.skip("template", "typename")
                text = self.peek()
            if not is_name(text):
                break
            parts.append(text)
            self.at, arguments = self.at + 1, None
            if self.peek() == "<" and (end := self.tokens.template_end(self.at, self.stop)):
                arguments, self.at = Fragment(self.tokens, self.at + 1, end), end + 1
            if self.peek() != "::":
                break
        *scope, name = parts or [""]
        return nodes.Name(name, tuple(scope), arguments, self.tokens.places[start], start)

    def lambda_(self) -> Expression:
        captures, parameters, arrow = self.group(), None, None
        while (text := self.peek()) not in ("{", ";", ""):
            if text == "(" and parameters is None:
                parameters = parse_parameters(self.tokens.inside(self.at))
            elif text == "->" and arrow is None:
                arrow = self.at
            self.at = self.tokens.ends.get(self.at, self.at) + 1
        if text != "{":
            return nodes.LiteralExpr("")
        opening = self.at
        self.group()
        body = Fragment(self.tokens, opening, self.at)
        result = None if arrow is None else Fragment(self.tokens, arrow + 1, opening)
        return nodes.Lambda(parameters or [], body, captures, result)

    def postfix(self, node: Expression, place: int) -> Expression:
        while True:
            text = self.peek()
            if text == "(" or (text == "{" and isinstance(node, nodes.Name)):
                at = node.name.place if isinstance(node, nodes.MemberExpr) else place
                node = nodes.CallExpr(node, self.group().split(), at)
            elif text in (".", "->"):
                self.at += 1
                node = nodes.MemberExpr(node, self.name(), text == "->")
            elif text == "[":
                node = nodes.Index(node, self.group())
            elif text in ("++", "--"):
                self.at += 1
                node = nodes.Unary(text, node, place)
            elif text == "<<<":
                while self.peek() and self.texts[self.at - 3 : self.at + 1] != [">", ">", ">", "("]:
                    self.at = self.tokens.ends.get(self.at, self.at) + 1
            else:
                return node

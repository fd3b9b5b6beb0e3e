"""Just enough of C++ to find calls: tokens, brackets, and the preprocessor's branches."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from opgen.sources.escapes import string_literal
from opgen.sources.text import Literal, SourceFile, Span

REST_OF_LINE = r"(?:[^\\\r\n]++|\\\r?\n|\\)*+"
COMMENT = rf"//{REST_OF_LINE}|/\*.*?(?:\*/|\Z)"
RAW_STRING = r'"(?P<fence>[^\s()\\]{0,16})\(.*?(?:\)(?P=fence)"|\Z)'  # After its `R`.
STRING = r'"(?:[^"\\\r\n]++|\\\r\n|\\.)*+"?'
CHARACTER = r"'(?:\\.|[^'\\\r\n]){1,10}+'"
NUMBER = r"\.?\d(?:[eEpP][-+]|[\w'.])*+"

# A long list of numbers, or of rows of them, is one token, so that a table costs little.
_CELL = rf"[-+]?{NUMBER}"
_GAP = rf"\s++|{COMMENT}"
_ROW = rf"\{{(?:{_CELL}|,|{_GAP}|\{{(?:{_CELL}|,|{_GAP})*+\}})*+\}}"
TABLE = rf",(?:(?:{_GAP})*+(?:{_CELL}|{_ROW})(?:{_GAP})*+,){{32,}}+"

_TOKEN = re.compile(
    rf"""
      (?P<comment>    {COMMENT} )
    | (?P<raw>        (?:u8|[uUL])?R{RAW_STRING} )
    | (?P<string>     (?:u8|[uUL])?{STRING} )
    | (?P<character>  {CHARACTER} )
    | (?P<directive>  (?<![^\r\n])[ \t]*+\#[ \t]*+\w* )
    | (?P<word>       \d[\w'.]* | \w+ )
    | (?P<joint>      \\\r?\n )
    | (?P<table>      {TABLE} )
    | (?P<mark>       :: | -> | \S )
    """,
    re.VERBOSE | re.DOTALL,
)
_REST_OF_LINE = re.compile(REST_OF_LINE)
_CLOSERS = {")": "(", "]": "[", "}": "{"}
# It may follow another tool's comment, or be one line of a block comment.
_WAIVER = re.compile(r"(?:(?://|/\*)[/*!]{0,2}|(?<=[\r\n])[ \t]*+\*?)[ \t]*+opgen:[^\r\n]*")


class Token(NamedTuple):
    """One token, at the offset `start`.

    `branch` is the offset of the `#if` or `#else` that it is under, or else 0. `body` is the index
    of the `{` that it is inside.
    """

    kind: str
    text: str
    start: int
    branch: int
    in_macro: bool
    body: int = -1

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_string(self) -> bool:
        return self.kind in ("string", "raw")

    def literal(self, file: SourceFile) -> Literal:
        opening = self.text.index("(" if self.kind == "raw" else '"') + 1
        closing = opening - self.text.index('"')
        start = self.start + opening
        return string_literal(file, start, max(start, self.end - closing), raw=self.kind == "raw")


@dataclass
class Lexed:
    """A file's tokens. `partners` maps the index of each bracket to that of its other half."""

    tokens: list[Token] = field(default_factory=list)
    partners: dict[int, int] = field(default_factory=dict)
    comments: list[Span] = field(default_factory=list)

    def text(self, index: int) -> str:
        return self.tokens[index].text if 0 <= index < len(self.tokens) else ""

    def arguments_of(self, name: int) -> list[range]:
        """The tokens of each argument, if the token at `name` is called."""
        opening = name + 1
        closing = self.partners.get(opening, opening) if self.text(opening) == "(" else opening
        found, start, at = [], opening + 1, opening + 1
        while at < closing:
            if self.tokens[at].text == ",":
                found.append(range(start, at))
                start = at + 1
            at = max(self.partners.get(at, at), at) + 1
        return [*found, range(start, closing)] if start < closing else found


def lex(file: SourceFile, skipped: Sequence[tuple[int, int]] = ()) -> Lexed:
    """Split a file into tokens, without the `skipped` ranges of offsets, which are in order."""
    lexed, branches = Lexed(), _Branches()
    opened: dict[str, list[int]] = {"(": [], "[": [], "{": []}
    directive_end, is_macro = -1, False
    edges = [0, *chain.from_iterable(skipped), len(file.text)]
    kept = zip(edges[::2], edges[1::2], strict=True)
    for match in chain.from_iterable(_TOKEN.finditer(file.text, *each) for each in kept):
        kind, text, start = match.lastgroup or "", match[0], match.start()
        in_directive = start < directive_end
        if kind == "directive" and not in_directive:
            rest = _REST_OF_LINE.match(file.text, match.end())
            assert rest
            name, directive_end = text.strip(" \t#"), rest.end()
            is_macro = name == "define"
            branches.follow(name, rest[0], match.end())
            if is_macro and not branches.is_dead:
                lexed.tokens.append(Token("define", "#define", start, branches.current, True))
        elif kind == "joint" or branches.is_dead or (in_directive and not is_macro):
            continue
        elif kind == "comment":
            if "opgen:" in text:
                waivers = _WAIVER.finditer(file.text, *match.span())
                lexed.comments += (Span(file, *waiver.span()) for waiver in waivers)
        else:
            index = len(lexed.tokens)
            body = opened["{"][-1] if opened["{"] else -1
            lexed.tokens.append(Token(kind, text, start, branches.current, in_directive, body))
            if text in opened:
                opened[text].append(index)
            elif text in _CLOSERS and opened[_CLOSERS[text]]:
                partner = opened[_CLOSERS[text]].pop()
                lexed.partners[partner], lexed.partners[index] = index, partner
    return lexed


def is_never(condition: str) -> bool:
    """Whether the condition of an `#if` is a literal false."""
    return re.match(r"\s*(?:0|false)\s*(?:$|/[/*])", condition) is not None


class _Branches:
    """Tracks the open `#if` branches. Every branch is read, except that of `#if 0`."""

    def __init__(self) -> None:
        self.open: list[tuple[int, bool]] = []
        self.current, self.is_dead = 0, False

    def follow(self, directive: str, condition: str, offset: int) -> None:
        if directive.startswith(("el", "endif")) and self.open:
            self.open.pop()
        if directive.startswith(("if", "el")):
            is_dead = is_never(condition) or bool(self.open and self.open[-1][1])
            self.open.append((offset, is_dead))
        self.current, self.is_dead = self.open[-1] if self.open else (0, False)

"""Split a schema into tokens, as TorchScript's lexer does."""

import re
from itertools import accumulate, compress

# Words that TorchScript reserves, so that nothing in a schema can be named by them.
KEYWORDS = frozenset(
    {"and", "as", "assert", "break", "class", "continue", "def", "del", "elif", "else", "for"}
    | {"global", "if", "import", "in", "is", "not", "or", "pass", "raise", "return", "while"}
    | {"with", "Ellipsis", "False", "None", "NoneType", "True"}
)

_TOKEN = re.compile(
    r"""(?=\S)(
      [A-Za-z_]\w* | [(),=]
    | 0[xX][0-9a-fA-F]+ | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?j?
    | -> | \.\.\.
    | "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*'
    | \#[^\n]*
    | \S
    )""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)

END = ""


def tokenize(text: str) -> tuple[list[str], list[int]]:
    """The tokens and their offsets. The last token is `END`."""
    pieces = _TOKEN.split(text)  # The blanks and the tokens, in turn.
    tokens, offsets = [*pieces[1::2], END], list(accumulate(map(len, pieces)))[::2]
    if "#" in text:
        kept = [token[:1] != "#" for token in tokens]
        return list(compress(tokens, kept)), list(compress(offsets, kept))
    return tokens, offsets


def is_name(token: str) -> bool:
    return token.isidentifier() and token.isascii() and token not in KEYWORDS


def is_number(token: str) -> bool:
    return token.isascii() and token.removeprefix(".")[:1].isdigit()


def is_string(token: str) -> bool:
    return len(token) > 1 and token[0] in "\"'"

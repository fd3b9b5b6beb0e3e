"""Splits C++ into tokens. Its patterns expect no line to end in a carriage return alone."""

import re
from itertools import accumulate, islice
from operator import sub
from sys import intern

SPLICE = r"\\[ \t]*+\r?\n"  # A line that goes on in the next.
COMMENT = rf"//(?:[^\\\r\n]++|{SPLICE}|\\)*+|/\*.*?(?:\*/|\Z)"
RAW_STRING = r'"(?<=R")(?P<fence>[^\s()\\]{0,16})\(.*?(?:\)(?P=fence)"|\Z)'  # After its `R`.
STRING = r'"(?:[^"\\\r\n]++|\\\r\n|\\.)*+"?'
CHARACTER = r"'(?<![0-9a-fA-F]')(?:\\.|[^'\\\r\n]){1,10}+'"
_NUMBER = r"\.?\d(?:[eEpP][-+]|[\w'.])*+"

# A long list of numbers, or of rows of them, is one token, so that a table costs little.
_CELL = rf"[-+]?{_NUMBER}"
_ROW = rf"\{{(?:{_CELL}|[,\s]|\{{(?:{_CELL}|[,\s])*+\}})*+\}}"
_TABLE = rf",(?:\s*+(?:{_CELL}|{_ROW})\s*+,){{32,}}+"

# `>>` stays two tokens, since it may close two lists of template arguments.
_TOKEN = re.compile(
    rf"\s*+(?:[A-Za-z_$][\w$]*+|[()\[\]{{}};]|{_TABLE}|,|{_NUMBER}|{STRING}"
    r"|::|->|<<<|<<=?|>>=|\+\+|--|&&|\|\||\#\#|\.\.\.|[-+*/%&|^<>=!]=|\S)",
    re.DOTALL,
)


def blanked(text: str) -> str:
    """As many blanks, with quotes round them in place of a string or a character."""
    is_quoted = len(text) > 1 and text[0] in "\"'"
    return '"' + " " * (len(text) - 2) + '"' if is_quoted else " " * len(text)


def tokenize(code: str, text: str, base: int) -> tuple[list[str], list[int]]:
    """The tokens of `code`, and their offsets from `base` on.

    `code` is `text` with its comments, strings and characters `blanked`. The last two are tokens
    as `text` has them.
    """
    padded = _TOKEN.findall(code.rstrip())
    texts = list(map(intern, map(str.lstrip, padded)))
    ends = islice(accumulate(map(len, padded), initial=base), 1, None)
    places = list(map(sub, ends, map(len, texts)))
    if '"' in code:
        for at in [at for at, token in enumerate(texts) if token[0] == '"']:
            texts[at] = text[places[at] - base : places[at] - base + len(texts[at])]
    return texts, places

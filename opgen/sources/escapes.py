"""The value of a C++ or Python string literal, with the place of each character."""

import re
import sys

from opgen.sources.text import Literal, SourceFile

_ESCAPE = re.compile(
    r"\\(?:\r\n|([0-7]{1,3})|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))", re.DOTALL
)
_LETTERS = dict(zip("abfnrtv\\'\"", "\a\b\f\n\r\t\v\\'\"", strict=True)) | {"\n": "", "\r": ""}


def string_literal(file: SourceFile, start: int, end: int, *, raw: bool) -> Literal:
    """Decode the string whose text, without its quotes, lies between `start` and `end`."""
    text = file.text
    if raw or text.find("\\", start, end) < 0:
        return Literal(file, text[start:end], range(start, end + 1))
    pieces: list[str] = []
    offsets: list[int] = []
    for escape in _ESCAPE.finditer(text, start, end):
        value = _value(escape)
        pieces += text[start : escape.start()], value
        offsets += range(start, escape.start() + len(value))
        start = escape.end()
    return Literal(file, "".join([*pieces, text[start:end]]), [*offsets, *range(start, end + 1)])


def _value(escape: re.Match[str]) -> str:
    if escape[5]:
        return _LETTERS.get(escape[5], escape[0])
    if not escape.lastindex:
        return ""
    return chr(min(int(escape[escape.lastindex], 8 if escape[1] else 16), sys.maxunicode))

"""The strings that a file's tokens spell, with the place of each character."""

import re
from collections import Counter

from opgen.schema.parser import MAX_SCHEMA_LENGTH
from opgen.sources.cpp.libraries import PLACEHOLDER, STRING_WRAPPERS, arguments_of
from opgen.sources.cpp.syntax.preprocessor import CppSource
from opgen.sources.cpp.syntax.tokens import Fragment, Tokens
from opgen.sources.escapes import string_literal
from opgen.sources.text import Literal, SourceFile, joined

_PREFIX = re.compile(r"(?:u8|[uUL])?R?")
_MAX_WRAPPERS = 8


class Strings:
    """Reads the strings of one file, whose tokens have its offsets as their places.

    `constants` are what `#define NAME ...` and `name = "...";` stand for, if each is set only once.
    """

    def __init__(self, source: CppSource, tokens: Tokens) -> None:
        self.source = source
        found = [(macro.name, Tokens(*macro.tokens).whole) for macro in source.macros]
        texts = tokens.texts
        for at in tokens.occurrences.get("=", ()):
            end = at + 1
            while texts[end].startswith('"') or _is_prefix(tokens, end):
                end += 1
            name = texts[at - 3] if texts[at - 1] == "]" else texts[at - 1]
            found.append((name, Fragment(tokens, at + 1, end if texts[end] == ";" else at)))
        counts = Counter(name for name, _ in found)
        self.constants = {name: value for name, value in found if counts[name] == 1 and value}

    def of(self, argument: Fragment) -> Literal | None:
        """The string that an argument spells, if it is known without running anything.

        One that is longer than a schema may be is cut off soon after that length.
        """
        end = argument.tokens.places[argument.stop]
        literal = self._spelled(argument, 0)
        # The file may be a template, whose text is filled in later.
        written = self.source.file.text[argument.place : end]
        return None if literal and PLACEHOLDER.search(written + literal.value) else literal

    def _spelled(self, fragment: Fragment, depth: int) -> Literal | None:
        tokens, parts, length, at = fragment.tokens, [], 0, fragment.start
        if depth > _MAX_WRAPPERS:
            return None
        while at < fragment.stop and length <= MAX_SCHEMA_LENGTH:  # Macros can multiply a string.
            text, part = tokens.texts[at], None
            if text.startswith('"'):
                part = literal_at(self.source.file, tokens.places[at], text, tokens.texts[at - 1])
            elif "::" in (text, tokens.texts[at + 1]) or _is_prefix(tokens, at):
                at += 1
                continue
            elif inner := arguments_of(tokens, at):
                is_wrapper = text.isupper() and len(inner) == 1 and self._keeps_text(text)
                if is_wrapper or text in STRING_WRAPPERS:
                    part = self._spelled(inner[0], depth + 1)
                at = tokens.ends[at + 1]
            elif text in self.constants and depth < 2:
                part = self._spelled(self.constants[text], depth + 1)
            if part is None:
                return None
            parts.append(part)
            length += max(len(part.value), 1)
            at += 1
        return joined(parts) if parts else None

    def _keeps_text(self, macro: str) -> bool:
        """Whether a macro leaves its argument as it is, and adds no string of its own."""
        body = self.constants[macro].texts if macro in self.constants else []
        return not any(text.startswith(('"', "#")) for text in body)


def literal_at(file: SourceFile, start: int, token: str, before: str) -> Literal:
    """The value of the string token at an offset. The token before it says whether it is raw."""
    is_raw = before.endswith("R") and bool(_PREFIX.fullmatch(before)) and "(" in token
    quote = token.index("(") + 1 if is_raw else 1
    return string_literal(file, start + quote, start + max(quote, len(token) - quote), raw=is_raw)


def _is_prefix(tokens: Tokens, at: int) -> bool:
    return tokens.texts[at + 1].startswith('"') and bool(_PREFIX.fullmatch(tokens.texts[at]))

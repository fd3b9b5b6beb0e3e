"""A place in a schema's tokens, and the errors that point at it."""

import unicodedata
from collections.abc import Iterator

from opgen.schema import lexer


class SchemaError(ValueError):
    """A schema does not parse. `start` and `end` are the offsets of the fault."""

    def __init__(self, message: str, start: int, end: int) -> None:
        super().__init__(message)
        self.message, self.start, self.end = message, start, end


class Cursor:
    """Steps through the tokens of one schema. `at` is the index of the next one."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.tokens, self.offsets = lexer.tokenize(text)

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Stop once at each item of a bracketed list, for the caller to read it."""
        self.expect(opening)
        if self.skip(closing):
            return
        yield
        while self.skip(","):
            yield
        if not self.skip(closing):
            raise self.unexpected(f"`,` or `{closing}`")

    def name(self, wanted: str) -> str:
        token = self.tokens[self.at]
        if not lexer.is_name(token):
            raise self.unexpected(wanted, ", a reserved word" if token in lexer.KEYWORDS else "")
        self.at += 1
        return token

    def skip(self, token: str) -> bool:
        if self.tokens[self.at] != token:
            return False
        self.at += 1
        return True

    def expect(self, token: str) -> None:
        if not self.skip(token):
            raise self.unexpected(f"`{token}`")

    def last_end(self) -> int:
        return self.offsets[self.at - 1] + len(self.tokens[self.at - 1])

    def unexpected(self, wanted: str, hint: str = "") -> SchemaError:
        token = self.tokens[self.at]
        found = f"`{token}`" if token else "the end of the schema"
        if token in ('"', "'"):
            found = "a string that is not closed"
        elif len(token) == 1 and not token.isascii():  # It may be invisible, or look like another.
            found = f"U+{ord(token):04X} {unicodedata.name(token, '')}".rstrip()
        return self.error(f"expected {wanted}, found {found}{hint}")

    def error(self, message: str, at: int | None = None) -> SchemaError:
        at = self.at if at is None else at
        return SchemaError(message, self.offsets[at], self.offsets[at] + len(self.tokens[at]))

"""The tokens of one definition, and ranges of them that are parsed only when they matter."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

from opgen.sources.cpp import outside

OPENERS = frozenset("([{")
_BRACKETS = frozenset("()[]{}")
_OPENER_OF = {")": "(", "]": "[", "}": "{"}
_AFTER_TEMPLATE = frozenset({"(", "::", "{", "<<<", ",", ")", ";", ":", "}", "...", ""})
_NOT_IN_TEMPLATE = frozenset({";", "=", "+=", "-=", "<<<"})
_SELDOM_IN_TEMPLATE = frozenset({"&&", "||", "?"})
_TELLING = _NOT_IN_TEMPLATE | _SELDOM_IN_TEMPLATE | {"<", ">"}
_PARAMETER_KINDS = frozenset({"typename", "class", "auto", "bool", "int", "size_t"})
_MAX_TEMPLATE_TOKENS = 400
_MAX_SCANNED = 200  # Up to this length, a scan costs less than keeping a set of words.


@lru_cache(maxsize=1 << 16)
def is_name(text: str) -> bool:
    return text[:1].isalpha() or text[:1] in ("_", "$")


class Tokens:
    """Tokens with their places. `ends` leads from an opening bracket to its other half.

    `builds` is the most definitions that one of the macros in them has.
    """

    def __init__(self, texts: list[str], places: list[int], builds: int = 1) -> None:
        self.builds = builds
        # The empty tokens at the end let a parser look ahead, or back from the start.
        self.texts = [*texts, "", "", ""]
        self.places = array("q", places + (places[-1:] or [0]) * 3)
        self.ends: dict[int, int] = {}
        opened: list[int] = []
        for at in [at for at, text in enumerate(texts) if text in _BRACKETS]:
            if texts[at] in OPENERS:
                opened.append(at)
            elif opened and texts[opened[-1]] == _OPENER_OF[texts[at]]:
                self.ends[opened.pop()] = at
        for at in opened:
            self.texts[at] = ";"
        self.whole = Fragment(self, 0, len(texts))

    def inside(self, opening: int) -> Fragment:
        return Fragment(self, opening + 1, self.ends[opening])

    def may_open_template(self, at: int) -> bool:
        """Whether the `<` follows a name, or a lambda's captures as in `[&]<typename T>`."""
        before = self.texts[at - 1]
        return is_name(before) or (before == "]" and self.texts[at + 1] in _PARAMETER_KINDS)

    def template_end(self, opening: int, stop: int, *, is_type: bool = False) -> int | None:
        """The `>` that closes the `<` at `opening`, unless that looks like a comparison."""
        texts, depth, at, is_doubtful = self.texts, 0, opening, False
        for _ in range(_MAX_TEMPLATE_TOKENS):
            text = texts[at]
            if depth and at < stop and text not in _TELLING:
                at = self.ends.get(at, at) + 1
                continue
            is_default = text == "=" and texts[opening - 1] in ("template", "]")
            if at >= stop or (text in _NOT_IN_TEMPLATE and not is_default):
                break
            is_doubtful |= text in _SELDOM_IN_TEMPLATE
            depth += (text == "<" and self.may_open_template(at)) - (text == ">")
            if not depth:
                following = texts[at + 1] if at + 1 < stop else ""
                likely = ("::", "<<<", "") if is_doubtful else _AFTER_TEMPLATE
                return at if is_type or following in likely else None
            at = self.ends.get(at, at) + 1
        return None

    def name_before(self, end: int) -> int:
        """The index of the name before a token, and before any template arguments."""
        texts, at, depth = self.texts, end - 1, 0
        while at > 0 and (depth or texts[at] == ">"):
            if texts[at] in (";", "{", "}") or end - at > _MAX_TEMPLATE_TOKENS:
                return end - 1
            depth += (texts[at] == ">") - (texts[at] == "<")
            at -= 1
        return at

    def statement_end(self, at: int) -> int:
        """The index of the next `;`, or of the bracket that closes round `at`."""
        while self.texts[at] not in (";", ")", "]", "}", ""):
            at = self.ends.get(at, at) + 1
        return at

    def name_start(self, name: int) -> int:
        """Where a name begins, with its qualifiers."""
        while name >= 2 and self.texts[name - 1] == "::":
            name -= 2
        return name

    @cached_property
    def called(self) -> set[str]:
        """The names that are called or launched."""
        texts = self.texts
        launched = {a for a, b in pairwise(texts) if b == "<<<"} if "<<<" in texts else set()
        return launched | {texts[at - 1] for at in self.ends if texts[at] == "("}

    @cached_property
    def mentions(self) -> list[str]:
        """The texts, without each name that is only asked for its size or the like."""
        texts, queries = self.texts.copy(), outside.QUERIES
        for at in [at for at, text in enumerate(texts) if text in queries]:
            if (
                texts[at - 1] in (".", "->")
                and texts[at + 1] in ("(", "<")
                and is_name(texts[at - 2])
            ):
                texts[at - 2] = "."
        return texts

    @cached_property
    def occurrences(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = defaultdict(list)
        for at, text in enumerate(self.whole.texts):
            found[text].append(at)
        return dict(found)


class Fragment:
    """A range of tokens, such as a statement or an argument. It keeps what it was parsed into."""

    __slots__ = ("_words", "parsed", "start", "stop", "tokens")

    def __init__(self, tokens: Tokens, start: int, stop: int) -> None:
        self.tokens, self.start, self.stop = tokens, start, stop if stop > start else start
        self.parsed: Any = None
        self._words: frozenset[str] | None = None

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def texts(self) -> list[str]:
        return self.tokens.texts[self.start : self.stop]

    @property
    def words(self) -> frozenset[str]:
        if self._words is None:
            self._words = frozenset(self.tokens.mentions[self.start : self.stop])
        return self._words

    def names_any(self, variables: Mapping[str, object]) -> bool:
        if self.stop - self.start > _MAX_SCANNED:
            return not self.words.isdisjoint(variables)
        return not variables.keys().isdisjoint(self.tokens.mentions[self.start : self.stop])

    @property
    def first(self) -> str:
        return self.tokens.texts[self.start] if self.stop > self.start else ""

    @property
    def last(self) -> str:
        return self.tokens.texts[self.stop - 1] if self.stop > self.start else ""

    @property
    def place(self) -> int:
        return self.tokens.places[self.start]

    def before(self, at: int) -> Fragment:
        return Fragment(self.tokens, self.start, at)

    def after(self, at: int) -> Fragment:
        return Fragment(self.tokens, at + 1, self.stop)

    def outermost(self, *, is_type: bool = False) -> Iterator[int]:
        """The tokens outside brackets and template arguments, and those that open them."""
        tokens, at = self.tokens, self.start
        texts, ends, stop = tokens.texts, tokens.ends, self.stop
        while at < stop:
            yield at
            if at in ends:
                at = ends[at]
            elif texts[at] == "<" and tokens.may_open_template(at):
                at = tokens.template_end(at, stop, is_type=is_type) or at
            at += 1

    def find(self, text: str, *, is_type: bool = False) -> int | None:
        texts = self.tokens.texts
        return next((at for at in self.outermost(is_type=is_type) if texts[at] == text), None)

    def split(self, separator: str = ",", *, is_type: bool = False) -> list[Fragment]:
        tokens, parts, start = self.tokens, [], self.start
        for at in self.outermost(is_type=is_type) if separator in self.texts else ():
            if tokens.texts[at] == separator:
                parts.append(Fragment(tokens, start, at))
                start = at + 1
        return [*parts, Fragment(tokens, start, self.stop)] if start < self.stop else parts

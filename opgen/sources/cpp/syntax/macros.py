"""Expands a project's own macros, within limits that end recursion and runaway growth."""

import re
from collections.abc import Callable, Container
from itertools import pairwise
from typing import NamedTuple

from opgen.sources.cpp import lexer
from opgen.sources.cpp.syntax.preprocessor import Macro
from opgen.sources.cpp.syntax.tokens import tokenize

Lookup = Callable[[str, int], tuple[Macro, list[str]] | None]

MAX_NESTING = 40
# The charge for a macro that only names another, so that two which name each other soon stop.
_RENAMING_COST = 1000
_MAX_QUOTED_TOKENS, _MAX_QUOTED_LENGTH = 20, 200
_STRING_OR_COMMENT = re.compile(f"({lexer.STRING})|{lexer.COMMENT}", re.DOTALL)


class Run(NamedTuple):
    """Tokens and their places. One from a macro's body has the place where the macro is used."""

    texts: list[str]
    places: list[int]

    def extend(self, other: "Run", start: int = 0, stop: int | None = None) -> None:
        self.texts.extend(other.texts[start:stop])
        self.places.extend(other.places[start:stop])


def body_of(macro: Macro) -> list[str]:
    text = _STRING_OR_COMMENT.sub(r"\1 ", macro.source.text[macro.start : macro.end])
    text = re.sub(r"\\\r?\n", " ", text)
    text = re.sub(r"__VA_OPT__\s*\(([^()]*)\)", r"\1", text)  # A comma too many does no harm.
    return tokenize(text, text, 0)[0]


class Expander:
    """Expands the macros in a run of tokens.

    `names` are all macros, and `lookup` gives the one that a name means here, with its body.
    `budget` counts down the tokens that may still be made. At 0, macros are left as they are.
    """

    def __init__(self, names: Container[str], lookup: Lookup, budget: int) -> None:
        self.names, self.lookup, self.budget = names, lookup, budget

    def expand(self, run: Run, active: frozenset[str] = frozenset(), depth: int = 0) -> Run:
        names = self.names
        uses = [at for at, text in enumerate(run.texts) if text in names]
        if not uses or depth > MAX_NESTING:
            return run
        result, done = Run([], []), 0
        for at in uses:
            if at < done:
                continue
            result.extend(run, done, at + 1)
            done = at + 1
            # What a macro expands to may name another, whose arguments follow.
            while (end := self._replace_last(result, run, done, active, depth)) is not None:
                done, took_arguments = end, end > done
                is_called = run.texts[done : done + 1] == ["("]
                if not (is_called and (took_arguments or self._charge(_RENAMING_COST))):
                    break
        result.extend(run, done)
        return result

    def _replace_last(
        self, result: Run, run: Run, at: int, active: frozenset[str], depth: int
    ) -> int | None:
        """Expand the macro that ends `result`, and return where `run` goes on after it."""
        if not result.texts or self.budget <= 0 or result.texts[-1] in active:
            return None
        place = result.places[-1]
        if not (found := self.lookup(result.texts[-1], place)):
            return None
        macro, body = found
        arguments: dict[str, Run] = {}
        if macro.parameters is not None:
            if run.texts[at : at + 1] != ["("]:
                return None
            if not (given := _arguments(run, at, macro.parameters)):
                self._charge(len(run.texts))
                return None
            arguments, at = given
        replaced = self._substitute(body, arguments, place, active, depth)
        del result.texts[-1], result.places[-1]
        result.extend(self.expand(replaced, active | {macro.name}, depth + 1))
        return at

    def _substitute(
        self,
        body: list[str],
        arguments: dict[str, Run],
        place: int,
        active: frozenset[str],
        depth: int,
    ) -> Run:
        result, expanded = Run([], []), dict[str, Run]()
        self._charge(len(body) + 1)
        for before, text, after in zip(["", *body], body, [*body[1:], ""], strict=False):
            if text not in arguments and before != "##":
                if text != "##" and not (text == "#" and after in arguments):
                    result.texts.append(text)
                    result.places.append(place)
                continue
            if self.budget <= 0:
                continue
            part = arguments.get(text) or Run([text], [place])
            if before == "#":
                part = Run([_stringified(part.texts)], [place])
            elif "##" not in (before, after):
                is_repeated = text in expanded
                if not is_repeated:
                    expanded[text] = self.expand(part, active, depth + 1)
                part = expanded[text]
                # A dispatch macro repeats its lambda for each dtype, and one copy says it all.
                if is_repeated and part.texts[:1] == ["["]:
                    part = Run(["0"], [place])
            pastes = before == "##" and _can_paste(result.texts[-1:] + part.texts[:1])
            if pastes:
                result.texts[-1] += part.texts[0]
            result.extend(part, 1 if pastes else 0)
            self._charge(len(part.texts) // 4 + 1)
        return result

    def _charge(self, tokens: int) -> bool:
        self.budget -= tokens
        return self.budget > 0


def _stringified(texts: list[str]) -> str:
    """The string that `#` makes of an argument, cut short if it is long."""
    text = "".join(texts[:_MAX_QUOTED_TOKENS]).replace('"', "")
    return f'"{text[:_MAX_QUOTED_LENGTH]}"'


def _can_paste(pair: list[str]) -> bool:
    return len(pair) == 2 and re.fullmatch(r"[\w$]{1,500}", "".join(pair)) is not None


def _arguments(run: Run, opening: int, names: tuple[str, ...]) -> tuple[dict[str, Run], int] | None:
    """What each parameter is given, and the index after the closing bracket."""
    texts, depth, cuts = run.texts, 0, [opening]
    is_variadic = bool(names) and names[-1].endswith("...")
    for at in range(opening, len(texts)):
        text = texts[at]
        if text == "(":
            depth += 1
        elif text == "," and depth == 1 and not (is_variadic and len(cuts) == len(names)):
            cuts.append(at)
        elif text == ")" and depth > 1:
            depth -= 1
        elif text == ")":
            cuts += [at] * (len(names) + 1)  # The parameters that are left get nothing.
            arguments = {}
            for name, (before, end) in zip(names, pairwise(cuts), strict=False):
                given = Run(texts[before + 1 : end], run.places[before + 1 : end])
                arguments[name.removesuffix("...") or "__VA_ARGS__"] = given
            return arguments, at + 1
    return None

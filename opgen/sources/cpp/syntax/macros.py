"""Expands a project's own macros, within limits that end recursion and runaway growth."""

import re
from collections.abc import Callable, Container
from itertools import pairwise
from typing import NamedTuple

from opgen.sources.cpp.syntax.preprocessor import Macro

Lookup = Callable[[str, int], Macro | None]

MAX_NESTING = 40
# The charge for a macro that only names another, so that two which name each other soon stop.
_RENAMING_COST = 1000
_MAX_QUOTED_TOKENS, _MAX_QUOTED_LENGTH = 200, 2000


class TokenRun(NamedTuple):
    """Tokens and their places. One from a macro's body has the place where the macro is used."""

    texts: list[str]
    places: list[int]

    def extend(self, other: "TokenRun", start: int = 0, stop: int | None = None) -> None:
        self.texts.extend(other.texts[start:stop])
        self.places.extend(other.places[start:stop])


class Expander:
    """Expands the macros in a run of tokens.

    `names` are all macros, and `lookup` gives the one that a name means here.
    `budget` counts down the tokens that may still be made. At 0, macros are left as they are,
    and `stop` has the place of the first, with the reason.
    """

    def __init__(self, names: Container[str], lookup: Lookup, budget: int) -> None:
        self.names, self.lookup, self.budget = names, lookup, budget
        self.stop: tuple[int, str] | None = None

    def expand(
        self, run: TokenRun, active: frozenset[str] = frozenset(), depth: int = 0
    ) -> TokenRun:
        names = self.names
        uses = [at for at, text in enumerate(run.texts) if text in names]
        if not uses:
            return run
        if depth > MAX_NESTING:
            self._stop(run.places[uses[0]], f"macros nest more than {MAX_NESTING} deep")
            return run
        result, done = TokenRun([], []), 0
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
        self, result: TokenRun, run: TokenRun, at: int, active: frozenset[str], depth: int
    ) -> int | None:
        """Expand the macro that ends `result`, and return where `run` goes on after it."""
        if not result.texts or result.texts[-1] in active:
            return None
        place = result.places[-1]
        if not (macro := self.lookup(result.texts[-1], place)) or self._is_spent(place):
            return None
        arguments: dict[str, TokenRun] = {}
        if macro.parameters is not None:
            if run.texts[at : at + 1] != ["("]:
                return None
            if not (given := _arguments(run, at, macro.parameters)):
                self._charge(len(run.texts))
                return None
            arguments, at = given
        replaced = self._substitute(
            _without_options(macro.tokens[0]), arguments, place, active, depth
        )
        del result.texts[-1], result.places[-1]
        result.extend(self.expand(replaced, active | {macro.name}, depth + 1))
        return at

    def _substitute(
        self,
        body: list[str],
        arguments: dict[str, TokenRun],
        place: int,
        active: frozenset[str],
        depth: int,
    ) -> TokenRun:
        result, expanded = TokenRun([], []), dict[str, TokenRun]()
        self._charge(len(body) + 1)
        for before, text, after in zip(["", *body], body, [*body[1:], ""], strict=False):
            if text not in arguments and before != "##":
                if text != "##" and not (text == "#" and after in arguments):
                    result.texts.append(text)
                    result.places.append(place)
                continue
            if self._is_spent(place):
                continue
            part = arguments.get(text) or TokenRun([text], [place])
            if before == "#":
                part = TokenRun([_stringified(part.texts)], [place])
            elif "##" not in (before, after):
                is_repeated = text in expanded
                if not is_repeated:
                    expanded[text] = self.expand(part, active, depth + 1)
                part = expanded[text]
                # A dispatch macro repeats its lambda for each dtype, and one copy says it all.
                if is_repeated and part.texts[:1] == ["["]:
                    part = TokenRun(["0"], [place])
            pastes = before == "##" and _can_paste(result.texts[-1:] + part.texts[:1])
            if pastes:
                result.texts[-1] += part.texts[0]
            result.extend(part, 1 if pastes else 0)
            self._charge(len(part.texts) // 4 + 1)
        return result

    def _is_spent(self, place: int) -> bool:
        if self.budget <= 0:
            self._stop(place, "macros expand to too many tokens")
        return self.budget <= 0

    def _stop(self, place: int, reason: str) -> None:
        self.stop = self.stop or (place, reason)

    def _charge(self, tokens: int) -> bool:
        self.budget -= tokens
        return self.budget > 0


def _without_options(body: list[str]) -> list[str]:
    """The body with what each `__VA_OPT__` has in its place. A comma too many does no harm."""
    while "__VA_OPT__" in body:
        at = body.index("__VA_OPT__")
        end = body.index(")", at) if ")" in body[at:] else len(body)
        body = body[:at] + body[at + 2 : end] + body[end + 1 :]
    return body


def _stringified(texts: list[str]) -> str:
    """The string that `#` makes of an argument, cut short if it is long."""
    spaced = " ".join(texts[:_MAX_QUOTED_TOKENS]).replace('"', "")
    text = re.sub(r"(?<![\w,?!)\]]) | (?!\w)", "", spaced)
    return f'"{text[:_MAX_QUOTED_LENGTH]}"'


def _can_paste(pair: list[str]) -> bool:
    return len(pair) == 2 and re.fullmatch(r"[\w$]{1,500}", "".join(pair)) is not None


def _arguments(
    run: TokenRun, opening: int, names: tuple[str, ...]
) -> tuple[dict[str, TokenRun], int] | None:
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
                given = TokenRun(texts[before + 1 : end], run.places[before + 1 : end])
                arguments[name.removesuffix("...") or "__VA_ARGS__"] = given
            return arguments, at + 1
    return None

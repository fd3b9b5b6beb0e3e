"""The arms of a file's `#if`s, and the readings of the file that between them have every arm.

Arms that are whole statements are read together. Where they are not, as when each opens the same
loop, they would unbalance the code, so each goes into a reading of its own.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

MAX_READINGS = 16
_MAX_NESTING = 64  # The arms of a deeper `#if` are all read together.
_NEVER = re.compile(r"\s*(?:0|false)\s*(?:$|/[/*])")


@dataclass(eq=False)
class Arm:
    """The code between two directives, or the whole file. That of `#if 0` is dead.

    `readings` is how many it takes to have every arm inside it.
    """

    start: int
    end: int
    is_dead: bool = False
    conditionals: list[Conditional] = field(default_factory=list)
    readings: int = 1


@dataclass(eq=False)
class Conditional:
    """The arms from an `#if` to its `#endif`. With `is_choice`, a reading has only one of them."""

    arms: list[Arm] = field(default_factory=list)
    is_choice: bool = False


class Arms:
    """The arms of one file. Each of `directives` has the directive's name as a group."""

    def __init__(self, code: str, directives: Sequence[re.Match[str]]) -> None:
        self._code, self.whole = code, Arm(0, len(code))
        self._starts, self._innermost = [0], [self.whole]
        self._open = [self.whole]
        too_deep = 0
        for found in directives:
            name = found["directive"]
            if too_deep or (name.startswith("if") and len(self._open) > _MAX_NESTING):
                too_deep += name.startswith("if") - (name == "endif")
            elif name.startswith("if") or len(self._open) > 1:
                self._follow(name, found)

    def _follow(self, name: str, directive: re.Match[str]) -> None:
        if name.startswith("if"):
            self._open[-1].conditionals.append(Conditional())
        else:
            self._open.pop().end = directive.start()
        outer = self._open[-1]
        if name == "endif":
            self._close(outer.conditionals[-1], outer)
        else:
            is_never = _NEVER.match(directive.string, directive.end("directive"), directive.end())
            arm = Arm(directive.end(), len(self._code), outer.is_dead or bool(is_never))
            outer.conditionals[-1].arms.append(arm)
            self._open.append(arm)
        self._starts.append(directive.end())
        self._innermost.append(self._open[-1])

    def _close(self, conditional: Conditional, outer: Arm) -> None:
        live = [arm for arm in conditional.arms if not arm.is_dead]
        if len(conditional.arms) == len(live) == 1 and self._is_item(live[0]):
            conditional.arms.append(Arm(live[0].end, live[0].end))
            live, conditional.is_choice = conditional.arms, True
        elif len(live) > 1:
            conditional.is_choice = not all(map(self._is_whole, live))
        counts = [arm.readings for arm in live]
        needed = sum(counts) if conditional.is_choice else max(counts, default=1)
        outer.readings = max(outer.readings, needed)

    def _is_whole(self, arm: Arm) -> bool:
        code = self._code[arm.start : arm.end]
        is_balanced = all(code.count(left) == code.count(right) for left, right in ("{}", "()"))
        return is_balanced and (";" in code or "}" in code or not code.strip())

    def _is_item(self, arm: Arm) -> bool:
        """Whether it adds to a string or to a list of parameters, which differs without it."""
        if self._code.find(";", arm.start, arm.end) >= 0:
            return False
        code = self._code[arm.start : arm.end].strip()
        return code.startswith((",", '"')) or code.endswith(",")

    def at(self, offset: int) -> Arm:
        """The innermost arm that holds an offset."""
        return self._innermost[bisect_right(self._starts, offset) - 1]

    def reading(self, number: int) -> str:
        """The code with blanks for the arms that one reading leaves out."""
        parts, at = list[str](), 0
        for arm in sorted(_left_out(self.whole, number), key=lambda arm: arm.start):
            parts += self._code[at : arm.start], " " * (arm.end - arm.start)
            at = arm.end
        return "".join([*parts, self._code[at:]])

    def first_unread(self) -> Arm | None:
        """An arm that is in none of the first `MAX_READINGS` readings."""
        if self.whole.readings <= MAX_READINGS:
            return None
        always = set.intersection(*(set(_left_out(self.whole, n)) for n in range(MAX_READINGS)))
        live = (arm for arm in always if not arm.is_dead)
        return min(live, key=lambda arm: arm.start, default=self.whole)


def _left_out(outer: Arm, number: int) -> Iterator[Arm]:
    """The arms inside `outer` that a reading does not have."""
    for conditional in outer.conditionals:
        live = [arm for arm in conditional.arms if not arm.is_dead]
        yield from (arm for arm in conditional.arms if arm.is_dead)
        # The readings of a choice are those of its first arm, then those of the next.
        own = number % sum(arm.readings for arm in live) if conditional.is_choice else number
        for arm in live:
            if not conditional.is_choice or 0 <= own < arm.readings:
                yield from _left_out(arm, own)
            else:
                yield arm
            if conditional.is_choice:
                own -= arm.readings

"""Tells how control leaves a statement, from its syntax alone."""

import re
from enum import IntEnum

from opgen.sources.cpp import outside
from opgen.sources.cpp.flow.constants import constant, truth
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.statements import statement
from opgen.sources.cpp.syntax.tokens import Fragment

JUMPS = frozenset({"break", "continue", "goto"})
_END_OF_BRANCH = re.compile(r"#[ \t]*+(?:el|endif)")
_MAX_DEPTH = 6


class Exit(IntEnum):
    """The nearest place at which control may go on after a statement."""

    NEXT = 0
    JUMP = 1  # Elsewhere in the function.
    RETURN = 2
    FAILURE = 3


_KEYWORDS = {"break": Exit.JUMP, "continue": Exit.JUMP, "return": Exit.RETURN}


def exit_of(fragment: Fragment, routine: Routine, depth: int = 0) -> Exit:
    if fragment.first in _KEYWORDS:
        return _KEYWORDS[fragment.first]
    if fragment.first == "throw":
        return Exit.FAILURE
    match statement(fragment) if depth < _MAX_DEPTH else None:
        case nodes.Compound([*_, _] as statements):
            last = _last(statements)
            # A statement under an `#if` is missing from some builds.
            if is_divided(last.place, fragment, routine):
                return Exit.NEXT
            found = exit_of(last, routine, depth + 1)
            if not JUMPS.isdisjoint(fragment.words):
                return Exit.NEXT if fragment.first == "do" else min(found, Exit.JUMP)
            return min(found, Exit.RETURN) if "return" in fragment.words else found
        case nodes.If(arms) if _is_exhaustive(arms, routine):
            return min(exit_of(body, routine, depth + 1) for _, body in arms)
        case nodes.CallExpr(nodes.Name(name), arguments) if _fails(name, arguments, routine):
            return Exit.FAILURE
    return Exit.NEXT


def is_divided(start: int, fragment: Fragment, routine: Routine) -> bool:
    """Whether a branch of an `#if` ends between a place and the end of the fragment."""
    source, end = routine.function.source, fragment.tokens.places[fragment.stop - 1]
    return bool(_END_OF_BRANCH.search(source.text, start - source.base, end - source.base))


def may_return_early(body: Fragment) -> bool:
    """Whether a function may return before its last statement."""
    if "return" not in body.words or not isinstance(block := statement(body), nodes.Compound):
        return False
    *earlier, last = block.statements or [body]
    return any("return" in each.words for each in earlier) or "return" in last.texts[1:]


def _last(statements: list[Fragment]) -> Fragment:
    """The last statement. The `while` of a `do` is parsed as one of its own."""
    is_loop = [each.first for each in statements[-2:]] == ["do", "while"]
    return statements[-2 if is_loop else -1]


def _is_exhaustive(arms: list[tuple[Fragment | None, Fragment]], routine: Routine) -> bool:
    head = arms[-1][0]
    return head is None or truth(constant(head, routine, {})) is True


def _fails(name: str, arguments: list[Fragment], routine: Routine) -> bool:
    if arguments and outside.is_a("functions", "checking", name):
        return truth(constant(arguments[0], routine, {})) is False
    return outside.is_a("functions", "failing", name)

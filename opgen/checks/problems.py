"""Report what a reader could not read."""

from collections.abc import Iterable, Iterator

from opgen.checks.rule import Finding
from opgen.sources.contents import Problem


def reported(problems: Iterable[Problem], rule: str) -> Iterator[Finding]:
    for problem in problems:
        if problem.rule == rule:
            yield Finding(None, None, problem.message, span=problem.span, about=problem.op)

"""What a predicate is, and the cases on which one is tried."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from opgen.fuzz.replay import Replay
from opgen.inputs.case import Case
from opgen.inputs.edits import Edit, Facet

# A predicate lists no more values than this.
MOST_NAMED = 3


class Predicate(NamedTuple):
    text: str
    holds: Callable[[Case], bool]


class Neighbourhood:
    """The cases one edit away from a minimal failing `case`. `passing` are those that do not fail.

    Minimizing has made ordinary all that it could, so only the rest is looked into.
    """

    def __init__(self, case: Case, replay: Replay) -> None:
        self.case, self.replay, self.domain = case, replay, replay.domain
        self.mutator = replay.context.mutator
        self.passing: list[Case] = []

    def split(
        self, facet: Facet, names: tuple[str, ...], values: Sequence[Any]
    ) -> tuple[list[Any], list[Any]]:
        """The values with which the effect holds, and those with which it is lost."""
        cases = [Edit(facet, names, value).apply(self.case) for value in values]
        verdicts = self.replay.verdicts(cases)
        self.passing += (
            case for case, shows in zip(cases, verdicts, strict=True) if shows is False
        )
        pairs = list(zip(values, verdicts, strict=True))
        return [v for v, shows in pairs if shows], [v for v, shows in pairs if shows is False]


def either(words: Iterable[str]) -> str:
    *others, last = words
    return " or ".join(filter(None, (", ".join(others), last)))

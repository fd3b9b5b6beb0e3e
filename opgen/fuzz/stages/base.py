"""What a stage is."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import islice
from typing import NamedTuple, TypeVar

from opgen.detectors.observation import Depth
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry
from opgen.inputs.case import Case

T = TypeVar("T")
# A batch has been run by the time that the stage is asked for the next, so it can look at that.
Batches = Iterator[Sequence[Case]]

# A search wastes the rest of the batch in which it succeeds.
SEARCH_BATCH = 8


class Phase(IntEnum):
    """A stage waits until those of earlier phases have nothing to propose."""

    GUESS = 0
    SIMPLIFY = 1
    EXTEND = 2
    MUTATE = 3
    REPAIR = 4
    SEARCH = 5
    EXPLORE = 6
    COMBINE = 7
    FINISH = 8


class Stage(NamedTuple):
    """`propose` is called once for each entry of the corpus that the stage `takes`.

    Within a phase, a stage gets calls in proportion to its `weight`. One that `keeps_work` proposes
    calls that have no more to compute than their entry had.
    """

    name: str
    phase: Phase
    takes: Callable[[Entry, Context], bool]
    propose: Callable[[Entry, Context], Batches]
    depth: Depth = Depth.THOROUGH
    weight: float = 1.0
    keeps_work: bool = False


def is_origin(entry: Entry, context: Context) -> bool:
    """Whether it is the blank entry from which the search for a first input starts."""
    return bool(entry.goal) and entry is context.corpus[0]


def is_rejected(entry: Entry, context: Context) -> bool:
    return bool(entry.goal) and entry is not context.corpus[0] and not entry.is_repeat


def is_seed(entry: Entry, context: Context) -> bool:
    return bool(entry.reached)


def is_first_seed(entry: Entry, context: Context) -> bool:
    return bool(entry.reached) and entry is context.seeds[0]


def batched(items: Iterable[T], size: int = SEARCH_BATCH) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch

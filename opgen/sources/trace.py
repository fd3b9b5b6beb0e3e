"""A write that was found by reading a kernel, in any language."""

from enum import Enum, auto
from typing import NamedTuple

from opgen.sources.op import Op
from opgen.sources.text import Span


class TraceStep(NamedTuple):
    """One place on the way from an argument to its write, and what happens to it there."""

    span: Span
    message: str


class Subject(Enum):
    """What is written. All but the first are written by the backward pass of a Function."""

    ARGUMENT = auto()
    GRADIENT = auto()
    SAVED_INPUT = auto()
    SAVED_TENSOR = auto()


class TracedWrite(NamedTuple):
    """The path by which an op writes one of its arguments, declared or not.

    The first step is the kernel's parameter, and the last is the write.
    """

    op: Op
    argument: str
    steps: tuple[TraceStep, ...]
    subject: Subject = Subject.ARGUMENT
    is_marked_dirty: bool = False


class Limit(NamedTuple):
    """A place where a tracer stopped at one of its limits, so that a write may lie beyond it.

    `reason` completes "tracing stopped here, since", as in "calls nest more than 16 deep".
    """

    span: Span
    reason: str

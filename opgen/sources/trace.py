"""A write that was found by reading a kernel, in any language."""

from typing import NamedTuple

from opgen.sources.op import Op
from opgen.sources.text import Span


class Step(NamedTuple):
    """One place on the way from an argument to its write, and what happens to it there."""

    span: Span
    message: str


class TracedWrite(NamedTuple):
    """The path by which an op writes one of its schema's arguments, declared or not.

    The first step is the kernel's parameter, and the last is the write.
    """

    op: Op
    argument: str
    steps: tuple[Step, ...]


class Limit(NamedTuple):
    """A place where a tracer stopped at one of its limits, so that a write may lie beyond it.

    `reason` completes "tracing stopped here, since", as in "calls nest more than 16 deep".
    """

    span: Span
    reason: str

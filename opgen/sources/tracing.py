"""The writes that the kernels' source shows, from each language's tracer."""

from collections.abc import Iterator

from opgen.sources.registry import Registry
from opgen.sources.trace import TracedWrite


def traced_writes(registry: Registry) -> Iterator[TracedWrite]:
    """An argument may come more than once. That it does not come proves nothing."""
    yield from ()

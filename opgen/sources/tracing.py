"""The writes that the kernels' source shows, from each language's tracer."""

from collections.abc import Iterator

from opgen.sources.cpp import has_cpp_kernels
from opgen.sources.registry import Registry
from opgen.sources.trace import TracedWrite


def traced_writes(registry: Registry) -> Iterator[TracedWrite]:
    """Every write of an argument that the kernels' source shows.

    An argument may come more than once. One that does not come may still be written.
    """
    if has_cpp_kernels(registry):
        from opgen.sources.cpp.writes import cpp_writes

        yield from cpp_writes(registry)
    if any(contents.python_kernels for contents in registry.files):
        from opgen.sources.python.tracing.kernels import python_writes

        yield from python_writes(registry)

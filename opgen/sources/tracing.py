"""What tracing the kernels' source shows, in every language."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from opgen.sources.cpp import has_cpp_kernels
from opgen.sources.op import Op, OpKind
from opgen.sources.registry import Registry
from opgen.sources.text import Span
from opgen.sources.trace import Limit, Subject, TracedWrite


@dataclass
class Traces:
    """The writes that were found, where a tracer stopped, and the kernels that no op reaches.

    An argument may be written more than once. One that is not listed may still be written.
    """

    writes: list[TracedWrite] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    unreached: list[Span] = field(default_factory=list)

    def written_arguments(self) -> dict[Op, set[str]]:
        written: dict[Op, set[str]] = {}
        for write in self.writes:
            if write.subject is Subject.ARGUMENT:
                written.setdefault(write.op, set()).add(write.argument)
        return written


_TRACES: WeakKeyDictionary[Registry, Traces] = WeakKeyDictionary()


def traces_of(registry: Registry) -> Traces:
    if registry not in _TRACES:
        traces = Traces()
        _trace_python(registry, traces)
        _trace_cpp(registry, traces)  # Last, since Python's calls lead to more of it.
        _TRACES[registry] = traces
    return _TRACES[registry]


def _trace_python(registry: Registry, traces: Traces) -> None:
    if modules := [contents.module for contents in registry.files if contents.module]:
        from opgen.sources.python.tracing.kernels import trace_python

        writes, limits, unreached = trace_python(registry, modules)
        traces.writes += writes
        traces.limits += limits
        traces.unreached += unreached


def _trace_cpp(registry: Registry, traces: Traces) -> None:
    if has_cpp_kernels(registry):
        from opgen.sources.cpp.launches import unreached_kernels
        from opgen.sources.cpp.writes import cpp_writes, limits, op_writes

        traces.writes[:0] = cpp_writes(registry)
        for op in registry.schemaless:
            if op.kind is OpKind.BOUND_FUNCTION:
                traces.writes += op_writes(registry, op)
        traces.unreached += unreached_kernels(registry)
        traces.limits += limits(registry)

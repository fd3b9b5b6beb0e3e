"""The launches that each op leads to: on which stream, and whether a device guard is set."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from opgen.sources.cpp import outside
from opgen.sources.cpp.analysis import Analysis
from opgen.sources.cpp.callgraph import CallGraph, Edge
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.streams import DEFAULT, Queued, guarded, queued, stream_of
from opgen.sources.cpp.writes import quoted
from opgen.sources.op import Op, OpKind
from opgen.sources.registry import Registry
from opgen.sources.text import Span
from opgen.sources.trace import TraceStep

MAX_CALL_DEPTH = 100
_MAX_PATHS = 8  # That are kept for each function and fault.


class _Path(NamedTuple):
    """The calls that lead to some work for the device, each as its place and its callee's name."""

    calls: tuple[tuple[int, str], ...]
    work: Queued

    def after(self, caller: Routine, edge: Edge) -> _Path:
        call = caller.body.tokens.places[edge.at], edge.target.shown
        return _Path((call, *self.calls), self.work)


@dataclass
class _Summary:
    """The work that a function queues, by where it is queued.

    `streams` has the paths for `DEFAULT`, and for the position of each parameter that is a stream.
    """

    streams: dict[int, dict[int, _Path]] = field(default_factory=dict)
    unguarded: dict[int, _Path] = field(default_factory=dict)
    sets_device: bool = False

    def queue(self, stream: int | None, path: _Path) -> None:
        if stream is not None:
            _keep(self.streams.setdefault(stream, {}), path)


class TracedLaunch(NamedTuple):
    """Work that an op queues. `steps` lead to it from the op's function, and `others` are alike."""

    op: Op
    what: str
    steps: tuple[TraceStep, ...]
    others: tuple[Span, ...]


def on_default_stream(registry: Registry) -> Iterator[TracedLaunch]:
    """For each op that has any, the work that goes to the default stream."""
    for op, summaries in _summaries(registry):
        paths = [path for each in summaries for path in each.streams.get(DEFAULT, {}).values()]
        if paths and _uses_torch(registry, op):
            yield _launch(registry, op, paths)


def unguarded(registry: Registry) -> Iterator[TracedLaunch]:
    """For each op that takes a tensor, the launches before which nothing sets the device."""
    for op, summaries in _summaries(registry):
        paths = [path for each in summaries for path in each.unguarded.values()]
        if paths and any(argument.is_tensor for argument in op.schema.arguments):
            yield _launch(registry, op, paths)


def unreached_kernels(registry: Registry) -> list[Span]:
    """The name of each `__global__` function that no op leads to."""
    analysis = Analysis.of(registry)
    if not analysis.program.kernels:
        return []
    roots = [kernel for op in _ops(registry) for kernel in analysis.kernels(op)]
    # One instance or overload of a kernel stands for the others in its file.
    reached = {(r.name, r.function.source.home) for r in analysis.calls.reached(roots)}
    left = {(f.name, f.source.home): f for f in reversed(analysis.program.kernels)}
    places = (analysis.lookup.routine(left[key]).place for key in left.keys() - reached)
    return list(map(analysis.program.span, sorted(places)))


def _uses_torch(registry: Registry, op: Op) -> bool:
    """Whether it has a schema, or takes or returns a tensor. Others have no current stream."""
    if op.kind is OpKind.SCHEMA or any(argument.is_tensor for argument in op.schema.arguments):
        return True
    return any("Tensor" in kernel.head.texts for kernel in Analysis.of(registry).kernels(op))


def _ops(registry: Registry) -> list[Op]:
    return [*(op for op in registry.ops if op.literal), *Analysis.of(registry).exported]


def _summaries(registry: Registry) -> Iterator[tuple[Op, list[_Summary]]]:
    analysis = Analysis.of(registry)
    if analysis.program.kernels or any(outside.may_queue(s.text) for s in analysis.program.sources):
        walk = _LaunchWalk(analysis.calls)
        for op in _ops(registry):
            yield op, [walk.summary(kernel, 0) for kernel in analysis.kernels(op)]


def _launch(registry: Registry, op: Op, paths: Sequence[_Path]) -> TracedLaunch:
    span = Analysis.of(registry).program.span
    first = min(paths, key=lambda path: not path.work.is_launch)
    steps = [TraceStep(span(place), f"it calls {callee}") for place, callee in first.calls]
    last = span(first.work.place)
    steps.append(TraceStep(last, f"`{quoted(last)}`"))
    others = sorted({path.work.place for path in paths} - {first.work.place})
    return TracedLaunch(op, first.work.what, tuple(steps), tuple(map(span, others)))


def _keep(paths: dict[int, _Path], path: _Path) -> None:
    if len(paths) < _MAX_PATHS:
        paths.setdefault(path.work.place, path)


class _LaunchWalk:
    def __init__(self, calls: CallGraph) -> None:
        self.calls = calls
        self.known: dict[Routine, _Summary] = {}

    def summary(self, routine: Routine, depth: int) -> _Summary:
        if routine in self.known:
            return self.known[routine]
        if depth > MAX_CALL_DEPTH:
            routine.program.stop(routine.place, f"calls nest more than {MAX_CALL_DEPTH} deep")
            return _Summary()
        self.known[routine], summary = _Summary(), _Summary()  # A recursive call gets the first.
        for build in () if routine.is_kernel else (routine, *routine.other_builds):
            self._add(summary, build, depth)
        self.known[routine] = summary
        return summary

    def _add(self, summary: _Summary, routine: Routine, depth: int) -> None:
        callees = [(e, self.summary(e.target, depth + 1)) for e in self.calls.edges(routine)]
        setting = [edge.at for edge, callee in callees if callee.sets_device]
        guards = guarded(routine, setting)
        summary.sets_device |= guards.outlasts
        for work in queued(routine):
            summary.queue(work.stream, _Path((), work))
            if work.is_launch and not guards.covers(work.at):
                _keep(summary.unguarded, _Path((), work))
        # Where one overload takes an argument as its stream, no other falls back on a default.
        given = {e.at for e, callee in callees if any(_is_given(e, at) for at in callee.streams)}
        for edge, callee in callees:
            for position, paths in callee.streams.items():
                if edge.at in given and position != DEFAULT and not _is_given(edge, position):
                    continue
                stream = DEFAULT if position == DEFAULT else _passed(routine, edge, position)
                for path in paths.values():
                    summary.queue(stream, path.after(routine, edge))
            # Autograd sets the device before it calls a `backward`.
            is_backward = edge.target.name == "backward" and edge.arguments is None
            for path in () if is_backward or guards.covers(edge.at) else callee.unguarded.values():
                _keep(summary.unguarded, path.after(routine, edge))


def _is_given(edge: Edge, position: int) -> bool:
    return 0 <= position < len(edge.arguments or ())


def _passed(caller: Routine, edge: Edge, position: int) -> int | None:
    """The stream that a call gives to one of the callee's parameters."""
    if edge.arguments is None or any(each.last == "..." for each in edge.arguments[:position]):
        return None
    if position < len(edge.arguments):
        return stream_of(edge.arguments[position], caller)
    default = edge.target.parameters[position].value
    return DEFAULT if default and stream_of(default, edge.target) == DEFAULT else None

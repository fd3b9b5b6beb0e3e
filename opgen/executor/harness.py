"""Run the cases of one op in this process: build each, make the call, and apply the detectors."""

import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from textwrap import shorten
from typing import Any, Self

import numpy as np

from opgen.backends.base import Arguments, Keywords, UnreadableTensorError
from opgen.backends.builder import UnbuildableError
from opgen.detectors.base import Depth, Detector
from opgen.detectors.baseline import baseline_of, fitted_outs, twin_baseline
from opgen.detectors.call import Call
from opgen.detectors.catalogue import DETECTORS
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError, Returned, Runner, apply, split
from opgen.detectors.snapshot import Observer, Snapshot
from opgen.detectors.state import pure_results
from opgen.effects import Effect, Kind, declared_effects
from opgen.executor import heap
from opgen.executor.execution import Checks, Execution, Settings, Status
from opgen.executor.literals import literals_beside
from opgen.executor.rejection import read_rejection
from opgen.executor.tracer import Tracer
from opgen.inputs.case import Case, TensorSpec
from opgen.sources.op import OpKind
from opgen.targets.base import LoadedOp

# The search needs these whichever rules are selected, to tell a real call from a wild one.
_ALWAYS = frozenset({Kind.WRITES, Kind.OVERRUNS, Kind.OVERREADS, Kind.HAS_NO_VERDICT})
_NEED_SCHEMA = frozenset({Kind.ALIASES, Kind.DRAWS, Kind.TOUCHES, Kind.COMPILED_BACKWARD_RAISES})
_MOST_RESULTS = 16

_runner = cache(Runner)


class Harness:
    """The in-process executor. A crash takes the process with it, so lint runs it in a sandbox."""

    def __init__(self, op: LoadedOp, settings: Settings) -> None:
        self.op, self.runner = op, _runner(op.backend, settings.seed)
        self._observer = Observer(op.backend, op.schema, guarded=True)
        self._tracer, self._has_returned = Tracer(), False
        self._twin, self._baseline = twin_baseline(op), baseline_of(op)
        self._declared = declared_effects(op.schema, op.tags)
        self._generators = op.domain.of_type("Generator")
        self._takes_strings = bool(op.domain.of_type("str"))
        self._kinds = settings.kinds
        self._applicable = [each for make in DETECTORS if (each := make(op)).applies()]
        if op.kind is not OpKind.SCHEMA:
            self._applicable = [d for d in self._applicable if _NEED_SCHEMA.isdisjoint(d.kinds)]
        self._detectors = cache(self._select)
        self._contexts = ExitStack()

    def __enter__(self) -> Self:
        self._contexts.enter_context(self.op.context.enter())
        self._contexts.enter_context(warnings.catch_warnings(action="ignore"))
        self._contexts.enter_context(np.errstate(all="ignore"))
        self.runner.generators.reset()
        return self

    def __exit__(self, *exception: object) -> None:
        self._contexts.close()

    def run(self, cases: Sequence[Case], checks: Checks) -> Iterator[Execution]:
        for case in cases:
            try:
                execution = self._execute(case, checks)
            except UnbuildableError as error:
                execution = Execution(case, Status.SKIPPED, str(error))
            except Exception as error:
                execution = Execution(case, Status.INTERNAL_ERROR, in_one_line(error))
            # A device reports a fault late, so it may have passed for a refusal or a bug of opgen.
            if fault := self.op.backend.device_fault():
                execution = Execution(case, Status.DEVICE_FAULT, f"lost its device to {fault}")
            edges, constants, progress = self._tracer.take()
            constants += execution.constants
            yield execution._replace(edges=edges, constants=constants, progress=progress)

    def fit(self, case: Case) -> Case | None:
        with suppress(KernelError, UnbuildableError):
            return self._fit(case)[0]
        return None

    def fails(self, script: str, scattered: bool = False) -> bool:
        return script_fails(script, scattered)

    def restart(self) -> None:
        """A process cannot undo what was done to it."""

    def _select(self, checks: Checks) -> list[Detector]:
        def is_wanted(detector: Detector) -> bool:
            kinds = set(checks.focus) or self._kinds | (
                _ALWAYS if detector.depth < Depth.DEEP else set()
            )
            return detector.depth <= checks.depth and not kinds.isdisjoint(detector.kinds)

        return list(filter(is_wanted, self._applicable))

    def _execute(self, case: Case, checks: Checks) -> Execution:
        try:
            case, expected = self._fit(case)
            if not expected or self.op.reference:
                expected = self._expect(case, checks)
        except KernelError as refusal:
            self.runner.generators.drew_from_default()
            return self._refusal(case, refusal.error)
        call = self._observe(case, expected)
        observations = tuple(self._detect(call, checks))
        self.runner.generators.drew_from_default()
        if call.error:
            return self._refusal(case, call.error.error)._replace(observations=observations)
        self._has_returned = True
        written = (seen.effect.argument for seen in call.writes if seen.effect.kind is Kind.WRITES)
        describe = self.op.backend.describe
        return Execution(
            case,
            Status.OK,
            observations=observations,
            written=tuple(dict.fromkeys(written)),
            results=tuple(
                TensorSpec(*describe(r.tensor)[:2]) for r in call.results[:_MOST_RESULTS]
            ),
            depth=checks.depth,
            outputs=pure_results(call) if checks.keeps_outputs else (),
        )

    def _refusal(self, case: Case, error: Exception) -> Execution:
        words = literals_beside(error) if self._takes_strings else ()
        return Execution(case, Status.REJECTED, *read_rejection(error), constants=words)

    def _tracing(self) -> AbstractContextManager[None]:
        """A kernel that has returned without running Python code is compiled."""
        is_compiled = self.op.is_builtin or (self._has_returned and not self._tracer.found_code)
        return nullcontext() if is_compiled else self._tracer.tracing()

    def _fit(self, case: Case) -> tuple[Case, Returned | None]:
        if not self._twin or not self.op.domain.fitted:
            return case, None
        with self._tracing():
            made = self._twin.call(self.runner, case)
        return case | fitted_outs(self.op, self._twin, self.runner.host, case, made), made

    def _expect(self, case: Case, checks: Checks) -> Returned | None:
        """The call of the baseline. A CUDA kernel trusts its input, so it gets no other."""
        if not self._baseline or (checks.depth < Depth.USUAL and not self.op.reference):
            return None
        try:
            with self._tracing():
                return self._baseline.call(self.runner, case)
        except KernelError:
            if self.op.reference:
                raise
            self.runner.generators.drew_from_default()
            return None  # An in-place form may take what its twin refuses.

    def _observe(self, case: Case, expected: Returned | None) -> Call:
        op, generators, tracer = self.op, self.runner.generators, self._tracer
        values = self.runner.builder.build(case)
        args, kwargs = split(op.schema, values)
        snapshot = self._snapshot(args, kwargs)
        given = [values[name] for name in self._generators]
        states = generators.states(given)
        # The call may bring further generators to light, whose earlier state is not known.
        known = list(tracer.objects)
        strays = generators.stray_states(known) if tracer.found_code else None

        def intercept(function: Callable[..., Any], args: Arguments, kwargs: Keywords) -> Any:
            with self._tracing():
                return function(*args, **kwargs)

        # A CUDA kernel is called as it is, with no dispatcher to intercept it.
        is_direct = op.reference or op.kind is not OpKind.SCHEMA
        call = intercept if is_direct else partial(op.backend.call, interceptor=intercept)
        try:
            result = apply(call, (op.callee.function, args, kwargs), {}, op.callee.withholds)
        except KernelError as error:
            return Call(op, case, self.runner, snapshot, Returned(values, None), [], error)
        drew = generators.drew_from_default() or generators.states(given) != states
        strayed = strays is not None and strays != generators.stray_states(known)
        returned, results = Returned(values, result, drew), self._observer.results(result)
        return Call(op, case, self.runner, snapshot, returned, results, None, expected, strayed)

    def _snapshot(self, args: Arguments, kwargs: Keywords) -> Snapshot:
        snapshot = self._observer.before(args, kwargs)
        for hidden in (held.place for held in snapshot.held if not held.parts):
            raise UnbuildableError(f"opgen cannot see the memory of {hidden}")
        return snapshot

    def _detect(self, call: Call, checks: Checks) -> Iterator[Observation]:
        call.writes  # noqa: B018  (before a further call can write to the same buffers)
        held = (each for each in call.snapshot.held if self.op.declares_write(each.tensor))
        declared = self._declared | {Effect(Kind.WRITES, each.place.name) for each in held}
        for detector in self._detectors(checks):
            if call.error and not detector.sees_errors:
                continue
            # There is no comparing tensors that have no values, such as those of packed bits.
            with suppress(UnreadableTensorError):
                for seen in detector.check(call):
                    if seen.effect not in declared:
                        yield seen._replace(detector=type(detector).__name__)


def script_fails(script: str, scattered: bool) -> bool:
    try:
        with heap.scattered() if scattered else nullcontext():
            # PYTHONOPTIMIZE would take out the `assert`.
            exec(compile(script, "<reproducer>", "exec", optimize=0), {"__name__": "__main__"})
    except Exception as error:  # Any but the script's own assertion means that it proves nothing.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return isinstance(error, AssertionError) and frame.filename == "<reproducer>"
    return False


def in_one_line(error: BaseException) -> str:
    said = shorten(f"{type(error).__name__}: {error}", 200, placeholder=" ...")
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{said} ({Path(frame.filename).name}:{frame.lineno})"

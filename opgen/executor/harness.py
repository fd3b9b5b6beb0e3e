"""Run the cases of one op in this process: build each, make the call, and apply the detectors."""

import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import cache
from pathlib import Path
from textwrap import shorten
from typing import Any, Self

import numpy as np

from opgen.backends.base import Arguments, Keywords, UnreadableTensorError
from opgen.backends.builder import UnbuildableError
from opgen.detectors import catalogue
from opgen.detectors.base import Detector
from opgen.detectors.baseline import BaselineCall, baseline_of, fitted_outs, twin_baseline
from opgen.detectors.call import Call, Returned
from opgen.detectors.crashes import BASELINE, Step, loss_of_the_device
from opgen.detectors.observation import Depth, Observation
from opgen.detectors.runner import Runner, by_name
from opgen.detectors.sanitizer import journalled
from opgen.detectors.snapshot import Observer
from opgen.detectors.state import is_pure
from opgen.effects import Effect, Kind
from opgen.emulator.faults import KernelFault
from opgen.emulator.journal import Journal
from opgen.executor.execution import Checks, Execution, Settings, Status
from opgen.executor.literals import literals_beside
from opgen.executor.proof import Proof, run_script
from opgen.executor.rejection import read_rejection
from opgen.executor.tracer import Tracer
from opgen.inputs.case import Case, TensorSpec
from opgen.repro.helpers.common import KernelError, attempt, with_aliased_results
from opgen.repro.helpers.comparing import Outputs
from opgen.repro.terms import Term, arguments, parameter
from opgen.sources.op import OpKind
from opgen.targets.base import LoadedOp

_MOST_RESULTS = 16
# As shares of the timeout. A deep check makes many calls, and may compile the op.
_IMPATIENCE, DEEP_PATIENCE = 0.1, 6
_UNREADABLE = Observation(
    Effect(Kind.HAS_NO_VERDICT, marginal=True), "some of its outputs have no values to compare"
)


class Harness:
    """The in-process executor. A crash takes the process with it, so lint runs it in a sandbox.

    `announce` is told of each step beforehand, with the share of the timeout that it may take.
    """

    def __init__(
        self,
        op: LoadedOp,
        settings: Settings,
        announce: Callable[[Step, float], None] = lambda step, patience: None,
    ) -> None:
        self.op, self.runner, self._announce = op, Runner(op, settings.seed), announce
        self._generators = self.runner.library.generators
        self._observer = Observer(op.backend, op.schema, guarded=True)
        self._tracer, self._has_returned = Tracer(), False
        self._twin, self._baseline = twin_baseline(op), baseline_of(op)
        self._keys = {name: parameter(name) for name in (a.name for a in op.schema.arguments)}
        self._given_generators = [*map(parameter, op.domain.of_type("Generator"))]
        self._takes_strings = bool(op.domain.of_type("str"))
        self._kinds = catalogue.wanted_kinds(op, settings.kinds)
        self._excluded, self._applicable = catalogue.excluded_kinds(op), catalogue.detectors_for(op)
        self._detectors = cache(self._select)
        self._call = by_name(self._intercepted, op.schema)
        if op.callee.withholds:
            self._call = with_aliased_results(self._call)
        self._contexts = ExitStack()

    def __enter__(self) -> Self:
        self._contexts.enter_context(self.op.context.enter())
        self._contexts.enter_context(warnings.catch_warnings(action="ignore"))
        self._contexts.enter_context(np.errstate(all="ignore"))
        self._generators.reset()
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
                execution = Execution(case, Status.SKIPPED, observations=(_failure(error),))
            # A device reports a fault late, so it may have passed for a refusal or a bug of opgen.
            if fault := self.op.backend.device_fault():
                seen = loss_of_the_device(execution.case, how := f"lost its device to {fault}")
                execution = Execution.lost_to(execution.case, Status.DEVICE_FAULT, how, seen)
            self._generators.drew_from_default()
            edges, constants, progress = self._tracer.take()
            constants += execution.constants
            yield execution._replace(edges=edges, constants=constants, progress=progress)

    def prove(self, script: str, scatter: int = 0, is_fresh: bool = True) -> Proof:
        return run_script(script, scatter)

    def restart(self) -> None:
        """A process cannot undo what was done to it."""

    def _select(self, checks: Checks) -> list[Detector]:
        def is_wanted(detector: Detector) -> bool:
            always = catalogue.ALWAYS if detector.depth <= Depth.THOROUGH else frozenset()
            kinds = set(checks.focus) or self._kinds | always
            is_due = detector.depth <= checks.depth and type(detector).__name__ not in checks.muted
            return is_due and not kinds.isdisjoint(detector.kinds)

        return list(filter(is_wanted, self._applicable))

    def _execute(self, case: Case, checks: Checks) -> Execution:
        patience = _IMPATIENCE if checks.is_impatient else 1
        try:
            outs, expected = self._expect(case, checks, patience)
        except KernelError as refusal:
            return self._refusal(case, refusal.error)
        case = case | outs if outs else case
        self._announce(Step(outs), patience)
        call, seconds = self._observe(case, expected)
        outputs: Outputs | None = None
        if checks.keeps_outputs and not call.error:
            with suppress(UnreadableTensorError):
                outputs = call.outputs
        observations = tuple(self._detect(call, checks, outs))
        if call.error:
            refused = self._refusal(case, call.error.error)._replace(observations=observations)
            was_stopped = call.journal and call.journal.was_stopped
            return refused._replace(status=Status.FAULT) if was_stopped else refused
        self._has_returned = True
        results = (self.op.backend.describe(r.tensor)[:2] for r in call.results[:_MOST_RESULTS])
        return Execution(
            case,
            Status.OK,
            observations=observations,
            written=call.changed,
            results=tuple(TensorSpec(*result) for result in results),
            depth=checks.depth,
            outputs=outputs,
            is_pure=bool(outputs) and is_pure(call),
            seconds=seconds,
        )

    def _refusal(self, case: Case, error: Exception) -> Execution:
        words = literals_beside(error) if self._takes_strings else ()
        is_fault = isinstance(error, KernelFault) and not self.op.reference
        status = Status.FAULT if is_fault else Status.REJECTED
        return Execution(case, status, *read_rejection(error), constants=words)

    def _tracing(self) -> AbstractContextManager[None]:
        """A kernel that has returned without running Python code is compiled."""
        is_compiled = self.op.is_builtin or (self._has_returned and not self._tracer.found_code)
        return nullcontext() if is_compiled else self._tracer.tracing()

    def _expect(self, case: Case, checks: Checks, patience: float) -> tuple[Case, Returned | None]:
        """The fitted out= arguments, and the call of the baseline.

        A CUDA kernel trusts its input, so it gets none that its reference refuses.
        """
        outs: Case = {}
        op, made = self.op, None
        if self._twin and op.domain.fitted:
            made = self._call_baseline(self._twin, case, patience)
            outs = fitted_outs(op, self._twin, self.runner.library.host.backend, case, made.result)
        if self._baseline and (op.reference or (checks.depth >= Depth.USUAL and not made)):
            try:
                made = self._call_baseline(self._baseline, case | outs, patience)
            except KernelError:
                if op.reference:  # An in-place form may take what its twin refuses.
                    raise
        return outs, made

    def _call_baseline(self, baseline: BaselineCall, case: Case, patience: float) -> Returned:
        self._announce(Step({}, BASELINE), patience)
        run, generators = baseline.run(case), self.runner.library.host.generators
        values = self.runner.value(arguments(run.case, on_host=run.on_host))()
        try:
            with self._tracing():
                result = attempt(self.runner.value(run.via), **values)
        finally:
            drew = generators.drew_from_default()
        return Returned(values, result, drew)

    def _intercepted(self, *args: Any, **kwargs: Any) -> Any:
        def traced(function: Callable[..., Any], args: Arguments, kwargs: Keywords) -> Any:
            with self._tracing():
                return function(*args, **kwargs)

        op = self.op
        # Only an op with a schema goes through a dispatcher, and a CUDA kernel is called as it is.
        if op.reference or op.kind is not OpKind.SCHEMA:
            return traced(op.callee.function, args, kwargs)
        return op.backend.call(op.callee.function, args, kwargs, traced)

    def _observe(self, case: Case, expected: Returned | None) -> tuple[Call, float]:
        op, generators, tracer = self.op, self._generators, self._tracer
        built = self.runner.builder.build(case)
        values = {self._keys[name]: value for name, value in built.items()}
        snapshot = self._observer.before((), built)
        for hidden in (held.place for held in snapshot.held if not held.parts):
            raise UnbuildableError(f"opgen cannot see the memory of {hidden}")
        given = [values[name] for name in self._given_generators]
        states = generators.states(given)
        # The call may bring further generators to light, whose earlier state is not known.
        known = list(tracer.objects)
        strays = generators.stray_states(known) if tracer.found_code else None
        journals: list[Journal] = []
        function = journalled(self._call, journals) if op.backend.is_emulated else self._call
        result, error, start = None, None, time.perf_counter()
        try:
            result = attempt(function, **values)
        except KernelError as raised:
            error = raised
        seconds = time.perf_counter() - start
        drew = generators.drew_from_default() or generators.states(given) != states
        dirty = (held.place.name for held in snapshot.held if op.declares_write(held.tensor))
        call = Call(
            op,
            case,
            self.runner,
            snapshot,
            Returned(values, result, drew),
            snapshot.writes(),
            frozenset(Effect(Kind.WRITES, name) for name in (*op.domain.written, *dirty)),
            [] if error else self._observer.results(result),
            error,
            expected,
            journals[0] if journals else None,
            strays is not None and strays != generators.stray_states(known),
        )
        return call, seconds

    def _detect(self, call: Call, checks: Checks, outs: Case) -> Iterator[Observation]:
        call.announce = lambda *step: self._announce_check(detector, checks, outs, *step)
        for detector in self._detectors(checks):
            if call.error and not detector.sees_errors:
                continue
            try:
                found = self._check(detector, call)
            except UnreadableTensorError:
                found = [_UNREADABLE]
            except Exception as error:
                found = [_failure(error)]
            for seen in found:
                if seen.claim:
                    depth = detector.depth if detector.can_shrink else None
                    seen = seen._replace(depth=depth, needs_autograd=detector.needs_autograd)
                if seen.effect.kind not in self._excluded:
                    yield seen

    def _check(self, detector: Detector, call: Call) -> list[Observation]:
        """Kernels are otherwise called in inference mode, or with gradients off."""
        if not (detector.needs_autograd and self.op.context.source):
            return list(detector.check(call))
        import torch

        with torch.inference_mode(False):
            return list(detector.check(call))

    def _announce_check(
        self, detector: Detector, checks: Checks, outs: Case, term: Term, name: str = ""
    ) -> bool:
        step = Step(outs, name, term)
        if not name:
            marks = detector.during, detector.makes_valid_calls, detector.needs_autograd
            step = Step(outs, type(detector).__name__, term, *marks)
        if step.check in checks.muted:
            return False
        patience = DEEP_PATIENCE if detector.depth >= Depth.EXTENDED else 1
        is_hurried = checks.is_impatient and detector.depth < Depth.DEEP
        self._announce(step, patience * _IMPATIENCE if is_hurried else patience)
        return True


def _failure(error: Exception) -> Observation:
    return Observation(Effect(Kind.BREAKS_CHECK), in_one_line(error))


def in_one_line(error: BaseException) -> str:
    said = shorten(f"{type(error).__name__}: {error}", 200, placeholder=" ...")
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{said} ({Path(frame.filename).name}:{frame.lineno})"

"""Python kernels whose parameters do not fit the schema of their op."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from itertools import combinations
from typing import Any

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.inputs.domain import default_of
from opgen.repro.helpers.common import Arguments, Function, KernelError, attempt, raises
from opgen.repro.terms import OP, Apply, Term, arguments

# The modules of torch through which a call reaches a Python kernel.
_DISPATCHER = ("torch._ops", "torch.library", "torch._library", "torch._compile", "torch._dynamo")
_PLAIN = (bool, int, float, str)


class Signature(Detector):
    """torch passes arguments by position, and leaves out the last ones at their defaults."""

    kinds = (Kind.MISFITS_KERNEL,)
    sees_errors = True
    _drift: list[Observation] | None = None

    def applies(self) -> bool:
        return bool(self.op.kernels and self.op.kernels.is_python)

    def check(self, call: Call) -> Iterator[Observation]:
        if call.error and _was_never_entered(call.error.error):
            claim = Apply(raises, OP, arguments(call.case), "TypeError")
            yield Observation(Effect(Kind.MISFITS_KERNEL), f"the call raises {call.error}", claim)
            return
        if self._drift is None:
            defaults = {a.name: default_of(a) for a in self.op.domain.free if a.default}
            term = Apply(received, OP, arguments(call.case | defaults))
            with contextlib.suppress(KernelError):  # The call may not get as far as the kernel.
                given = call.value(term)
                self._drift = [*self._swaps(given, term)][:1] or [*self._defaults(given, term)]
        yield from self._drift or ()

    def _swaps(self, given: dict[str, Any], term: Term) -> Iterator[Observation]:
        positional = [a.name for a in self.op.schema.arguments if not a.keyword_only]
        slots = list(given)
        # The first parameter of a method is none of the op's.
        if slots[:1] == ["self"] and not self.op.backend.is_tensor(given["self"]):
            del slots[0]
        for first, second in combinations([name for name in positional if name in slots], 2):
            if comes_later(given, first, second):
                detail = f"the kernel takes `{second}` before `{first}`, and the schema after it"
                claim = Apply(comes_later, term, first, second)
                yield Observation(Effect(Kind.MISFITS_KERNEL, first), detail, claim)

    def _defaults(self, given: dict[str, Any], term: Term) -> Iterator[Observation]:
        for argument in self.op.domain.free:
            name, declared, got = argument.name, default_of(argument), given.get(argument.name)
            if type(declared) in _PLAIN and type(got) in _PLAIN and is_not(given, name, declared):
                detail = (
                    f"a call with {name}={declared!r} gives the kernel its own default, {got!r}"
                )
                claim = Apply(is_not, term, name, declared)
                yield Observation(Effect(Kind.MISFITS_KERNEL, name), detail, claim)


def received(op: Function, arguments: Arguments) -> dict[str, Any]:
    """What the op's Python kernel is given, by parameter. It is stopped before it runs."""
    values, given = arguments(), {}

    def on_entry(frame: Any, event: str, argument: object) -> None:
        package, code = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code
        is_on_the_way = code is op.__code__ or package in ("torch", *sys.stdlib_module_names)
        if event == "call" and not is_on_the_way:
            names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            given.update({name: frame.f_locals[name] for name in names})
            raise InterruptedError

    def call() -> None:
        with contextlib.suppress(InterruptedError, TypeError):
            sys.setprofile(on_entry)
            try:
                op(**values)
            finally:
                sys.setprofile(None)

    attempt(call)
    return given


def comes_later(given: dict[str, Any], first: str, second: str) -> bool:
    return [*given].index(first) > [*given].index(second)


def is_not(given: dict[str, Any], name: str, value: object) -> bool:
    return bool(given[name] != value)


def _was_never_entered(error: Exception) -> bool:
    """Whether Python refused to bind the arguments: a `TypeError` with no frame of the kernel."""
    frames = traceback.walk_tb(error.__traceback__)
    modules = [str(frame.f_globals.get("__name__")) for frame, _ in frames]
    # The frames of opgen's own dispatch mode lie between two calls of the op.
    own = max(index for index, name in enumerate(modules) if name.startswith("opgen."))
    inner = modules[own + 1 :]
    is_in_dispatcher = bool(inner) and all(name.startswith(_DISPATCHER) for name in inner)
    return type(error) is TypeError and is_in_dispatcher

"""Python kernels whose parameters do not fit the schema of their op."""

import traceback
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from typing import Any

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case, Place
from opgen.inputs.domain import default_of
from opgen.repro.helpers.for_kernels import kernel_parameters
from opgen.repro.script import Script
from opgen.targets.base import LoadedOp

# The modules of torch through which a call reaches a Python kernel.
_DISPATCHER = ("torch._ops", "torch.library", "torch._library", "torch._compile", "torch._dynamo")
_PLAIN = (bool, int, float, str)


class Signature(Detector):
    """torch passes arguments by position, and leaves out the last ones at their defaults."""

    kinds = (Kind.MISFITS_KERNEL,)
    sees_errors = True

    def __init__(self, op: LoadedOp) -> None:
        super().__init__(op)
        self._drift: list[Observation] | None = None

    def applies(self) -> bool:
        return bool(self.op.kernels and self.op.kernels.is_python) and not self.op.is_builtin

    def check(self, call: Call) -> Iterator[Observation]:
        if call.error and _was_never_entered(call.error.error):
            yield Observation(
                Effect(Kind.MISFITS_KERNEL), f"the call raises {call.error}", raised=True
            )
            return
        if self._drift is None:
            self._drift = self._inspect(call)
        yield from self._drift or ()

    def _inspect(self, call: Call) -> list[Observation] | None:
        """None if the call did not get as far as the kernel."""
        callee = self.op.callee.through(kernel_parameters)
        with suppress(KernelError):
            received = call.runner.call(callee, self.op.schema, self._at_defaults(call.case)).result
            return list(self._swaps(received))[:1] or list(self._other_defaults(received))
        return None

    def _at_defaults(self, case: Case) -> Case:
        return case | {a.name: default_of(a) for a in self.op.domain.free if a.default}

    def _swaps(self, received: dict[str, Any]) -> Iterator[Observation]:
        positional = [a.name for a in self.op.schema.arguments if not a.keyword_only]
        slots = list(received)
        # The first parameter of a method is none of the op's.
        if slots[:1] == ["self"] and not self.op.backend.is_tensor(received["self"]):
            del slots[0]
        for first, second in combinations([name for name in positional if name in slots], 2):
            if slots.index(first) > slots.index(second):
                detail = f"the kernel takes `{second}` before `{first}`, and the schema after it"
                yield Observation(
                    Effect(Kind.MISFITS_KERNEL, first), detail, Place(first), Place(second)
                )

    def _other_defaults(self, received: dict[str, Any]) -> Iterator[Observation]:
        for argument in self.op.domain.free:
            name, declared = argument.name, default_of(argument)
            got = received.get(name)
            if type(declared) in _PLAIN and type(got) in _PLAIN and got != declared:
                detail = (
                    f"a call with {name}={declared!r} gives the kernel its own default, {got!r}"
                )
                yield Observation(Effect(Kind.MISFITS_KERNEL, name), detail, Place(name))

    def assertion(self, seen: Observation, script: Script) -> None:
        if seen.raised:
            script.add(*script.inputs(), f"error = raised_by(lambda: {script.call()})")
            script.claim("not isinstance(error, TypeError)", seen.detail)
            return
        script.add(*script.inputs(self._at_defaults(script.case)))
        script.add(f"actual = kernel_parameters({script.function()})({script.arguments()})")
        name, other = seen.place.name, seen.other.name
        if other:
            script.claim(f"[*actual].index({name!r}) < [*actual].index({other!r})", seen.detail)
        else:
            script.claim(f"actual[{name!r}] == {script.variable(name)}", seen.detail)


def _was_never_entered(error: Exception) -> bool:
    """Whether Python refused to bind the arguments: a `TypeError` with no frame of the kernel."""
    frames = traceback.walk_tb(error.__traceback__)
    modules = [str(frame.f_globals.get("__name__")) for frame, _ in frames]
    # The frames of opgen's own dispatch mode lie between two calls of the op.
    own = max(index for index, name in enumerate(modules) if name.startswith("opgen."))
    inner = modules[own + 1 :]
    is_in_dispatcher = bool(inner) and all(name.startswith(_DISPATCHER) for name in inner)
    return type(error) is TypeError and is_in_dispatcher

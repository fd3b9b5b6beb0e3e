"""Ops that autograd cannot differentiate, and writes that it cannot notice."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.gradients import differences
from opgen.detectors.gradients.autograd import Autograd, training_mode
from opgen.detectors.gradients.base import InvalidGradientError, Trial, build_incoming, incoming_for
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError, Returned, Runner
from opgen.effects import Effect, Kind
from opgen.repro.script import Script


class MissingAutograd(Detector):
    """Sees a backward pass reach the op, and give none of its floating inputs a gradient."""

    kinds = (Kind.LACKS_GRADIENT,)
    depth = Depth.EXTENDED
    trains = True

    def applies(self) -> bool:
        return bool(self.op.kernels) and not self.op.schema.outs

    def check(self, call: Call) -> Iterator[Observation]:
        groups = Autograd(self.op).groups(call.case) if differences.is_plain(call.case) else []
        lacks = []
        with training_mode():
            for inputs in groups:
                with suppress(KernelError):
                    lacks.append(self._lack(call.runner, Trial(call.case, inputs)))
        # One input with a gradient clears the op, so that is told as well.
        yield from filter(None, lacks)

    @property
    def _on_warning(self) -> Literal["error", "ignore"]:
        """With nothing registered, torch warns and goes on through whatever the kernel called."""
        return "ignore" if self.op.has_autograd else "error"

    def _lack(self, runner: Runner, trial: Trial) -> Observation | None:
        tape = Autograd(self.op).forward(runner, trial)
        results = {at: tensor for at, tensor in tape.outputs.items() if not at.name}
        incoming = incoming_for(runner.backend, results)
        trial, effect = trial._replace(incoming=incoming), Effect(Kind.LACKS_GRADIENT)
        if not incoming:
            return None
        try:
            with warnings.catch_warnings(action=self._on_warning):
                gradients = tape.backward(build_incoming(runner, trial))
        except InvalidGradientError:  # It has a backward pass, which is wrong.
            return None
        except KernelError as error:
            return Observation(effect, f"the backward pass raises {error}", raised=True, note=trial)
        for at in (at for at in gradients if gradients[at] is not None):
            return Observation(Effect(Kind.DIFFERENTIATES, at.name), "")
        return Observation(effect, f"{trial.inputs[0]} gets no gradient", note=trial)

    def assertion(self, seen: Observation, script: Script) -> None:
        trial = seen.note
        assert isinstance(trial, Trial)
        Autograd(self.op).define(script, trial, trial.inputs[0])
        script.add("produced, backward = forward()")
        if self._on_warning == "error":
            script.add('warnings.simplefilter("error")')
        if seen.raised:
            script.claim("raised_by(lambda: backward(incoming)) is None", seen.detail)
        else:
            script.claim("backward(incoming) is not None", seen.detail)


class Versions(Detector):
    """Sees a declared write change a tensor and leave its version counter."""

    kinds = (Kind.KEEPS_VERSION,)
    depth = Depth.EXTENDED
    trains = True

    def applies(self) -> bool:
        return bool(self.op.kernels and self.op.domain.written)

    def check(self, call: Call) -> Iterator[Observation]:
        op, runner = self.op, call.runner
        changed = [
            seen.place
            for seen in call.writes
            if seen.effect.kind is Kind.WRITES and seen.place.name in op.domain.written
        ]
        if not changed or not differences.is_plain(call.case):
            return
        with training_mode():
            given = Returned(runner.builder.build(call.case), None)
            before = {at: given.at(at)._version for at in changed}
            try:
                runner.call_on(op.callee, op.schema, given.values)
            except KernelError:
                return
        for at in (at for at in changed if given.at(at)._version == before[at]):
            detail = f"a backward pass that saved {at} runs on its new values, with no error"
            yield Observation(Effect(Kind.KEEPS_VERSION, at.name), detail, at)

    def assertion(self, seen: Observation, script: Script) -> None:
        tensor = script.at(seen.place)
        script.add(*script.inputs(), f"before = raw({tensor})")
        weight = f"torch.ones((), device={tensor}.device, requires_grad=True)"
        script.add(f"produced = ({weight} * {tensor}).real.sum()", script.call())
        script.claim(f"raw({tensor}) == before or raised_by(produced.backward)", seen.detail)

"""Backward passes that write what they were given."""

from collections.abc import Iterator
from contextlib import suppress

from opgen.detectors import compare
from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.compare import Product
from opgen.detectors.gradients import differences
from opgen.detectors.gradients.autograd import Autograd, training_mode
from opgen.detectors.gradients.base import Trial, build_incoming, incoming_for, incoming_source
from opgen.detectors.memory import number
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError, Returned, Runner
from opgen.effects import Effect, Kind
from opgen.inputs.case import Place
from opgen.repro.script import Script

# It stands for the list of incoming gradients, and is no name that a schema can have.
INCOMING = "incoming gradient"


class BackwardWrites(Detector):
    """Compares the incoming gradients, the inputs and the results before and after the pass."""

    kinds = (Kind.BACKWARD_WRITES,)
    depth = Depth.EXTENDED
    trains = True

    def applies(self) -> bool:
        return self.op.has_autograd

    def check(self, call: Call) -> list[Observation]:
        found: dict[Effect, Observation] = {}
        groups = Autograd(self.op).groups(call.case) if differences.is_plain(call.case) else []
        with training_mode():
            for inputs in groups[: 1 if self.op.is_builtin else None]:
                with suppress(KernelError):
                    for seen in self._writes(call.runner, Trial(call.case, inputs)):
                        found.setdefault(seen.effect, seen)
        return list(found.values())

    def _writes(self, runner: Runner, trial: Trial) -> Iterator[Observation]:
        tape = Autograd(self.op).forward(runner, trial)
        outputs = {at: tape.outputs[at] for at in tape.differentiable}
        trial = trial._replace(incoming=incoming_for(runner.backend, outputs))
        if not trial.incoming:
            return
        incoming = build_incoming(runner, trial)
        held = Returned(
            tape.returned.values | {INCOMING: [*incoming.values()]}, tape.returned.result
        )
        # What a schema declares written may be, as by an optimizer that is fused with the pass.
        read = (
            name for name in self.op.domain.inputs(trial.case) if name not in self.op.domain.written
        )
        places = [Place(INCOMING), *map(Place, read), Place("")]
        before = runner.products(held, *places)
        tape.backward(incoming)
        for old, new in zip(before, runner.products(held, *places), strict=True):
            if not compare.identical(old, new):
                yield backward_write(old.place, _change(old, new), trial)

    def assertion(self, seen: Observation, script: Script) -> None:
        trial, at = seen.note, seen.place
        assert isinstance(trial, Trial)
        statements, backward = Autograd(self.op).source(script, trial, trial.inputs[0])
        tensor = f"incoming[{at.path[0]}]" if at.name == INCOMING else script.at(at)
        script.add(*script.inputs(trial.case), *statements)
        script.add(f"incoming = {incoming_source(script, trial)}")
        script.add(f"before = raw({tensor})", backward)
        script.claim(f"raw({tensor}) == before", seen.detail)


def backward_write(at: Place, change: str, trial: Trial | None = None) -> Observation:
    """A write to a result is marginal: it harms only a caller who reads that result afterwards."""
    is_incoming = at.name == INCOMING
    effect = Effect(Kind.BACKWARD_WRITES, "" if is_incoming else at.name, not at.name)
    detail = f"in the backward pass, {'grad' if is_incoming else at}{change}"
    return Observation(effect, detail, at, note=trial)


def _change(old: Product, new: Product) -> str:
    if old.shape != new.shape:
        return f" got the shape {list(new.shape)}"
    index = compare.first_changed(old, new)
    before, after = (number(product.values[index].item()) for product in (old, new))
    return f"{list(index) or ''} went from {before} to {after}"

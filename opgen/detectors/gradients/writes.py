"""Backward passes that write what they were given, or in which the sanitizer sees a fault."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from opgen.detectors import sanitizer
from opgen.detectors.call import Call
from opgen.detectors.gradients.trials import BackwardDetector, Trial
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.repro.helpers.common import Arguments, Function, KernelError, attempt, called
from opgen.repro.helpers.comparing import Array, Difference, differences, read_outputs
from opgen.repro.terms import ELEMENTS, Apply, Term, arguments, parameter, place_of
from opgen.sources.op import OpKind

# Before the label of an output, it makes that of its incoming gradient.
INCOMING = "the incoming gradient of "


class BackwardWrites(BackwardDetector):
    """Compares the incoming gradients, the inputs and the results before and after the pass."""

    kinds = (Kind.BACKWARD_WRITES,)

    def applies(self) -> bool:
        return self.op.has_autograd

    def check(self, call: Call) -> Iterator[Observation]:
        # What is declared written may be, as by an optimizer that is fused with the pass.
        inputs = self.op.domain.inputs(call.case)
        dirty = (name for name in call.changed if Effect(Kind.WRITES, name) in call.declared)
        written = {*self.op.domain.written, *dirty}
        read = [parameter(name) for name in inputs if name not in written]
        for trial in islice(self.started(call), 1 if self.is_brief else None):
            with suppress(KernelError):
                labels = [*(INCOMING + label for label in trial.incoming), *read, "result"]
                for found in call.value(backward_write_claim(trial, *labels)):
                    claim = backward_write_claim(trial, found.label)
                    detail = f"after the backward pass, {found}"
                    yield Observation(self._effect(trial, found.label), detail, claim)

    def _effect(self, trial: Trial, label: str) -> Effect:
        """A write to a result or a buffer harms only a caller who reads it afterwards."""
        if label.startswith(INCOMING):
            return Effect(Kind.BACKWARD_WRITES)
        name = place_of(label).name
        is_buffer = self.op.kind is not OpKind.SCHEMA and label not in trial.inputs
        return Effect(Kind.BACKWARD_WRITES, name, marginal=is_buffer or not name)


class BackwardFaults(BackwardDetector):
    """Reads the journal of a forward and a backward pass."""

    kinds = tuple(sanitizer.KINDS.values())

    def applies(self) -> bool:
        return self.op.has_autograd and self.op.backend.is_emulated

    def check(self, call: Call) -> Iterator[Observation]:
        for trial in islice(self.started(call), 1):
            term = Apply(sanitizer.journal_of, trial.both_passes, arguments(call.case))
            yield from sanitizer.entries(call.value(term), call.case, trial.both_passes)


def backward_write_claim(trial: Trial, *labels: str) -> Term:
    given = arguments(trial.case), trial.incoming_term
    return Apply(backward_writes, trial.taped, *given, ELEMENTS, [*labels])


def backward_writes(
    taped: Function,
    arguments: Arguments,
    incoming: Arguments,
    elements: Callable[[Any], Array],
    labels: list[str],
) -> list[Difference]:
    tape, gradients = called(taped, arguments), incoming()
    tensors = tape.tensors | {INCOMING + label: each for label, each in gradients.items()}
    outputs = {label: label for label in labels}
    before = read_outputs(tensors, elements, outputs)
    attempt(tape.backward, gradients)
    return list(differences(read_outputs(tensors, elements, outputs), before, 0.0))

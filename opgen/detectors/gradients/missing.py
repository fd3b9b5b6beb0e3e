"""Ops that autograd cannot differentiate, and writes that it cannot notice."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Literal

from opgen.detectors.base import Detector, Showings
from opgen.detectors.call import Call
from opgen.detectors.gradients import differences
from opgen.detectors.gradients.trials import (
    BackwardDetector,
    Trial,
    floating_results,
    is_refused_by_autograd,
)
from opgen.detectors.observation import Depth, Observation
from opgen.effects import Effect, Kind
from opgen.repro.helpers.common import (
    Arguments,
    Function,
    KernelError,
    attempt,
    called,
    raised_by,
    tensors_in,
)
from opgen.repro.terms import OP, Apply, Helper, arguments, label_of, place_of


class MissingAutograd(BackwardDetector):
    """Sees a backward pass reach the op, and give none of its floating inputs a gradient."""

    kinds = (Kind.LACKS_GRADIENT,)

    def applies(self) -> bool:
        return bool(self.op.kernels) and not self.op.schema.outs

    def check(self, call: Call) -> Iterator[Observation]:
        for trial in self.trials(call, call.case) if differences.is_plain(call.case) else ():
            with suppress(KernelError):
                yield from filter(None, [self._lack(call, trial)])

    def in_view_of(self, effect: Effect, showings: Showings) -> Effect | None:
        """One input with a gradient clears the op."""
        is_cleared = any(seen.kind is Kind.DIFFERENTIATES and seen.argument for seen in showings)
        return None if is_cleared else effect

    def _lack(self, call: Call, trial: Trial) -> Observation | None:
        tape = trial.forward(call)
        trial = trial.into(self.op.backend, floating_results(self.op.backend, tape))
        if not trial.incoming:
            return None
        # With nothing registered, torch warns and goes on through whatever the kernel called.
        action: Literal["error", "ignore"] = "ignore" if self.op.has_autograd else "error"
        claim = Apply(
            lacks_gradients, trial.taped, arguments(call.case), trial.incoming_term, action
        )
        try:
            with warnings.catch_warnings(action=action):
                gradients = trial.backward(call, tape)
        except KernelError as error:
            if is_refused_by_autograd(self.op, tape, error):  # It has a pass, which is wrong.
                return None
            return Observation(Effect(self.kinds[0]), f"the backward pass raises {error}", claim)
        for label in (label for label in gradients if gradients[label] is not None):
            return Observation(Effect(Kind.DIFFERENTIATES, place_of(label).name))
        return Observation(
            Effect(self.kinds[0]), f"{next(iter(gradients))} gets no gradient", claim
        )


class Versions(Detector):
    """Sees a declared write change a tensor and leave its version counter."""

    kinds = (Kind.KEEPS_VERSION,)
    depth = Depth.EXTENDED
    needs_autograd = True

    def applies(self) -> bool:
        return bool(self.op.kernels and self.op.domain.written)

    def check(self, call: Call) -> Iterator[Observation]:
        for seen in call.writes if differences.is_plain(call.case) else ():
            at = seen.place
            claim = Apply(goes_unnoticed, OP, arguments(call.case), label_of(at), Helper("raw"))
            with suppress(KernelError):
                if seen.effect in call.declared and call.value(claim):
                    detail = (
                        f"a backward pass that saved {at} runs on its new values, with no error"
                    )
                    yield Observation(Effect(Kind.KEEPS_VERSION, at.name), detail, claim)


def lacks_gradients(
    taped: Function, arguments: Arguments, incoming: Arguments, action: Literal["error", "ignore"]
) -> bool:
    tape, found = called(taped, arguments), {}
    with warnings.catch_warnings(action=action):
        raised_by(lambda: found.update(attempt(tape.backward, incoming())))
    return all(gradient is None for gradient in found.values())


def goes_unnoticed(
    op: Function, arguments: Arguments, label: str, contents: Callable[[Any], Any]
) -> bool:
    """Whether the call changes a tensor that a backward pass has saved, which still runs."""
    import torch

    values = arguments()
    tensor = tensors_in(**values)[label]
    weight = torch.ones((), device=tensor.device, requires_grad=True)
    before, product = contents(tensor), attempt(lambda: (weight * tensor).real.sum())
    attempt(op, **values)
    return contents(tensor) != before and not raised_by(lambda: attempt(product.backward))

"""Run the backward passes of one case, and set each against finite differences."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from opgen.detectors.call import Call
from opgen.detectors.gradients import differences
from opgen.detectors.gradients.detaching import excused_by_detaching
from opgen.detectors.gradients.differences import Differences, Mismatch, Point
from opgen.detectors.gradients.tapes import Tape, Tensors
from opgen.detectors.gradients.trials import (
    Trial,
    floating,
    floating_results,
    is_refused_by_autograd,
)
from opgen.detectors.observation import Observation
from opgen.effects import REMARKS, Effect, Kind
from opgen.repro.helpers.common import (
    USUAL_FILL,
    Arguments,
    Function,
    KernelError,
    attempt,
    called,
    tensors_in,
)
from opgen.repro.helpers.comparing import Array, widened
from opgen.repro.terms import ELEMENTS, Apply, Helper, Term, arguments, place_of, refusal

_MOST_OUTPUTS = 8
# What a backward pass raises to say that it is not supported.
_REFUSALS = (RuntimeError, AssertionError, ValueError)


@dataclass
class Passes:
    """The backward passes of one case that is `off_kinks`.

    `sensitive` are the inputs that are known to have a gradient other than 0. `has_run` says that
    some backward pass returned.
    """

    call: Call
    trials: Sequence[Trial]
    is_brief: bool
    jumps: dict[str, bool]
    sensitive: set[str] = field(default_factory=set)
    has_run: bool = False
    _outputs: list[str] = field(default_factory=list)

    def observations(self, is_thorough: bool) -> list[Observation]:
        """The first of each effect. To be thorough is to try each output alone too."""
        seen: dict[Effect, Observation] = {}
        for trial in self.trials:
            is_first = bool(self.call.op.formulas) or not self.has_run
            if is_first or not self.is_brief:
                with suppress(KernelError):
                    for each in self._of_trial(trial, is_thorough and is_first):
                        seen.setdefault(each.effect, each)
        return list(seen.values())

    def _of_trial(self, trial: Trial, is_thorough: bool) -> Iterator[Observation]:
        backend, tape = self.call.op.backend, trial.forward(self.call)
        # With fewer inputs, an output that loses its history must still count.
        if self.call.op.formulas or not self._outputs:
            self._outputs = tape.differentiable
        outputs = floating(backend, tape.tensors, self._outputs)
        if outputs:
            yield Observation(Effect(Kind.DIFFERENTIATES))
        outputs = outputs or floating_results(backend, tape)
        if not 0 < len(outputs) <= _MOST_OUTPUTS:
            return
        trial = trial.into(backend, outputs)
        # A backward pass may overwrite what it has saved.
        values = {label: self._values(tensor) for label, tensor in outputs.items()}
        try:
            gradients = trial.backward(self.call, tape)
        except KernelError as error:
            yield from self._raised(trial, tape, error)
            return
        self.has_run = True
        for label in (label for label in gradients if gradients[label] is not None):
            yield Observation(Effect(Kind.DIFFERENTIATES, place_of(label).name))
        found = list(self._against_differences(trial, values, gradients))
        yield from (seen for seen in found if seen.effect.kind in REMARKS)
        if len(outputs) > 1 and any(seen.effect.kind is Kind.WRONG_GRADIENT for seen in found):
            found = list(self._by_output(trial, values)) or found
        elif len(outputs) > 1 and is_thorough and not self.is_brief:
            found += self._by_output(trial, values)
        yield from found

    def _raised(self, trial: Trial, tape: Tape, raised: KernelError) -> Iterator[Observation]:
        """Among several inputs, one may rightly be refused. Each is tried alone as well."""
        op, (label, spec) = self.call.op, next(iter(trial.inputs.items()))
        # torch has next to no arithmetic in float8, and its older releases say so by RuntimeError.
        is_float8 = spec.dtype.startswith("float8")
        is_unsupported = is_float8 or isinstance(raised.error, NotImplementedError)
        if (len(trial.inputs) == 1 or op.formulas) and not is_unsupported:
            is_own = not op.formulas and not is_refused_by_autograd(op, tape, raised)
            may_be_meant = is_own and isinstance(raised.error, _REFUSALS)
            effect = Effect(Kind.BACKWARD_RAISES, place_of(label).name, may_be_meant)
            detail = f"the forward pass returns, and the backward pass raises {raised}"
            yield Observation(effect, detail, refusal(trial.case, trial.both_passes, trial.taped))

    def _values(self, tensor: object) -> Array:
        return differences.as_real(self.call.runner.library.elements(tensor))

    def _against_differences(
        self, trial: Trial, outputs: Point, gradients: Tensors
    ) -> Iterator[Observation]:
        dropped = [label for label in trial.inputs if gradients[label] is None]
        specs = *trial.inputs.values(), *trial.incoming.values()
        dtype = differences.precision_of(spec.dtype for spec in specs)
        if not dtype or not all(np.isfinite(values).all() for values in outputs.values()):
            for label in self.sensitive.intersection(dropped):
                yield _dropped(trial, label, "does get one in a wider dtype")
            return
        given = tensors_in(**self.call.runner.value(arguments(trial.case))())
        point = {label: self._values(given[label]) for label in trial.inputs}
        claimed = {
            label: np.zeros_like(x) if label in dropped else self._values(gradients[label])
            for label, x in point.items()
        }
        self.sensitive.update(label for label in claimed if claimed[label].any())
        weights = [*map(self._values, self.call.runner.value(trial.incoming_term)().values())]
        usual = [outputs[label] for label in trial.incoming]
        forward = partial(self._forward, trial)
        function = Differences(forward, point, usual, weights, dtype, self.jumps)
        yield Observation(Effect(Kind.COMPARES_GRADIENT))
        for found in function.mismatches(claimed):
            if found.label not in dropped:
                yield _wrong(trial, excused_by_detaching(function, found))
            elif place_of(found.label).name not in (
                *self.call.op.domain.written,
                *self.call.changed,
            ):
                yield _dropped(trial, found.label, f"finite differences give {found.numeric:.4g}")
        if function.may_round:
            yield Observation(Effect(Kind.ROUNDS, marginal=not function.rounds))

    def _forward(self, trial: Trial, point: Point) -> list[Array] | None:
        moved = {
            label: differences.as_complex(x) if "complex" in trial.inputs[label].dtype else x
            for label, x in point.items()
        }
        with suppress(KernelError):
            made = floating(
                self.call.op.backend, trial.forward(self.call, moved).tensors, trial.incoming
            )
            if len(made) == len(trial.incoming):
                return list(map(self._values, made.values()))
        return None

    def _by_output(self, trial: Trial, outputs: Point) -> Iterator[Observation]:
        """With a loss that uses one output alone. That also tells which one is at fault."""
        first = next(iter(trial.incoming.values()))
        for label, spec in trial.incoming.items():
            alone = replace(trial, incoming={label: spec})
            tape = alone.forward(self.call)
            try:
                gradients = alone.backward(self.call, tape)
            except KernelError as error:
                yield from self._raised(alone, tape, error)
                continue
            is_used = any(g is not None and self._values(g).any() for g in gradients.values())
            # A statistic is often returned only to be saved, and no loss is meant to use it.
            is_statistic = spec is not first and (spec.numel < first.numel or first.numel == 1)
            for seen in self._against_differences(alone, outputs, gradients):
                if seen.effect.kind not in REMARKS:
                    is_ignored = is_statistic and not is_used
                    effect = Effect(Kind.WRONG_GRADIENT, "", True) if is_ignored else seen.effect
                    yield seen._replace(effect=effect, detail=f"through {label}, {seen.detail}")


def _dropped(trial: Trial, label: str, evidence: str) -> Observation:
    position = [*trial.inputs].index(label)
    claim = Apply(gets_no_gradient, trial.both_passes, arguments(trial.case), position)
    effect = Effect(Kind.DROPS_GRADIENT, place_of(label).name)
    return Observation(effect, f"{label} gets no gradient, and {evidence}", claim)


def _wrong(trial: Trial, found: Mismatch) -> Observation:
    index, step, taped = found.element, complex(found.step), trial.taped
    is_complex = "complex" in trial.inputs[found.label].dtype
    if is_complex:
        index, step = index[:-1], step * 1j ** index[-1]
    resembles = None
    if found.is_garbage:
        taped, resembles = Apply(Helper("with_new_memory"), taped, USUAL_FILL), Kind.UNINITIALIZED
    elif not found.numeric:
        # Of the values that are scattered to one place, any may be the one that has an effect.
        resembles = Kind.RACES
    given: tuple[Term, ...] = arguments(trial.case), trial.incoming_term, ELEMENTS, found.label
    move = step if is_complex else found.step
    claim = Apply(misses_the_slope, taped, *given, index, move, found.tolerance)
    effect = Effect(Kind.WRONG_GRADIENT, place_of(found.label).name, bool(found.excuse))
    return Observation(effect, found.as_text(is_complex), claim, resembles=resembles)


def gets_no_gradient(both_passes: Function, arguments: Arguments, position: int) -> bool:
    return called(both_passes, arguments)[position] is None


def misses_the_slope(
    taped: Function,
    arguments: Arguments,
    incoming: Arguments,
    elements: Callable[[Any], Array],
    label: str,
    index: tuple[int, ...],
    step: complex,
    tolerance: float,
) -> bool:
    """Whether the gradient of one element differs from the central difference there."""

    def loss(nudge: complex) -> Any:
        values = arguments()
        tensors_in(**values)[label][index] += nudge
        outputs = attempt(taped, **values).tensors
        pairs = ((elements(weight), elements(outputs[n])) for n, weight in incoming().items())
        return sum(np.vdot(widened(weight), widened(output)).real for weight, output in pairs)

    expected = (loss(step) - loss(-step)) / (2 * abs(step))
    gradient = called(taped, arguments).backward(incoming())[label]
    actual = (widened(elements(gradient))[index] / step * abs(step)).real
    return not abs(actual - expected) <= tolerance

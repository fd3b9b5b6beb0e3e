"""Run the backward passes of one case, and set each against finite differences."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from opgen.detectors.gradients import differences
from opgen.detectors.gradients.base import (
    Differentiator,
    Inputs,
    InvalidGradientError,
    Note,
    Tensors,
    Trial,
    build_incoming,
    incoming_for,
)
from opgen.detectors.gradients.differences import Array, Differences, Point
from opgen.detectors.gradients.incoming import misread
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError, Returned, Runner
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case, Place
from opgen.inputs.hints import hint

_MOST_OUTPUTS = 8
# What a backward pass raises to say that it is not supported.
_REFUSALS = (RuntimeError, AssertionError, ValueError)
_REMARKS = (Kind.COMPARES_GRADIENT, Kind.ROUNDS)


@dataclass
class Passes:
    """The backward passes of one case that is `off_kinks`.

    `sensitive` are the inputs that are known to have a gradient other than 0. `has_run` says that
    some backward pass returned.
    """

    differentiator: Differentiator
    runner: Runner
    case: Case
    sensitive: set[Place] = field(default_factory=set)
    has_run: bool = False
    _outputs: list[Place] = field(default_factory=list)

    def observations(self, is_thorough: bool) -> Iterator[Observation]:
        """The first of each effect. To be thorough is to vary the incoming gradients too."""
        seen: dict[Effect, Observation] = {}
        op = self.differentiator.op
        for inputs in self.differentiator.groups(self.case):
            if self.has_run and op.is_builtin:
                break
            is_first = bool(op.formulas) or not self.has_run
            for each in self._of_group(inputs, is_thorough and is_first):
                seen.setdefault(each.effect, each)
        return iter(seen.values())

    def _of_group(self, inputs: Inputs, is_thorough: bool) -> Iterator[Observation]:
        try:
            tape = self.differentiator.forward(self.runner, Trial(self.case, inputs))
        except KernelError:
            return
        # With fewer inputs, an output that loses its history must still count.
        self._outputs = self._outputs or tape.differentiable
        outputs = {
            at: tape.outputs[at] for at in self._outputs or tape.outputs if at in tape.outputs
        }
        if not 0 < len(outputs) <= _MOST_OUTPUTS:
            return
        trial = Trial(self.case, inputs, incoming_for(self.runner.backend, outputs))
        # A backward pass may overwrite what it has saved.
        values = {at: self._values(tensor) for at, tensor in outputs.items()}
        try:
            gradients = tape.backward(build_incoming(self.runner, trial))
        except KernelError as error:
            yield from self._raised(trial, error)
            return
        self.has_run = True
        for at in (at for at in inputs if gradients[at] is not None):
            yield Observation(Effect(Kind.DIFFERENTIATES, at.name), "")
        found = list(self._against_differences(trial, values, gradients))
        yield from (seen for seen in found if seen.effect.kind in _REMARKS)
        if len(outputs) > 1 and any(seen.effect.kind is Kind.WRONG_GRADIENT for seen in found):
            found = list(self._by_output(trial, values)) or found
        elif len(outputs) > 1 and is_thorough and not self.differentiator.op.is_builtin:
            found += self._by_output(trial, values)
        yield from found
        if is_thorough and (seen := misread(self.differentiator, self.runner, trial, gradients)):
            yield seen

    def _raised(self, trial: Trial, raised: KernelError) -> Iterator[Observation]:
        """Among several inputs, one may rightly be refused. Each is tried alone as well."""
        op, at = self.differentiator.op, trial.inputs[0]
        is_alone = len(trial.inputs) == 1 or op.formulas
        # torch has next to no arithmetic in float8, and its older releases say so by RuntimeError.
        is_float8 = Returned(self.case, None).at(at).dtype.startswith("float8")
        is_unsupported = is_float8 or isinstance(raised.error, NotImplementedError)
        if is_alone and not op.is_builtin and not is_unsupported:
            is_own = not op.formulas and not isinstance(raised, InvalidGradientError)
            may_be_meant = is_own and isinstance(raised.error, _REFUSALS)
            effect = Effect(Kind.BACKWARD_RAISES, at.name, may_be_meant)
            detail = f"the forward pass returns, and the backward pass raises {raised}"
            yield Observation(effect, detail, at, raised=True, note=Note(trial))

    def _values(self, tensor: object) -> Array:
        return differences.as_real(self.runner.backend.values(tensor))

    def _against_differences(
        self, trial: Trial, outputs: Point, gradients: Tensors
    ) -> Iterator[Observation]:
        given = Returned(self.runner.builder.build(self.case), None)
        specs = [*map(Returned(self.case, None).at, trial.inputs), *trial.incoming.values()]
        dropped = [at for at in trial.inputs if gradients[at] is None]
        dtype = differences.precision_of(spec.dtype for spec in specs)
        if not dtype or not all(np.isfinite(values).all() for values in outputs.values()):
            for at in self.sensitive.intersection(dropped):
                detail = f"{at} gets no gradient, and does get one in a wider dtype"
                yield Observation(
                    Effect(Kind.DROPS_GRADIENT, at.name), detail, at, note=Note(trial)
                )
            return
        point = {at: self._values(given.at(at)) for at in trial.inputs}
        claimed = {
            at: np.zeros_like(point[at]) if at in dropped else self._values(gradients[at])
            for at in trial.inputs
        }
        self.sensitive.update(at for at in claimed if claimed[at].any())
        complexes = {at for at, spec in zip(point, specs, strict=False) if "complex" in spec.dtype}

        def forward(moved: Point) -> list[Array] | None:
            moved = {
                at: differences.as_complex(x) if at in complexes else x for at, x in moved.items()
            }
            with suppress(KernelError):
                made = self.differentiator.forward(self.runner, trial, moved).outputs
                if made.keys() >= trial.incoming.keys():
                    return [self._values(made[at]) for at in trial.incoming]
            return None

        weights = [*map(self._values, build_incoming(self.runner, trial).values())]
        function = Differences(
            forward, point, [outputs[at] for at in trial.incoming], weights, dtype
        )
        yield Observation(Effect(Kind.COMPARES_GRADIENT), "")
        written = self.differentiator.op.domain.written
        for found in function.mismatches(claimed):
            at, note = found.place, Note(trial, found)
            if at not in dropped:
                detail = found.as_text(is_complex=at in complexes)
                effect = Effect(Kind.WRONG_GRADIENT, at.name, found.is_slight)
                yield Observation(effect, detail, at, note=note)
            elif at.name not in written and hint("gradient", at.name).get("role") != "constant":
                detail = f"{at} gets no gradient, and finite differences give {found.numeric:.4g}"
                yield Observation(Effect(Kind.DROPS_GRADIENT, at.name), detail, at, note=note)
        if function.may_round:
            yield Observation(Effect(Kind.ROUNDS, marginal=not function.rounds), "")

    def _by_output(self, trial: Trial, outputs: Point) -> Iterator[Observation]:
        """With a loss that uses one output alone. That also tells which one is at fault."""
        first = next(iter(trial.incoming.values()))
        for at, spec in trial.incoming.items():
            alone = trial._replace(incoming={at: spec})
            try:
                gradients = self.differentiator.backward(self.runner, alone)
            except KernelError as error:
                yield from self._raised(alone, error)
                continue
            is_ignored = not any(
                g is not None and self._values(g).any() for g in gradients.values()
            )
            # A statistic is often returned only to be saved, and no loss is meant to use it.
            is_statistic = (
                is_ignored and spec is not first and (spec.numel < first.numel or first.numel == 1)
            )
            for seen in self._against_differences(alone, outputs, gradients):
                if seen.effect.kind in (Kind.WRONG_GRADIENT, Kind.DROPS_GRADIENT):
                    effect = Effect(Kind.WRONG_GRADIENT, seen.effect.argument, seen.effect.marginal)
                    effect = Effect(Kind.WRONG_GRADIENT, "", True) if is_statistic else effect
                    yield seen._replace(effect=effect, detail=f"through {at}, {seen.detail}")

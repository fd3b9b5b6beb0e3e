"""Gradients that are wrong, missing, or at the mercy of the incoming gradient's strides."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from opgen.detectors import compare
from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.gradients import differences
from opgen.detectors.gradients.autograd import Autograd, training_mode
from opgen.detectors.gradients.base import (
    Differentiator,
    Inputs,
    Tape,
    Tensors,
    Trial,
    build_incoming,
    incoming_source,
)
from opgen.detectors.gradients.differences import Array, Differences, Mismatch, Point
from opgen.detectors.gradients.formulas import Formulas
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError, Returned, Runner
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case, Place, specs_of
from opgen.inputs.hints import hint
from opgen.inputs.strides import Explicit, fits
from opgen.repro.script import Script

# Behind a longer tensor there is too little room for a kernel that takes it to be contiguous.
_LARGEST_STRIDED = 4096
_MOST_OUTPUTS = 8
# What a backward pass raises to say that it is not supported.
_REFUSALS = (RuntimeError, AssertionError, ValueError)


class _Note(NamedTuple):
    """What an assertion needs. `strided` is the trial again, with other incoming strides."""

    trial: Trial
    mismatch: Mismatch | None = None
    strided: Trial | None = None


class Gradients(Detector):
    """Compares the backward pass with finite differences, and with itself under other strides."""

    kinds = (Kind.WRONG_GRADIENT, Kind.DROPS_GRADIENT, Kind.MISREADS_GRADIENT, Kind.BACKWARD_RAISES)
    depth = Depth.EXTENDED

    def applies(self) -> bool:
        return bool(self.op.formulas) or self.op.has_autograd

    @cached_property
    def differentiator(self) -> Differentiator:
        return Formulas(self.op) if self.op.formulas else Autograd(self.op)

    def check(self, call: Call) -> list[Observation]:
        if not differences.is_ordinary(call.case) or call.drew_from_stray:
            return []
        mode: AbstractContextManager[None] = nullcontext() if self.op.formulas else training_mode()
        with mode:
            return list(self._in_each_dtype(call))

    def _in_each_dtype(self, call: Call) -> Iterator[Observation]:
        """In the widest real dtype that the op takes, and then in the call's own."""
        if not (groups := self.differentiator.groups(call.case)):
            return
        seed, wide = call.runner.builder.seed, None
        for dtype in differences.PRECISIONS:
            case = differences.off_kinks(call.case, seed, dtype)
            wide = _Check(self.differentiator, call.runner, case)
            found = list(wide.observations(is_thorough=True))
            if wide.has_run:
                break
        assert wide
        own = differences.off_kinks(call.case, seed)
        if wide.has_run or own == wide.case:
            yield from found
            # Code for real numbers takes complex ones by accident, and PyTorch's is one template.
            is_complex = any("complex" in spec.dtype for spec in specs_of(own))
            is_faulty = any(seen.effect.kind in self.kinds for seen in found)
            if own == wide.case or is_complex or is_faulty or self.op.is_builtin:
                return
        check = _Check(self.differentiator, call.runner, own, wide.sensitive)
        where = f"in {Returned(own, None).at(groups[0][0]).dtype}, " if wide.has_run else ""
        for seen in check.observations(is_thorough=not wide.has_run):
            yield seen._replace(detail=where + seen.detail)

    def assertion(self, seen: Observation, script: Script) -> None:
        note = seen.note
        assert isinstance(note, _Note)
        if found := note.mismatch:
            self._assert_slope(script, note.trial, found, seen.detail)
            return
        self.differentiator.define(script, note.trial, seen.place)
        if note.strided:
            script.add("expected = elements(forward()[1](incoming))")
            script.add(f"incoming = {incoming_source(script, note.strided)}")
        script.add("produced, backward = forward()")
        if seen.raised:
            script.claim("raised_by(lambda: backward(incoming)) is None", seen.detail)
        elif note.strided:
            script.add("actual = elements(backward(incoming))")
            script.claim(compare.agreement(seen.tolerance), seen.detail)
        else:
            script.claim("backward(incoming) is not None", seen.detail)

    def _assert_slope(self, script: Script, trial: Trial, found: Mismatch, detail: str) -> None:
        element, unit, part = found.element, "", ""
        if "complex" in Returned(trial.case, None).at(found.place).dtype:
            element, unit, part = element[:-1], *(("", ".real"), (" * 1j", ".imag"))[element[-1]]
        index = f"[{', '.join(map(str, element)) or '()'}]"
        nudge = f"{script.at(found.place)}{index} += nudge{unit}"
        self.differentiator.define(script, trial, found.place, nudge)
        sides = (
            f"weighted_sum(forward({step})[0], incoming)" for step in (found.step, -found.step)
        )
        script.add(f"expected = ({' - '.join(sides)}) / {2 * found.step}")
        script.add("actual = forward()[1](incoming)")
        script.add(f"actual = 0.0 if actual is None else elements(actual){index}{part}")
        script.claim(f"abs(actual - expected) <= {found.tolerance}", detail)


@dataclass
class _Check:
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
        describe = self.runner.backend.describe
        incoming = {
            at: differences.incoming(*describe(tensor)[:2], position)
            for position, (at, tensor) in enumerate(outputs.items())
        }
        trial = Trial(self.case, inputs, incoming)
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
        found = list(self._against_differences(trial, tape, values, gradients))
        yield from (seen for seen in found if seen.effect.kind is Kind.COMPARES_GRADIENT)
        if len(outputs) > 1 and any(seen.effect.kind is Kind.WRONG_GRADIENT for seen in found):
            found = list(self._by_output(trial, tape, values)) or found
        elif len(outputs) > 1 and is_thorough and not self.differentiator.op.is_builtin:
            found += self._by_output(trial, tape, values)
        yield from found
        if is_thorough:
            yield from self._under_strides(trial, gradients)

    def _raised(self, trial: Trial, raised: KernelError) -> Iterator[Observation]:
        """Among several inputs, one may rightly be refused. Each is tried alone as well."""
        op, at = self.differentiator.op, trial.inputs[0]
        is_alone = len(trial.inputs) == 1 or op.formulas
        if is_alone and not op.is_builtin and not isinstance(raised.error, NotImplementedError):
            may_be_meant = isinstance(raised.error, _REFUSALS) and not op.formulas
            effect = Effect(Kind.BACKWARD_RAISES, at.name, may_be_meant)
            detail = f"the forward pass returns, and the backward pass raises {raised}"
            yield Observation(effect, detail, at, raised=True, note=_Note(trial))

    def _values(self, tensor: object) -> Array:
        return differences.as_real(self.runner.backend.values(tensor))

    def _against_differences(
        self, trial: Trial, tape: Tape, outputs: Point, gradients: Tensors
    ) -> Iterator[Observation]:
        given = Returned(self.runner.builder.build(self.case), None)
        specs = [*map(Returned(self.case, None).at, trial.inputs), *trial.incoming.values()]
        dropped = [at for at in trial.inputs if gradients[at] is None]
        dtype = differences.precision_of(spec.dtype for spec in specs)
        if not dtype or not all(np.isfinite(values).all() for values in outputs.values()):
            for at in self.sensitive.intersection(dropped):
                detail = f"{at} gets no gradient, and does get one in a wider dtype"
                yield Observation(
                    Effect(Kind.DROPS_GRADIENT, at.name), detail, at, note=_Note(trial)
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
            at, note = found.place, _Note(trial, found)
            if at not in dropped:
                detail = found.as_text(is_complex=at in complexes)
                effect = Effect(Kind.WRONG_GRADIENT, at.name, found.is_slight)
                yield Observation(effect, detail, at, note=note)
            elif at.name not in written and hint("gradient", at.name).get("role") != "constant":
                detail = f"{at} gets no gradient, and finite differences give {found.numeric:.4g}"
                yield Observation(Effect(Kind.DROPS_GRADIENT, at.name), detail, at, note=note)

    def _by_output(self, trial: Trial, tape: Tape, outputs: Point) -> Iterator[Observation]:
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
            for seen in self._against_differences(alone, tape, outputs, gradients):
                if seen.effect.kind in (Kind.WRONG_GRADIENT, Kind.DROPS_GRADIENT):
                    effect = Effect(Kind.WRONG_GRADIENT, seen.effect.argument, seen.effect.marginal)
                    effect = Effect(Kind.WRONG_GRADIENT, "", True) if is_statistic else effect
                    yield seen._replace(effect=effect, detail=f"through {at}, {seen.detail}")

    def _under_strides(self, trial: Trial, gradients: Tensors) -> Iterator[Observation]:
        """The gradient of `sum` has strides of 0, and those of `t` and `cat` are views too."""
        shapes = [spec.shape for spec in trial.incoming.values()]
        if not 1 < max(map(prod, shapes)) <= _LARGEST_STRIDED:
            return
        is_builtin = self.differentiator.op.is_builtin
        for pattern in ("gapped",) if is_builtin else ("expanded", "transposed", "gapped"):
            dense, strided = _with_strides(trial, pattern)
            if strided == dense:
                continue
            try:
                expected = (
                    gradients
                    if dense == trial
                    else self.differentiator.backward(self.runner, dense)
                )
            except KernelError:
                continue
            if seen := self._misread(dense, strided, expected, pattern):
                yield seen
                return

    def _misread(
        self, dense: Trial, strided: Trial, expected: Tensors, pattern: str
    ) -> Observation | None:
        note, where = _Note(dense, strided=strided), f"where the incoming gradient is {pattern}"
        wanted = {at: gradient for at, gradient in expected.items() if gradient is not None}
        try:
            actual = self.differentiator.backward(self.runner, strided)
        except KernelError as error:
            effect, detail = Effect(Kind.MISREADS_GRADIENT, "", True), f"{where}, it raises {error}"
            return (
                Observation(effect, detail, next(iter(wanted)), raised=True, note=note)
                if wanted
                else None
            )
        for at in (at for at in wanted if actual[at] is not None):
            got, right = self._product(at, actual), self._product(at, wanted)
            allowed = compare.tolerance(right, specs_of(self.case))
            if (wrong := compare.differing(got, right, allowed)).any():
                # A backward pass that differs from one run to the next proves nothing.
                again = self._product(at, self.differentiator.backward(self.runner, dense))
                if not compare.differing(again, right, allowed).any():
                    detail = f"{where}, the gradient of {compare.first_of(wrong, got, right)}"
                    effect = Effect(Kind.MISREADS_GRADIENT)
                    return Observation(effect, detail, at, tolerance=allowed, note=note)
        return None

    def _product(self, at: Place, gradients: Tensors) -> compare.Product:
        backend = self.runner.backend
        return compare.Product(
            at, *backend.describe(gradients[at])[:2], backend.values(gradients[at])
        )


def _with_strides(trial: Trial, pattern: str) -> tuple[Trial, Trial]:
    """Two trials whose incoming gradients hold the same values: contiguous, and in that pattern."""
    dense, strided = dict(trial.incoming), dict(trial.incoming)
    for at, spec in trial.incoming.items():
        if pattern == "expanded":
            dense[at] = spec._replace(fill="ones")
            strided[at] = dense[at]._replace(strides=Explicit(spec.shape, (0,) * len(spec.shape)))
        elif fits(pattern, spec.shape):
            strided[at] = spec._replace(strides=pattern)
    return trial._replace(incoming=dense), trial._replace(incoming=strided)

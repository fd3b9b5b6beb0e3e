"""Faults that only a call on huge tensors has: an index that wraps, and a grid past its limit."""

from bisect import bisect_left
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.gradients.trials import by_torch, floating_inputs
from opgen.detectors.observation import Depth, Observation
from opgen.detectors.sanitizer import observation_of
from opgen.detectors.strides import strided_among
from opgen.effects import Effect, Kind
from opgen.emulator.faults import GridLimitError, KernelFault
from opgen.emulator.journal import Journal
from opgen.inputs.case import (
    Case,
    Place,
    Segments,
    TensorSpec,
    leaves,
    map_specs,
    specs_of,
    spelled,
)
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.growth import GrowthPlan, plans
from opgen.repro.helpers.common import (
    Arguments,
    Function,
    KernelError,
    attempt,
    mapped,
    raised_by,
    tensors_in,
)
from opgen.repro.terms import OP, REFERENCE, Apply, Term, arguments, label_of, plain_call

# As many as 80 GB hold of the widest elements.
_MOST_ELEMENTS = 10**10
# Offsets and lengths are the only values that are really made.
_MOST_SEGMENTS = 1 << 17
# A batch of this size is usual enough for a grid that cannot hold it to be an error.
_USUAL_BATCH = 1 << 20
_NO_VERDICT = Effect(Kind.HAS_NO_VERDICT, marginal=True)


class HugeCalls(Detector):
    """Makes huge calls whose memory is never touched, forward and backward."""

    kinds = (Kind.OVERFLOWS_INDEX, Kind.CANNOT_LAUNCH)
    depth = Depth.DEEP
    needs_autograd = True
    makes_valid_calls = can_shrink = False

    @cached_property
    def _known(self) -> dict[Hashable, list[Observation]]:
        return {}

    def applies(self) -> bool:
        """A derived form copies its tensors, and its kernel gets the other form's huge calls."""
        return (self.op.on_stand_in and not self.op.is_derived) or self.op.backend.is_emulated

    def check(self, call: Call) -> list[Observation]:
        specs = specs_of(call.case)
        if strided_among(call.case, call.case) or any(x.layout != "dense" for x in specs):
            return []
        for trial, case in self._trials(call):
            sizes = [size for spec in specs_of(case) for size in spec.shape]
            if sizes and all(sizes) and (kernels := trial.kernels(case)):
                # Calls that differ only in their sizes grow into the same huge ones.
                key = *kernels, *(spec.dtype for spec in specs), *map(sizes.index, sizes)
                if key not in self._known:
                    self._known[key] = trial.observations(case)
                return self._known[key]
        return []

    def _trials(self, call: Call) -> Iterator[tuple["_HugeTrial", Case]]:
        cases, written = [call.case], sorted({*self.op.domain.written, *call.changed})
        # No size reaches 2^31, so it takes a second dimension to have so many elements.
        if all(len(spec.shape) < 2 for spec in specs_of(call.case)):
            cases.insert(0, Edit(Facet.RANK, tuple(call.case), 2).apply(call.case))
        for case in cases:
            if self.op.has_autograd and (inputs := floating_inputs(self.op, case)):
                taped = by_torch(case, inputs, written).taped
                yield _HugeTrial(call, Apply(with_backward_pass, taped)), case
            yield _HugeTrial(call, OP), case


@dataclass(frozen=True)
class _HugeTrial:
    call: Call
    via: Term

    def kernels(self, case: Case) -> list[str]:
        """Those that a small call launches, if it returns and has no fault."""
        with suppress(KernelError):
            if self.call.op.reference:
                self.call.value(plain_call(case, REFERENCE))
            with Journal() as journal:
                self.call.value(plain_call(case, self.via))
            if not any(fault.threads for fault in journal.faults):
                return [launch.kernel for launch in journal.launches]
        return []

    def observations(self, case: Case) -> list[Observation]:
        found: dict[Effect, Observation] = {}
        for plan in plans(case, self.call.op.domain, lambda each: bool(self.kernels(each))):
            size, is_marginal = plan.huge_size, False
            with Journal() as journal:
                fault = self._fault(plan, size)
            if journal.not_covered and not fault:
                detail = f"not checked for index-overflow: {journal.not_covered[0]}"
                found.setdefault(_NO_VERDICT, Observation(_NO_VERDICT, detail))
            if isinstance(fault, GridLimitError):
                size = self._least_past_the_grid(plan, size)
                is_marginal = size > _USUAL_BATCH or not plan.is_of_the_batch
                fault = self._fault(plan, size)
            if fault:
                seen = observation_of(fault, ())
                effect = Effect(seen.effect.kind, marginal=is_marginal)
                detail = f"with {_changes(case, plan.grown(size))}, {seen.detail}"
                claim = self._claim(plan, size)
                found.setdefault(effect, Observation(effect, detail, claim, is_vetted=True))
        return list(found.values())

    def _least_past_the_grid(self, plan: GrowthPlan, size: int) -> int:
        def is_past(size: int) -> bool:
            return isinstance(self._fault(plan, size), GridLimitError)

        sizes = [*(1 << power for power in range((size - 1).bit_length())), size]
        return sizes[bisect_left(sizes, True, hi=len(sizes) - 1, key=is_past)]

    def _fault(self, plan: GrowthPlan, size: int) -> KernelFault | None:
        specs = specs_of(plan.grown(size))
        made = sum(spec.numel for spec in specs if not _is_mapped(spec))
        if made > _MOST_SEGMENTS or sum(spec.numel for spec in specs) > _MOST_ELEMENTS:
            return None
        fault: KernelFault | None = self.call.value(self._claim(plan, size))
        return fault

    def _claim(self, plan: GrowthPlan, size: int) -> Term:
        """The recipe of a tensor that has grown gives only its dtype."""
        shapes: dict[str, list[int]] = {}
        case = plan.grown(size)
        for name, value in case.items():
            for path, spec in leaves(value) if spelled(value) != spelled(plan.case[name]) else ():
                if _is_mapped(spec):
                    shapes[label_of(Place(name, path))] = list(spec.shape)
                    case[name] = map_specs(value, lambda each: TensorSpec((1,), each.dtype))
        return Apply(fault_of_a_huge_call, self.via, arguments(case), shapes)


def _is_mapped(value: Any) -> bool:
    return isinstance(value, TensorSpec) and not isinstance(value.fill, Segments)


def _changes(small: Case, grown: Case) -> str:
    texts = {name: spelled(value) for name, value in grown.items()}
    return ", ".join(f"`{n}` as {text}" for n, text in texts.items() if text != spelled(small[n]))


def with_backward_pass(taped: Function) -> Function:
    import torch

    def call(**values: Any) -> None:
        tape = taped(**values)
        tape.backward({name: torch.zeros_like(tape.tensors[name]) for name in tape.differentiable})

    return call


def fault_of_a_huge_call(op: Function, arguments: Arguments, shapes: dict[str, list[int]]) -> Any:
    """The first index that wraps, or grid that is too large, once the tensors have these shapes."""
    from opgen.emulator import huge, torch_device
    from opgen.emulator.faults import FaultKind, GridLimitError, UnavailableError
    from opgen.emulator.journal import Journal, record

    def grown(label: str, value: Any) -> Any:
        return huge.zeros(value, shapes[label]) if label in shapes else value

    def call() -> None:
        try:
            values = mapped(grown, small)
            with Journal.of(**tensors_in(**values)):
                op(**values)
        except UnavailableError as gap:
            record(gap)

    small = arguments()
    if any(hasattr(tensor, "is_cuda") for tensor in tensors_in(**small).values()):
        torch_device.require()
    with Journal() as journal, huge.untouched():
        raised_by(lambda: attempt(call))
    for fault in journal.faults:
        if fault.kind is FaultKind.INDEX_OVERFLOW or isinstance(fault, GridLimitError):
            return fault
    return None

"""Compare what a backward pass was given, before and after it."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from opgen.backends.base import Part
from opgen.detectors import memory
from opgen.detectors.gradients.trials import Trial, by_torch, floating_inputs
from opgen.detectors.gradients.writes import INCOMING
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.emulator.faults import KernelFault
from opgen.inputs.case import Case, Place, leaves
from opgen.repro.terms import label_of
from opgen.targets.base import LoadedOp
from opgen.watching.callers import LazySite
from opgen.watching.checker import Checker
from opgen.watching.inspecting import inspecting
from opgen.watching.kernels import KernelWatch
from opgen.watching.proof import backward_drafts, fault_drafts


class Kept(NamedTuple):
    """A tensor of the forward pass that the backward pass can reach.

    `place` is None for one that is neither an argument nor a result. A write to one that
    `is_shared` reaches other gradients: it is an argument that requires a gradient.
    """

    place: Place | None
    is_shared: bool = False


class Forward(NamedTuple):
    """What a backward pass has to know of its forward pass. It keeps no tensor alive.

    `saved` follows `ctx.saved_tensors`. `case` is a call of the op, for a reproducer.
    """

    saved: Sequence[Kept] = ()
    case: Case | None = None
    site: LazySite | None = None


class _Image(NamedTuple):
    label: str
    effect: Effect
    place: Place | None
    part: Part
    before: bytes


class BackwardPass:
    """One run of a backward pass. Make it just before, `compare` just after, and `close` it."""

    def __init__(
        self, checker: Checker, kernels: KernelWatch, forward: Forward, incoming: Sequence[Any]
    ) -> None:
        self._open = ExitStack()
        self._journal = self._open.enter_context(
            kernels.during(checker, self._fault_drafts, forward.site)
        )
        self._checker, self._forward = checker, forward
        self._images: list[_Image] = []
        self._has_unpacked = False
        self._count = len(incoming)
        self._given: dict[int, Any] = {}
        with inspecting(checker):
            for (index, *_), gradient in leaves(incoming):
                if gradient is not None:
                    self._given[index] = gradient
                    label = f"grads[{index}]" if incoming[1:] else "grad"
                    place, effect = Place(INCOMING, (index,)), Effect(Kind.BACKWARD_WRITES)
                    for part in checker.backend.parts(gradient)[:1]:
                        self._add(label, effect, place, part)

    def unpacked(self, tensors: Sequence[Any]) -> None:
        """The pass has asked for its saved tensors."""
        if not self._has_unpacked:
            self._has_unpacked = True
            known = self._forward.saved or [Kept(None)] * len(tensors)
            self.reaches(
                (f"ctx.saved_tensors[{index}]", kept, tensor)
                for index, (kept, tensor) in enumerate(zip(known, tensors, strict=False))
                if tensor is not None
            )

    def reaches(self, tensors: Iterable[tuple[str, Kept, Any]]) -> None:
        """Watch these tensors too. Each has a label, for when it is no argument."""
        with inspecting(self._checker):
            for label, kept, tensor in tensors:
                for part in self._checker.backend.parts(tensor)[:1]:
                    self.keep(label, kept, part)

    def keep(self, label: str, kept: Kept, part: Part) -> None:
        name = kept.place.name if kept.place else ""
        effect = Effect(Kind.BACKWARD_WRITES, name, marginal=not kept.is_shared)
        self._add(str(kept.place or label), effect, kept.place, part)

    def _add(self, label: str, effect: Effect, place: Place | None, part: Part) -> None:
        self._journal.name(label, part)
        before = self._checker.backend.read(part, *part.view.extent())
        self._images.append(_Image(label, effect, place, part, before))

    def close(self) -> None:
        self._open.close()

    def compare(self, gradients: Any) -> None:
        with inspecting(self._checker):
            is_tensor = self._checker.backend.is_tensor
            self._journal.ended(leaf for _, leaf in leaves([gradients]) if is_tensor(leaf))
            if writes := [seen for image in self._images if (seen := self._write(image))]:
                site = self._forward.site() if self._forward.site else None
                self._checker.note(writes, self._drafts, site)

    def _write(self, image: _Image) -> Observation | None:
        backend, view = self._checker.backend, image.part.view
        start, stop = view.extent()
        before, after = image.before, backend.read(image.part, start, stop)
        # A pass may free a storage that it is done with.
        if after == before or len(after) != len(before):
            return None
        inside, _ = memory.first_changes(view, start, before, after, [])
        if inside is None:
            return None
        old, new = memory.changed_values(backend, view, inside, start, before, after)
        element = f"{image.label}{memory.index_at(view, inside)}"
        detail = f"in the backward pass, {element} went from {old} to {new}"
        detail += self._checker.context.writer_of(image.label)
        return Observation(image.effect, detail, place=image.place or _UNREACHABLE)

    def _trial(self) -> tuple[LoadedOp, Trial] | None:
        """This pass, as a script would make it."""
        case, checker = self._forward.case, self._checker
        if case is None or not checker.load or not (op := checker.load(case)):
            return None
        # The forward pass may write any input, which autograd allows only of a copy.
        trial = by_torch(case, floating_inputs(op, case), op.domain.written or case)
        outputs = {self._output(index): gradient for index, gradient in self._given.items()}
        return op, trial.into(checker.backend, outputs)

    def _output(self, index: int) -> str:
        return str(Place("", (index,) if self._count > 1 else ()))

    def _drafts(self, seen: Observation) -> tuple[str, ...]:
        if seen.place == _UNREACHABLE or not (found := self._trial()):
            return ()
        is_incoming = seen.place.name == INCOMING
        label = INCOMING + self._output(*seen.place.path) if is_incoming else label_of(seen.place)
        return backward_drafts(*found, label)

    def _fault_drafts(self, fault: KernelFault) -> tuple[str, ...]:
        found = self._trial()
        return fault_drafts(*found, fault) if found else ()


# Stands for a tensor that a script cannot reach. No argument can have this name.
_UNREACHABLE = Place("saved tensor")

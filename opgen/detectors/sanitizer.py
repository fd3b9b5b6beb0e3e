"""What the sanitizer saw of an op's device kernels, and the exceptions of a CUDA kernel."""

from collections.abc import Container, Iterable, Iterator
from typing import Any, ClassVar

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Depth, Observation
from opgen.effects import Effect, Kind
from opgen.emulator.faults import FaultKind, KernelFault, SourceLine, UnavailableError
from opgen.emulator.journal import Journal
from opgen.inputs.case import Case, specs_of
from opgen.repro.helpers.common import (
    Arguments,
    Function,
    KernelError,
    attempt,
    mapped,
    raised_by,
    raises,
    tensors_in,
)
from opgen.repro.terms import OP, Apply, Term, arguments, place_of
from opgen.runtime.cuda.toolchain import CompileError, first_error
from opgen.runtime.dtypes import ML_DTYPES

KINDS = {
    FaultKind.RACE: Kind.RACES,
    FaultKind.OUT_OF_BOUNDS_READ: Kind.OUT_OF_BOUNDS_READ,
    FaultKind.OUT_OF_BOUNDS_WRITE: Kind.OUT_OF_BOUNDS_WRITE,
    FaultKind.UNINITIALIZED_READ: Kind.READS_UNWRITTEN,
    FaultKind.MISALIGNED_ACCESS: Kind.MISALIGNS,
    FaultKind.DIVERGENT_BARRIER: Kind.DIVERGES,
    FaultKind.FAILED_ASSERTION: Kind.FAULTS_DEVICE,
    FaultKind.INVALID_LAUNCH: Kind.CANNOT_LAUNCH,
    FaultKind.INDEX_OVERFLOW: Kind.OVERFLOWS_INDEX,
    FaultKind.UNSAFE_AUTOTUNE: Kind.AUTOTUNES_UNSAFELY,
    FaultKind.DEFAULT_STREAM: Kind.IGNORES_STREAM,
    FaultKind.MISSING_DEVICE_GUARD: Kind.LACKS_DEVICE_GUARD,
    FaultKind.HOST_SYNC: Kind.SYNCHRONIZES,
}
_LONGEST_QUOTE = 120


class Sanitizer(Detector):
    """Reads the journal of the observed call, and sorts what that call raised."""

    kinds = (*KINDS.values(), Kind.BACKEND_DIFFERS, Kind.FAILS_TO_COMPILE, Kind.HAS_NO_VERDICT)
    sees_errors = True

    def check(self, call: Call) -> Iterator[Observation]:
        if call.journal:
            yield from entries(call.journal, call.case, OP)
        elif call.error and (seen := self._raised(call.case, call.error)):
            claim = Apply(raises, OP, arguments(call.case), type(call.error.error).__name__)
            yield seen._replace(claim=claim)

    def _raised(self, case: Case, raised: KernelError) -> Observation | None:
        match error := raised.error:
            case CompileError():
                return Observation(Effect(Kind.FAILS_TO_COMPILE), first_error(str(error)))
            case UnavailableError():
                return Observation(Effect(Kind.HAS_NO_VERDICT), str(error))
            case KernelFault():
                return observation_of(error, case)
        # NumPy code takes bfloat16 and float8 by accident, so a kernel may refuse them.
        if not self.op.reference or any(spec.dtype in ML_DTYPES for spec in specs_of(case)):
            return None
        detail = f"the reference returns, and this raises {raised}"
        return Observation(Effect(Kind.BACKEND_DIFFERS), detail)


class SideStream(Detector):
    """Makes the call while a stream is current that is not the default one."""

    kinds: ClassVar[tuple[Kind, ...]] = (Kind.IGNORES_STREAM,)
    depth = Depth.EXTENDED

    def applies(self) -> bool:
        return self.op.backend.is_emulated

    def check(self, call: Call) -> Iterator[Observation]:
        via = Apply(self.route(), OP)
        journal = call.value(Apply(journal_of, via, arguments(call.case)))
        return (seen for seen in entries(journal, call.case, via) if seen.effect.kind in self.kinds)

    def route(self) -> Term:
        return on_a_side_stream


class SecondDevice(SideStream):
    """Makes the call with its tensors on `cuda:1`, while device 0 is current."""

    kinds = (Kind.LACKS_DEVICE_GUARD,)

    def route(self) -> Term:
        return on_the_second_device


def entries(journal: Journal, case: Case, via: Term) -> Iterable[Observation]:
    """The first of each effect in the journal of a call through `via`."""
    found: dict[Effect, Observation] = {}
    for fault in journal.faults:
        seen = observation_of(fault, case)
        claim = Apply(has_fault, via, arguments(case), fault.kind.name)
        found.setdefault(seen.effect, seen._replace(claim=claim))
    gaps = (Observation(Effect(Kind.HAS_NO_VERDICT), str(gap)) for gap in journal.not_covered[:1])
    return *found.values(), *gaps


def observation_of(fault: KernelFault, names: Container[str]) -> Observation:
    """`names` are those of the op's arguments."""
    name = place_of(fault.argument).name if fault.argument else ""
    lines = " and ".join(map(quoted, fault.lines))
    detail = f"{fault.summary}, at {lines}" if lines else fault.summary
    return Observation(Effect(KINDS[fault.kind], name if name in names else ""), detail)


def quoted(line: SourceLine) -> str:
    return f"{line}: `{line.text[:_LONGEST_QUOTE]}`"


def journalled(op: Function, journals: list[Journal]) -> Function:
    """The op, made to add to `journals` the record of what the emulated device does in a call."""
    import torch

    from opgen.emulator.journal import Journal, NamedTensor

    def named(**values: Any) -> tuple[Any, ...]:
        tensors = tensors_in(**values).items()
        dense = ((n, t) for n, t in tensors if torch.is_tensor(t) and t.layout is torch.strided)
        return tuple(NamedTensor.of(name, tensor) for name, tensor in dense if not tensor.is_nested)

    def call(**values: Any) -> Any:
        with Journal(named(**values)) as journal:
            journals.append(journal)
            result = op(**values)
            journal.returned(named(result=result) if journal.taints else ())
        return result

    return call


def journal_of(op: Function, arguments: Arguments) -> Journal:
    """A fault may stop the launch, so the call need not return."""
    from opgen.emulator import torch_device

    torch_device.require()
    values = arguments()
    journals: list[Journal] = []
    raised_by(lambda: attempt(journalled(op, journals), **values))
    return journals[0]


def has_fault(op: Function, arguments: Arguments, kind: str) -> bool:
    return any(fault.kind.name == kind for fault in journal_of(op, arguments).faults)


def on_a_side_stream(op: Function) -> Function:
    import torch

    def call(**values: Any) -> Any:
        with torch.cuda.stream(torch.cuda.Stream()):
            return op(**values)

    return call


def on_the_second_device(op: Function) -> Function:
    import torch

    def moved(label: str, value: Any) -> Any:
        if isinstance(value, torch.device):
            return torch.device("cuda:1")
        return value.to("cuda:1") if torch.is_tensor(value) and value.is_cuda else value

    return lambda **values: op(**mapped(moved, values))

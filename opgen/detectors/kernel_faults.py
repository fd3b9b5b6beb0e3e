"""What a fault that the emulated device has seen says of an op."""

from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.emulator.faults import FaultKind, KernelFault, SourceLine
from opgen.schema.model import Schema

KINDS = {
    FaultKind.RACE: Kind.RACES,
    FaultKind.OUT_OF_BOUNDS_READ: Kind.THREAD_OVERREADS,
    FaultKind.OUT_OF_BOUNDS_WRITE: Kind.THREAD_OVERRUNS,
    FaultKind.UNINITIALIZED_READ: Kind.READS_UNWRITTEN,
    FaultKind.MISALIGNED_ACCESS: Kind.MISALIGNS,
    FaultKind.DIVERGENT_BARRIER: Kind.DIVERGES,
    FaultKind.FAILED_ASSERTION: Kind.FAULTS_DEVICE,
    FaultKind.INVALID_LAUNCH: Kind.CANNOT_LAUNCH,
}
_LONGEST_QUOTE = 120


def observation_of(fault: KernelFault, schema: Schema) -> Observation | None:
    """None for a kind of fault that no rule reports."""
    if fault.kind not in KINDS:
        return None
    name = (fault.argument or "").partition("[")[0]  # An item of a list is named `params[1]`.
    is_argument = any(argument.name == name for argument in schema.arguments)
    lines = " and ".join(map(quoted, fault.lines))
    detail = f"{fault.summary}, at {lines}" if lines else fault.summary
    return Observation(Effect(KINDS[fault.kind], name if is_argument else ""), detail)


def quoted(line: SourceLine) -> str:
    return f"{line}: `{line.text[:_LONGEST_QUOTE]}`"

"""Every detector, in the order in which they run, and those of them that one op gets."""

from collections.abc import Set

from opgen.detectors.aliases import Aliases, Reuse
from opgen.detectors.autotuning import Autotuning, BackwardAutotuning
from opgen.detectors.base import Detector
from opgen.detectors.compiler.compiled import Compiled, CompiledNumbers
from opgen.detectors.compiler.fake_autocast import FakeAutocast
from opgen.detectors.compiler.fake_device import FakeDevice
from opgen.detectors.compiler.fakes import Fakes, FakeStrides, MissingFake
from opgen.detectors.compiler.shape_function import ShapeFunction
from opgen.detectors.compiler.specialization import Specialization
from opgen.detectors.distributions import Distributions
from opgen.detectors.gradients.compiled import CompiledBackward
from opgen.detectors.gradients.incoming import IncomingStrides
from opgen.detectors.gradients.missing import MissingAutograd, Versions
from opgen.detectors.gradients.values import Gradients
from opgen.detectors.gradients.writes import BackwardFaults, BackwardWrites
from opgen.detectors.huge_calls import HugeCalls
from opgen.detectors.overlap import Overlap, SelfOverlap
from opgen.detectors.overreads import IdleOverreads, Overreads
from opgen.detectors.randomness import Draws, StrayDraws
from opgen.detectors.reshapes import Reshapes, Resizes
from opgen.detectors.sanitizer import Sanitizer, SecondDevice, SideStream
from opgen.detectors.signature import Signature
from opgen.detectors.state import State
from opgen.detectors.strides import Strides
from opgen.detectors.transient import Transient
from opgen.detectors.uninitialized import Uninitialized
from opgen.detectors.variants import Variants
from opgen.detectors.writes import Writes
from opgen.effects import OUT_OF_BOUNDS, Kind
from opgen.sources.op import OpKind
from opgen.targets.base import LoadedOp

# Those that read what the observed call left come before those that make further calls.
DETECTORS: list[type[Detector]] = [
    Sanitizer,
    Writes,
    Aliases,
    Reshapes,
    Resizes,
    Draws,
    Variants,
    Distributions,
    Transient,
    Reuse,
    StrayDraws,
    Overreads,
    Uninitialized,
    Strides,
    State,
    Autotuning,
    SideStream,
    SecondDevice,
    BackwardFaults,
    BackwardAutotuning,
    BackwardWrites,
    Gradients,
    IncomingStrides,
    MissingAutograd,
    Versions,
    Overlap,
    SelfOverlap,
    Signature,
    ShapeFunction,
    Fakes,
    FakeStrides,
    FakeDevice,
    FakeAutocast,
    MissingFake,
    Specialization,
    Compiled,
    CompiledNumbers,
    CompiledBackward,
    HugeCalls,
    IdleOverreads,
]

# The compiler has other ways to trace PyTorch's own ops, and they may refuse a backward pass.
_NOT_OF_PYTORCH = {
    *(Kind.COMPILED_DIFFERS, Kind.COMPILED_RAISES, Kind.COMPILED_BACKWARD_RAISES),
    *(Kind.LACKS_FAKE, Kind.FIXES_SIZE, Kind.NEEDS_SYMINT, Kind.FAKE_RAISES, Kind.FAKE_REFUSES),
    *(Kind.FAKE_MISCOUNTS, Kind.FAKE_ALIASES, Kind.FAKE_DEVICE_DIFFERS, Kind.FAKE_AUTOCAST_DIFFERS),
    *(Kind.MISFITS_KERNEL, Kind.BACKWARD_RAISES, Kind.IGNORES_STREAM, Kind.LACKS_DEVICE_GUARD),
}
# Code with no schema promises nothing of these.
_OF_A_SCHEMA = {Kind.ALIASES, Kind.DRAWS, Kind.TOUCHES}
# The search needs these whichever rules are selected, to tell a real call from a wild one.
ALWAYS = frozenset({Kind.WRITES, *OUT_OF_BOUNDS})


def excluded_kinds(op: LoadedOp) -> Set[Kind]:
    """What is no fault of this op, whichever rules are selected."""
    if op.is_builtin:
        return _NOT_OF_PYTORCH
    return set() if op.kind is OpKind.SCHEMA else _OF_A_SCHEMA


def wanted_kinds(op: LoadedOp, selected: Set[Kind]) -> Set[Kind]:
    # How grave a Function's write is depends on whether the argument gets a gradient.
    is_needed = op.kind is OpKind.AUTOGRAD_FUNCTION and Kind.WRITES in selected
    needed = {Kind.DIFFERENTIATES} if is_needed else set()
    return ({*selected} - {Kind.DIFFERENTIATES} | needed) - excluded_kinds(op)


def detectors_for(op: LoadedOp) -> list[Detector]:
    """PyTorch's own ops are thousands, so their checks are brief."""
    made = (make(op, is_brief=op.is_builtin) for make in DETECTORS)
    return [each for each in made if each.applies() and set(each.kinds) - excluded_kinds(op)]

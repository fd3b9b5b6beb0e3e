"""Every detector, in the order in which they run."""

from collections.abc import Iterator

from opgen.detectors.aliases import Aliases
from opgen.detectors.base import Detector
from opgen.detectors.compiled import Compiled
from opgen.detectors.compiled_backward import CompiledBackward
from opgen.detectors.compiled_numbers import CompiledNumbers
from opgen.detectors.cuda_errors import CudaErrors
from opgen.detectors.differential import Differential
from opgen.detectors.fake import Fake
from opgen.detectors.fake_autocast import FakeAutocast
from opgen.detectors.fake_device import FakeDevice
from opgen.detectors.fake_strides import FakeStrides
from opgen.detectors.gradients.missing import MissingAutograd, Versions
from opgen.detectors.gradients.values import Gradients
from opgen.detectors.gradients.writes import BackwardWrites
from opgen.detectors.missing_fake import MissingFake
from opgen.detectors.observation import Observation
from opgen.detectors.overlap import Overlap, SelfOverlap
from opgen.detectors.overreads import IdleOverreads, Overreads
from opgen.detectors.randomness import Draws, StrayDraws
from opgen.detectors.reshapes import Reshapes, Resizes
from opgen.detectors.reuse import Reuse
from opgen.detectors.shape_function import ShapeFunction
from opgen.detectors.signature import Signature
from opgen.detectors.specialization import Specialization
from opgen.detectors.state import State
from opgen.detectors.strides import Strides
from opgen.detectors.transient import Transient
from opgen.detectors.uninitialized import Uninitialized
from opgen.detectors.writes import Writes
from opgen.inputs.case import Case
from opgen.repro.script import Script
from opgen.targets.base import LoadedOp

# Those that read what the observed call left come before those that make further calls.
DETECTORS: tuple[type[Detector], ...] = (
    Writes,
    Aliases,
    Reshapes,
    Resizes,
    Draws,
    CudaErrors,
    Differential,
    Transient,
    Reuse,
    StrayDraws,
    Overreads,
    Uninitialized,
    Strides,
    State,
    BackwardWrites,
    Gradients,
    MissingAutograd,
    Versions,
    Overlap,
    SelfOverlap,
    Signature,
    ShapeFunction,
    Fake,
    FakeStrides,
    FakeDevice,
    FakeAutocast,
    MissingFake,
    Specialization,
    Compiled,
    CompiledNumbers,
    CompiledBackward,
    IdleOverreads,
)


def detector_of(seen: Observation) -> type[Detector]:
    return next(each for each in DETECTORS if each.__name__ == seen.detector)


def reproducers(op: LoadedOp, case: Case, seen: Observation, seed: int) -> Iterator[str]:
    """Scripts that may show the observation, the plainest first.

    The others run in the op's own context, or take the result that a `custom_op` withholds.
    """
    detector = detector_of(seen)(op)
    # The op's module, or the caller of `opgen.check`, may have turned gradients off.
    own = "torch.inference_mode(False)" if detector.trains and op.kernels else op.context.source
    for takes_withheld in dict.fromkeys((False, op.callee.withholds)):
        script = Script(op, case, seed, takes_withheld)
        detector.assertion(seen, script)
        for context in dict.fromkeys((None, own)):
            yield script.text(f"{op.schema.full_name}: {seen.detail}", context)

"""What a call can do, what a schema declares of that, and what running an op has shown.

This module imports no NumPy, so that rules load quickly when no kernel runs.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

RANDOM_TAG = "nondeterministic_seeded"
CONTIGUOUS_TAG = "needs_contiguous_strides"
NOISY_TAG = "nondeterministic_bitwise"


class Kind(StrEnum):
    WRITES = "writes"
    TOUCHES = "writes and restores"
    OUT_OF_BOUNDS_WRITE = "writes outside"
    OUT_OF_BOUNDS_READ = "reads outside"
    UNINITIALIZED = "returns uninitialized memory"
    ALIASES = "returns an alias of"
    RETURNS_OTHER = "does not return"
    DRAWS = "draws random numbers"
    DIFFERS = "differs from its functional form"
    RESTRIDES = "changes the strides of"
    GROWS = "broadcasts its own argument"
    BREAKS_ON_OVERLAP = "is wrong when out is"
    BREAKS_ON_EXPANDED = "is wrong on an expanded"
    FAKE_DIFFERS = "differs from its fake kernel"
    FAKE_RAISES = "has a fake kernel that raises"
    FAKE_REFUSES = "has a fake kernel that refuses"
    FAKE_MISCOUNTS = "has a fake kernel with other results"
    FAKE_ALIASES = "has a fake kernel that returns an alias"
    FAKE_STRIDES_DIFFER = "differs from its fake kernel in strides"
    FAKE_DEVICE_DIFFERS = "differs from its fake kernel in device"
    FAKE_AUTOCAST_DIFFERS = "differs from its fake kernel under autocast"
    META_DIFFERS = "differs on the meta device"
    LACKS_FAKE = "has no fake kernel"
    FIXES_SIZE = "fixes a symbolic size"
    NEEDS_SYMINT = "makes a size of the int"
    COMPILED_DIFFERS = "differs when compiled"
    COMPILED_RAISES = "raises when compiled"
    COMPILED_BACKWARD_RAISES = "has a backward pass that raises when compiled"
    MISFITS_KERNEL = "does not fit its Python kernel"
    BACKEND_DIFFERS = "differs from its reference"
    FAILS_TO_COMPILE = "does not compile"
    RACES = "has a data race"
    DIVERGES = "has a divergent barrier"
    MISALIGNS = "makes a misaligned access"
    READS_UNWRITTEN = "reads memory that nothing wrote"
    CANNOT_LAUNCH = "makes an invalid launch"
    FAULTS_DEVICE = "leaves the device unusable"
    OVERFLOWS_INDEX = "has an index that wraps in 32 bits"
    AUTOTUNES_UNSAFELY = "changes its result by autotuning"
    IGNORES_STREAM = "launches on the default stream"
    LACKS_DEVICE_GUARD = "launches on another device than that of its tensors"
    SYNCHRONIZES = "waits for the device"
    CRASHES = "crashes"
    HANGS = "hangs"
    EXHAUSTS_MEMORY = "runs out of memory"
    LEAVES = "never writes"
    WRONG_GRADIENT = "has a wrong gradient for"
    DROPS_GRADIENT = "drops the gradient of"
    MISREADS_GRADIENT = "ignores the strides of the incoming gradient"
    BACKWARD_RAISES = "raises in the backward pass"
    BACKWARD_WRITES = "writes in the backward pass"
    LACKS_GRADIENT = "has no gradient"
    KEEPS_VERSION = "leaves the version counter of"
    IGNORES_STRIDES = "ignores the strides of"
    HIDDEN_STATE = "depends on earlier calls"
    # These are no faults. They tell the search or a check something about a call.
    RESIZES = "resizes an argument"
    FOLLOWS_STRIDES = "gives the same values as for contiguous tensors"
    DIFFERENTIATES = "gives a gradient to"
    COMPARES_GRADIENT = "has a gradient that could be compared"
    ROUNDS = "rounds its input"
    # These say that a check could give no verdict.
    VARIES = "varies between identical calls"
    HAS_NO_VERDICT = "does what opgen cannot judge"
    OUTLASTS_CHECK = "takes too long in a check"
    BREAKS_CHECK = "makes opgen itself fail"


REMARKS = frozenset(
    {Kind.RESIZES, Kind.FOLLOWS_STRIDES, Kind.DIFFERENTIATES, Kind.COMPARES_GRADIENT, Kind.ROUNDS}
)
GAPS = frozenset({Kind.VARIES, Kind.HAS_NO_VERDICT, Kind.OUTLASTS_CHECK, Kind.BREAKS_CHECK})
FAULTS = frozenset(Kind) - REMARKS - GAPS
OUT_OF_BOUNDS = (Kind.OUT_OF_BOUNDS_WRITE, Kind.OUT_OF_BOUNDS_READ)
# These cost speed, or harm only an unusual caller. They are never errors.
MILD = frozenset(
    {
        *(Kind.TOUCHES, Kind.LEAVES, Kind.GROWS, Kind.IGNORES_STRIDES),
        *(Kind.BREAKS_ON_OVERLAP, Kind.BREAKS_ON_EXPANDED, Kind.EXHAUSTS_MEMORY),
        *(Kind.LACKS_FAKE, Kind.FIXES_SIZE, Kind.NEEDS_SYMINT),
        *(Kind.COMPILED_RAISES, Kind.COMPILED_BACKWARD_RAISES),
        *(Kind.KEEPS_VERSION, Kind.LACKS_GRADIENT, Kind.OVERFLOWS_INDEX),
        *(Kind.IGNORES_STREAM, Kind.LACKS_DEVICE_GUARD, Kind.SYNCHRONIZES),
    }
)


@dataclass(frozen=True, order=True, slots=True)
class Effect:
    """Something that a call does, to `argument` if it names one.

    A `marginal` effect is the harmless form of its kind, such as a difference on an input where
    two right algorithms may differ. It is reported only if the plain form was not seen.
    """

    kind: Kind
    argument: str = ""
    marginal: bool = False

    @property
    def is_mild(self) -> bool:
        return self.marginal or self.kind in MILD


@dataclass(frozen=True, slots=True)
class Evidence:
    """The proof of an effect.

    `detail` is what was seen (`noise[0] went from 0.0 to 1.0`), and `condition` what it takes
    (`training=True`). `results` are the positions of the results that are involved. `precondition`
    is the one that the call breaks, if no well-formed call showed the effect. `in_cuda` says that
    it is the op's CUDA kernel that showed it, and not its reference. One that `is_mild` makes a
    warning under any rule.
    """

    detail: str
    condition: str | None = None
    reproducer: str | None = None
    results: tuple[int, ...] = ()
    precondition: str | None = None
    in_cuda: bool = False
    is_mild: bool = False


class Gap(NamedTuple):
    """Something that was not checked of an op that ran.

    One that `fails_strict` could have been checked: it timed out, or did not repeat.
    """

    text: str
    fails_strict: bool = False


CUDA_NOT_ASKED_FOR = "not run: a torch op's CUDA kernel needs --device emulated or --device cuda"


class CudaStatus(NamedTuple):
    """Whether an op's CUDA kernel was run, and in words how far it was checked."""

    was_run: bool
    text: str


ON_EMULATED_DEVICE = CudaStatus(True, "run on the emulated device")


class Counters(NamedTuple):
    """What one stage of the fuzzer has cost and earned."""

    calls: int = 0
    goals: int = 0
    faults: int = 0


@dataclass(frozen=True)
class OpResult:
    """All that was learnt by running one op.

    `reason` says why it was not checked, and is None if it was; with `is_internal_error` the fault
    is opgen's. `cuda` says how far its CUDA kernel was checked, if it has one. `tags` and
    `composite` are as the running library has them. `has_twin` says that it was compared with a
    functional form. `never_given` are the optional tensors that no accepted call had. `example` is
    an accepted call as text. `sample` is the source of that call, or of the one that got furthest.
    `no_verdict` says why the host could not judge some calls of a CUDA kernel. `differentiated` are
    the arguments that got a gradient, and `is_gradient_unchecked` says that it was never compared.
    `written` are the arguments that some call changed.
    """

    calls: int = 0
    reason: str | None = None
    evidence: Mapping[Effect, Evidence] = field(default_factory=dict)
    tags: frozenset[str] = frozenset()
    composite: bool = False
    cuda: CudaStatus | None = None
    has_twin: bool = False
    never_given: tuple[str, ...] = ()
    example: str | None = None
    sample: str | None = None
    no_verdict: str | None = None
    gaps: tuple[Gap, ...] = ()
    differentiated: frozenset[str] = frozenset()
    written: tuple[str, ...] = ()
    is_gradient_unchecked: bool = False
    is_internal_error: bool = False
    is_skipped: bool = False
    is_cached: bool = False
    counters: Mapping[str, Counters] = field(default_factory=dict)

    def effects(self, kind: Kind) -> list[tuple[Effect, Evidence]]:
        """The undeclared effects of that kind, those that take the least excuse first."""
        found = [
            (effect, replace(evidence, is_mild=evidence.is_mild or effect.is_mild))
            for effect, evidence in self.evidence.items()
            if effect.kind is kind
        ]
        return sorted(
            found, key=lambda pair: (pair[0].marginal, bool(pair[1].precondition), pair[0])
        )

    def of(self, kind: Kind) -> Iterator[tuple[str, Evidence]]:
        """The argument and the proof of each undeclared effect of that kind."""
        return ((effect.argument, evidence) for effect, evidence in self.effects(kind))

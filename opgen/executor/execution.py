"""What is asked of an executor, and what it answers."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

from opgen.detectors.observation import Depth, Observation
from opgen.effects import Effect, Kind
from opgen.executor.proof import Proof
from opgen.inputs.case import Case, TensorSpec
from opgen.inputs.dictionary import Constant
from opgen.repro.helpers.comparing import Outputs


class Status(Enum):
    OK = auto()
    REJECTED = auto()  # the kernel raised
    FAULT = auto()  # the sanitizer stopped a launch
    SKIPPED = auto()  # no kernel was called
    CRASH = auto()
    DEVICE_FAULT = auto()  # the GPU fails every call from now on
    TIMEOUT = auto()
    OUT_OF_MEMORY = auto()


STALLS = (Status.TIMEOUT, Status.OUT_OF_MEMORY)
CRASHES = (Status.CRASH, Status.DEVICE_FAULT, *STALLS)


class RaiseSite(NamedTuple):
    """Where an exception was raised. `stack` tells apart checks that give the same message.

    Checks with the same `frame` lie in one call of one function, so their lines can be compared.
    """

    stack: int = 0
    frame: int = 0
    line: int = 0


class Execution(NamedTuple):
    """What came of one case, which here has its out= arguments fitted.

    `message` says why the status is not OK. `observations` are the undeclared effects, and
    `written` the arguments that changed, declared or not. `edges` are the branches of Python code,
    and `constants` the constants in that code, that this process had not met before. `progress`
    counts the Python instructions that the call reached. `results` describe its results, and
    `outputs` has their values if those were asked for; if it `is_pure`, any process should get the
    same. The call took `seconds`. `lost` says how each process ended that the case has cost.
    """

    case: Case
    status: Status
    message: str = ""
    site: RaiseSite = RaiseSite()
    observations: tuple[Observation, ...] = ()
    written: tuple[str, ...] = ()
    results: tuple[TensorSpec, ...] = ()
    edges: tuple[Hashable, ...] = ()
    constants: tuple[Constant, ...] = ()
    progress: int = 0
    depth: Depth = Depth.SINGLE
    outputs: Outputs | None = None
    is_pure: bool = False
    seconds: float = 0.0
    lost: tuple[Status, ...] = ()

    @classmethod
    def lost_to(cls, case: Case, status: Status, how: str, *seen: Observation) -> "Execution":
        return cls(case, status, how, observations=seen, lost=(status,))

    @property
    def returned(self) -> bool:
        return self.status is Status.OK

    def observation(self, effect: Effect) -> Observation | None:
        return next((seen for seen in self.observations if seen.effect == effect), None)

    def arguments_of(self, *kinds: Kind) -> list[str]:
        effects = (seen.effect for seen in self.observations)
        return [e.argument for e in effects if e.kind in kinds and not e.marginal]


class Checks(NamedTuple):
    """The detectors to run: those down to `depth`, and if there is a `focus`, only those for it.

    With `is_impatient`, a call gets only a part of the timeout. The checks that are `muted` have
    killed a process on this case.
    """

    depth: Depth = Depth.SINGLE
    focus: tuple[Kind, ...] = ()
    keeps_outputs: bool = False
    is_impatient: bool = False
    muted: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    """`kinds` are the effects that some selected rule reports."""

    seed: int = 0
    timeout: float = 10.0
    kinds: frozenset[Kind] = frozenset(Kind)


class Executor(Protocol):
    def run(self, cases: Sequence[Case], checks: Checks) -> Iterator[Execution]:
        """One execution for each case, in order."""

    def prove(self, script: str, scatter: int = 0, is_fresh: bool = True) -> Proof:
        """Run a reproducer. Each `scatter` other than 0 lays the heap out in another way."""

    def restart(self) -> None:
        """Forget what earlier calls have done to the process, where that is possible."""


class InternalError(Exception):
    """opgen itself failed. The message has one line."""

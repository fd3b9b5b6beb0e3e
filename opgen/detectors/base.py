"""What a detector is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from enum import IntEnum
from typing import ClassVar

from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.effects import Kind
from opgen.repro.script import Script
from opgen.targets.base import LoadedOp


class Depth(IntEnum):
    """How much checking a case is worth. Each depth includes those before it."""

    SINGLE = 0  # what the one observed call shows
    USUAL = 1  # comparisons that need no further call
    THOROUGH = 2  # a few further calls
    EXTENDED = 3  # a dozen further calls, for a few cases of each kind
    DEEP = 4  # checks that cost many calls or a compiler, for a handful of cases


class Detector(ABC):
    """Looks for some kinds of effect in the calls of one op.

    An exception that escapes from `check` is a fault of opgen, and the op is not checked. So catch
    `KernelError` where a kernel has the right to refuse a further call, and nothing else. With
    `sees_errors`, `check` also gets the calls that raised. One that `trains` needs gradient mode.
    """

    kinds: ClassVar[tuple[Kind, ...]]
    depth: ClassVar[Depth] = Depth.SINGLE
    sees_errors: ClassVar[bool] = False
    trains: ClassVar[bool] = False

    def __init__(self, op: LoadedOp) -> None:
        self.op = op

    def applies(self) -> bool:
        return True

    @abstractmethod
    def check(self, call: Call) -> Iterable[Observation]: ...

    @abstractmethod
    def assertion(self, seen: Observation, script: Script) -> None:
        """Add the statements that make the call, and the `assert` that shows what was seen."""

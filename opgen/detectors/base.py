"""What a detector is. A monitor sees one call, and a relation sets two runs against each other."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import ClassVar

from opgen.detectors.call import Call
from opgen.detectors.observation import Depth, Observation
from opgen.detectors.run import Pair
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case
from opgen.repro.helpers.common import KernelError
from opgen.repro.helpers.comparing import Difference, NoVerdict
from opgen.targets.base import LoadedOp

# The calls of an op that showed each effect.
Showings = Mapping[Effect, Sequence[Case]]


class Detector(ABC):
    """Looks for some kinds of effect in the calls of one op. With `is_brief` it tries less.

    An exception that escapes from `check` is a fault of opgen, and the op is not checked. So catch
    `KernelError` where a kernel has the right to refuse a further call, and nothing else. With
    `sees_errors`, `check` also gets the calls that raised. `during` says where a crash in one of
    its further calls happened, and `makes_valid_calls` that such a crash is an error. Unless it
    `can_shrink`, its claims are about calls of its own making, and are proved as they stand.
    """

    kinds: ClassVar[tuple[Kind, ...]]
    depth: ClassVar[Depth] = Depth.SINGLE
    sees_errors: ClassVar[bool] = False
    needs_autograd: ClassVar[bool] = False
    during: ClassVar[str] = ""
    makes_valid_calls: ClassVar[bool] = True
    can_shrink: ClassVar[bool] = True

    def __init__(self, op: LoadedOp, is_brief: bool = False) -> None:
        self.op, self.is_brief = op, is_brief

    def applies(self) -> bool:
        return True

    @abstractmethod
    def check(self, call: Call) -> Iterable[Observation]: ...

    def in_view_of(self, effect: Effect, showings: Showings) -> Effect | None:
        """What one call's effect comes to, given all the others. None if it is no fault."""
        return effect


class Relation(Detector):
    """Names pairs of runs that must agree. A run that the kernel refuses is left out."""

    depth = Depth.THOROUGH

    @cached_property
    def _shown(self) -> set[Effect]:
        return set()

    @abstractmethod
    def pairs(self, call: Call) -> Iterable[Pair]: ...

    def weigh(self, call: Call, pair: Pair, found: Difference) -> Effect | None:
        """The effect that a difference shows. None if two right kernels may differ so."""
        return pair.effect

    def check(self, call: Call) -> Iterator[Observation]:
        shown = set()
        for pair in self.pairs(call):
            with suppress(KernelError):
                if pair.effect not in shown and (seen := self.compare(call, pair)):
                    shown.add(seen.effect)
                    yield seen

    def compare(self, call: Call, pair: Pair) -> Observation | None:
        if not call.differs(pair):
            return None
        claim = pair.claim(call.tolerance_for(pair), self.op.tags)
        try:
            # Once an effect has stood up to every repeat, one will do to tell where else it shows.
            found = call.value(
                claim.with_options(repeats=1) if pair.effect in self._shown else claim
            )
        except NoVerdict as noise:
            return Observation(Effect(Kind.VARIES), str(noise))
        if not found or not (effect := self.weigh(call, pair, found)):
            return None
        self._shown.add(pair.effect)
        return Observation(effect, ", ".join(filter(None, (pair.circumstance, str(found)))), claim)

"""Check each call of one op, without disturbing it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from opgen.backends.base import Arguments, Backend, Keywords
from opgen.detectors.observation import Observation
from opgen.detectors.sharing import CallTensor, aliases
from opgen.detectors.snapshot import Observer, Snapshot
from opgen.effects import Evidence, Kind
from opgen.emulator.faults import KernelFault
from opgen.executor.harness import in_one_line
from opgen.inputs.case import Case, elements, specs_of
from opgen.targets.base import LoadedOp
from opgen.watching.callers import calling_site
from opgen.watching.capture import by_name, capture, with_originals
from opgen.watching.ledger import Occurrence, Tally, UserSite
from opgen.watching.proof import drafts, fault_drafts
from opgen.watching.screen import Footprints, Screen
from opgen.watching.selection import CallOutline, outline_of

Call = Callable[[Any, Arguments, Keywords], Any]
Loader = Callable[[Case], LoadedOp | None]
Drafter = Callable[[Observation], tuple[str, ...]]


@dataclass
class WatchContext:
    """What all the checkers of a watch share.

    `thread` is the one in which the watch began. `on_change` is told of each tally that may have
    changed in more than its counts. `writer_of` tells which kernel has written a named tensor.
    `not_covered` is the latest thing that the emulated device could not run.
    """

    records: bool = False
    thread: int = 0
    test: str | None = None
    not_covered: str | None = None
    on_change: Callable[[Tally], None] = lambda tally: None
    writer_of: Callable[[str], str] = lambda name: ""


def unchecked(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    return function(*args, **kwargs)


class Checker:
    """Checks the calls of one op. `load` says how a script makes a given call, if one can."""

    def __init__(
        self, backend: Backend, tally: Tally, context: WatchContext, load: Loader | None = None
    ) -> None:
        self.backend, self.tally, self.context, self.load = backend, tally, context, load
        self.schema = tally.op.schema
        self.observer = Observer(backend, self.schema, guarded=False)
        self.screen = Screen(self.observer)

    def call(self, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        """Make the call, and check it. A failure of the check is reported, and never raised."""
        tally, screen = self.tally, self.screen
        try:
            footprints = screen.before(args, kwargs)
            snapshot = self.observer.before(args, kwargs) if footprints is None else None
        except Exception as error:
            failure = in_one_line(error)  # It counts only if the op accepts the call.
        else:
            sample = self._sample(args, kwargs) if self.context.records else None
            result = function(*args, **kwargs)
            tally.calls += 1
            if sample:
                tally.recorded.kept[sample[0]] = sample[1]
            try:
                if footprints is not None and not self._clears(footprints, result):
                    snapshot = screen.snapshot(footprints, args, kwargs)
                if snapshot:
                    self._inspect(snapshot, args, kwargs, result)
            except Exception as error:
                tally.blind += 1
                self.fail(error)
            if snapshot or sample:
                self.context.on_change(tally)
            return result
        result = function(*args, **kwargs)
        tally.calls += 1
        tally.blind += 1
        tally.failure = tally.failure or failure
        self.context.on_change(tally)
        return result

    def _clears(self, footprints: Footprints, result: Any) -> bool:
        if not self.tally.checked and any(0 not in tensor.shape for _, tensor, _ in footprints):
            self.tally.checked = True
            self.context.on_change(self.tally)
        return self.tally.checked and self.screen.clears(footprints, result)

    def _inspect(self, snapshot: Snapshot, args: Arguments, kwargs: Keywords, result: Any) -> None:
        results = self.observer.results(result)
        if observations := [*snapshot.writes(), *aliases(snapshot.after, results)]:
            self.note(observations, partial(self._drafts, snapshot, args, kwargs))
        self._count(snapshot.held + results)

    def _count(self, tensors: list[CallTensor]) -> None:
        # A NumPy scalar has no memory to share or to write.
        tensors = [h for h in tensors if not isinstance(h.tensor, np.generic)]
        if hidden := sum(not held.parts for held in tensors):
            self.tally.blind += 1
            self.tally.hidden_tensors += hidden
        elif not tensors or any(0 not in p.view.shape for held in tensors for p in held.parts):
            self.tally.checked = True

    def fail(self, error: Exception) -> None:
        """Have the op reported as not checked, since a check of it has raised."""
        self.tally.failure = self.tally.failure or in_one_line(error)
        self.context.on_change(self.tally)

    def by_name(self, args: Arguments, kwargs: Keywords) -> dict[str, Any]:
        return by_name(self.schema, args, kwargs)

    def capture(self, values: dict[str, Any]) -> Case | None:
        return capture(self.backend, self.schema, values)

    def record(self, args: Arguments, kwargs: Keywords) -> None:
        """Keep a call that is not checked."""
        if sample := self._sample(args, kwargs):
            self.tally.recorded.kept[sample[0]] = sample[1]
            self.context.on_change(self.tally)

    def _sample(self, args: Arguments, kwargs: Keywords) -> tuple[CallOutline, Case] | None:
        """The call as a recipe, if the recording has room for it."""
        selection, outline = self.tally.recorded, None
        if selection.is_full:
            return None
        try:
            values = self.by_name(args, kwargs)
            outline = outline_of(self.backend, values)
            if not selection.wants(outline):
                return None
            case = self.capture(values)
            if case is not None:
                return (outline, case) if elements(case) or not specs_of(case) else None
        except Exception as error:
            self.tally.shortfalls.setdefault("record a call of", in_one_line(error))
        selection.refuse(outline or CallOutline(None, None))
        return None

    def note(
        self,
        observations: Sequence[Observation],
        draft: Drafter,
        applied_at: UserSite | None = None,
    ) -> None:
        """Count the effects of one call. The first call to show one gives its reproducers.

        A backward pass whose forward pass was `applied_at` a known place is shown there.
        """
        faults, test = self.tally.faults, self.context.test
        here = calling_site(self.context.thread)
        site, began_at = applied_at or here, here if applied_at else None
        for effect, observation in {s.effect: s for s in reversed(observations)}.items():
            if effect not in faults:
                detail = observation.detail
                if effect.kind is Kind.WRITES:
                    detail += self.context.writer_of(str(observation.place))
                evidence = Evidence(detail, results=observation.results)
                faults[effect] = Occurrence(evidence, began_at=began_at)
                try:
                    faults[effect].drafts = draft(observation)
                except Exception as error:  # The finding stands on what was seen.
                    self.tally.shortfalls.setdefault("write a reproducer for", in_one_line(error))
            faults[effect].count(1, [site] if site else [], [test] if test else [])
        self.context.on_change(self.tally)

    def fault_drafts(
        self, args: Arguments, kwargs: Keywords, fault: KernelFault
    ) -> tuple[str, ...]:
        """The call is under way, so its arguments may have changed. A draft is tried anyway."""
        case = self.capture(self.by_name(args, kwargs))
        op = self.load(case) if self.load and case is not None else None
        return fault_drafts(op, case, fault) if op and case is not None else ()

    def _drafts(
        self, snapshot: Snapshot, args: Arguments, kwargs: Keywords, observation: Observation
    ) -> tuple[str, ...]:
        if not self.load:
            return ()
        case = self.capture(with_originals(self.by_name(args, kwargs), dict(snapshot.originals())))
        return drafts(op, case, observation) if case is not None and (op := self.load(case)) else ()

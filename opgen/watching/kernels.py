"""Blame what the emulated device sees on the op that is running, or else on the kernel itself."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from opgen.backends.base import Arguments, Backend, Keywords, Part
from opgen.detectors.sanitizer import observation_of, quoted
from opgen.detectors.sharing import CallTensor
from opgen.effects import Effect
from opgen.emulator import torch_device
from opgen.emulator.faults import FaultKind, KernelFault, UnavailableError
from opgen.emulator.journal import Journal, JournalEntry, NamedTensor
from opgen.schema.model import Schema
from opgen.sources.op import Op, OpKind
from opgen.watching.callers import LaunchingCall, LazySite, launching_call
from opgen.watching.checker import Call, Checker, WatchContext
from opgen.watching.inspecting import inspecting
from opgen.watching.ledger import Ledger

FaultDrafter = Callable[[KernelFault], tuple[str, ...]]


class KernelWatch(Journal):
    """The journal that is open for as long as a watch lasts, and that keeps nothing.

    A kernel that is launched outside any watched op is an op of its own, in the launcher's module.
    """

    def __init__(
        self, backend: Backend, ledger: Ledger, context: WatchContext, wants: Callable[[str], bool]
    ) -> None:
        super().__init__()
        self._backend, self._ledger, self._context, self._wants = backend, ledger, context, wants
        self.on_launch: Callable[[], None] = lambda: None
        self._thread = _OpenCalls()
        self._checkers: dict[tuple[str, str], Checker] = {}

    @contextmanager
    def during(
        self, checker: Checker, draft: FaultDrafter, applied_at: LazySite | None = None
    ) -> Iterator[CallJournal]:
        """Blame the checker's op for the kernels that are launched within the block."""
        outer, call = self._thread.innermost, CallJournal(checker, draft, applied_at)
        outer_taints = len(outer.taints) if outer else 0
        self._thread.innermost = call
        try:
            with call:
                yield call
        finally:
            self._thread.innermost = outer
            if outer:
                del outer.taints[outer_taints:]

    def call(
        self, checker: Checker, call: Call, function: Any, args: Arguments, kwargs: Keywords
    ) -> Any:
        """Make and check a call of a custom op."""
        with self.during(checker, partial(checker.fault_drafts, args, kwargs)) as journal:
            with inspecting(checker):
                journal.name_all(checker.observer.tensors(args, kwargs))
            result = call(function, args, kwargs)
            with inspecting(checker):
                written = (h for h in checker.observer.tensors(args, kwargs) if h.role.is_written)
                journal.ended(held.tensor for held in (*written, *checker.observer.results(result)))
        return result

    def writer_of(self, name: str) -> str:
        """The store by which the running op wrote that tensor, as the end of a sentence."""
        call = self._thread.innermost
        if not call or not (store := call.written().get(name)):
            return ""
        return f", by {store.kernel}" + (f" at {quoted(store.line)}" if store.line else "")

    def add_launch(self, launch: JournalEntry) -> None:
        for entries in self.stores, self.tunings, self.taints:
            entries.clear()
        self.on_launch()
        if not (call := self._thread.innermost):
            where = launching_call()
            call = self._own_call(where.module, launch.kernel)
            self._thread.latest = where, call
        if call:
            call.checker.tally.is_emulated = True

    def add_error(self, error: KernelFault | UnavailableError) -> None:
        if isinstance(error, UnavailableError):
            self._context.not_covered = str(error)
        if call := self._thread.innermost or self._loose_call(error):
            call.blame(error)

    def _loose_call(self, error: KernelFault | UnavailableError) -> CallJournal | None:
        """The launch that is under way, or else the function that has tried to make one."""
        if isinstance(error, KernelFault) and error.kind is FaultKind.HOST_SYNC:
            return None  # A program may wait for the device between its ops.
        where, latest = launching_call(), self._thread.latest
        if latest and latest[0] == where:
            return latest[1]
        return self._own_call(where.module, where.function)

    def _own_call(self, module: str, name: str) -> CallJournal | None:
        if not self._wants(module):
            return None
        if not (checker := self._checkers.get((module, name))):
            tally = self._ledger.tally(Op(Schema(name), module, kind=OpKind.PLAIN_FUNCTION))
            checker = Checker(self._backend, tally, self._context)
            self._checkers[module, name] = checker
        checker.tally.calls += 1
        checker.tally.checked = True
        self._context.on_change(checker.tally)
        return CallJournal(checker, lambda fault: ())


class CallJournal(Journal):
    """The journal of one call. It gives the device's messages the names of the op's arguments."""

    def __init__(
        self, checker: Checker, draft: FaultDrafter, applied_at: LazySite | None = None
    ) -> None:
        super().__init__()
        self.checker, self._draft, self._applied_at = checker, draft, applied_at
        self._blamed: set[Effect] = set()

    def name(self, name: str, part: Part) -> None:
        self.tensors += (_named(name, part),)

    def name_all(self, operands: Iterable[CallTensor]) -> None:
        for held in operands:
            self.checker.tally.is_emulated |= held.tensor.is_cuda and torch_device.is_enabled()
            for part in held.parts[:1]:
                self.name(str(held.place), part)

    def ended(self, outputs: Iterable[Any]) -> None:
        """Blame the op for unwritten memory that has reached these tensors."""
        if self.taints:
            # A journal of no arguments, since the call may have freed their memory.
            late, parts = Journal(taints=self.taints), self.checker.backend.parts
            late.returned(_named("", part) for tensor in outputs for part in parts(tensor))
            for fault in late.faults:
                self.blame(fault)

    def blame(self, error: KernelFault | UnavailableError) -> None:
        checker, tally = self.checker, self.checker.tally
        with inspecting(checker):
            if isinstance(error, UnavailableError):
                tally.not_covered = tally.not_covered or str(error)
                checker.context.on_change(tally)
                return
            names = [argument.name for argument in checker.schema.arguments]
            seen = observation_of(self.with_argument(error), names)
            if seen.effect not in self._blamed:
                self._blamed.add(seen.effect)
                tally.checked = True
                site = self._applied_at() if self._applied_at else None
                checker.note([seen], lambda _: self._draft(error), site)


class _OpenCalls(threading.local):
    """The call that this thread is within, and its latest launch outside any."""

    innermost: CallJournal | None = None
    latest: tuple[LaunchingCall, CallJournal | None] | None = None


def _named(name: str, part: Part) -> NamedTensor:
    view = part.view
    strides = tuple(stride // view.itemsize for stride in view.strides)
    return NamedTensor(name, view.address + view.offset, view.shape, strides, view.itemsize)

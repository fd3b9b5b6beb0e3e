"""Record the calls of plain functions during which a kernel is launched.

No mode sees such a function, and by the time of the launch it may have rebound its parameters. So a
profile function notes the arguments of each call as it begins.
"""

import inspect
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from opgen.backends.base import Backend
from opgen.inputs.case import leaves
from opgen.schema.model import Argument, Named, Schema
from opgen.sources.op import Op, OpKind
from opgen.watching.callers import importable, is_machinery
from opgen.watching.checker import Checker, WatchContext
from opgen.watching.inspecting import inspecting
from opgen.watching.ledger import Ledger

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class LauncherRecorder:
    """Records the functions at the top level of a module, as `--function` names them."""

    def __init__(
        self, backend: Backend, ledger: Ledger, context: WatchContext, wants: Callable[[str], bool]
    ) -> None:
        self._backend, self._ledger, self._context, self._wants = backend, ledger, context, wants
        # By `id`, since hashing code is slow. Keeping the code keeps its `id` taken.
        self._signatures: dict[int, tuple[CodeType, inspect.Signature | None]] = {}
        self._thread: int | None = None
        self._unrecorded: dict[FrameType, dict[str, Any]] = {}

    @contextmanager
    def installed(self) -> Iterator[None]:
        if sys.getprofile():
            self._ledger.notes.append("plain functions were not recorded, since a profiler is on")
            yield
            return
        self._thread = threading.get_ident()
        sys.setprofile(self._on_event)
        try:
            yield
        finally:
            self._thread = None
            sys.setprofile(None)
            self._unrecorded.clear()

    def _on_event(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "return":
            self._unrecorded.pop(frame, None)
        elif event == "call":
            if not (known := self._signatures.get(id(frame.f_code))):
                known = self._signatures[id(frame.f_code)] = frame.f_code, self._signature_of(frame)
            if known[1]:
                self._unrecorded[frame] = _passed(known[1], frame.f_locals)

    def _signature_of(self, frame: FrameType) -> inspect.Signature | None:
        """None unless the frame is that of a function which lint can call by these parameters."""
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if (
            code.co_flags & _RESUMABLE
            or is_machinery(frame)
            or module.partition(".")[0] == "triton"
        ):
            return None
        function = frame.f_globals.get(code.co_qualname)
        if not inspect.isfunction(function) or not self._wants(importable(module)):
            return None
        is_its_own = getattr(inspect.unwrap(function), "__code__", None) is code
        return inspect.signature(function) if is_its_own else None

    def record(self) -> None:
        """A kernel is about to run."""
        # Python drops a profile function in which a signal's handler raises, as a timeout's does.
        if self._thread == threading.get_ident() and not sys.getprofile():
            sys.setprofile(self._on_event)
        while self._unrecorded:
            self._record_call(*self._unrecorded.popitem())

    def _record_call(self, frame: FrameType, values: dict[str, Any]) -> None:
        if not any(self._backend.is_tensor(leaf) for _, leaf in leaves(list(values.values()))):
            return
        name = frame.f_code.co_name
        schema = Schema(name, "", tuple(Argument(each, Named("Any")) for each in values))
        for module in _modules_with(str(frame.f_globals["__name__"]), name):
            tally = self._ledger.tally(Op(Schema(name), module, kind=OpKind.PLAIN_FUNCTION))
            checker = Checker(self._backend, tally, self._context)
            checker.schema = schema
            with inspecting(checker):
                checker.record((), values)


def _passed(signature: inspect.Signature, given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that differ from their defaults, which need not be plain data."""
    return {
        name: given[name]
        for name, each in signature.parameters.items()
        if name in given and given[name] is not each.default
        if each.kind is not each.VAR_KEYWORD or given[name]
    }


def _modules_with(module: str, name: str) -> Iterator[str]:
    """The function's module, and each package above it that exports it too."""
    function = getattr(sys.modules.get(module), name, None)
    yield importable(module)
    while function and (module := module.rpartition(".")[0]):
        if vars(sys.modules.get(module, object)).get(name) is function:
            yield module

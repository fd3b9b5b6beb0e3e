"""Watch the ops of `torch.ops`, and each `autograd.Function`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from opgen.backends.base import Arguments, Keywords
from opgen.backends.torch_backend import TorchBackend
from opgen.checks.excuses import is_on_purpose
from opgen.emulator import torch_device
from opgen.schema.model import Schema
from opgen.sources.op import Op
from opgen.targets.binding import UnboundError
from opgen.watching import torch_origin
from opgen.watching.backward import BackwardWatch
from opgen.watching.callers import importable
from opgen.watching.checker import Call, Checker, WatchContext, unchecked
from opgen.watching.function_checker import FunctionChecker
from opgen.watching.function_hooks import FunctionHooks
from opgen.watching.kernels import KernelWatch
from opgen.watching.launchers import LauncherRecorder
from opgen.watching.ledger import Ledger, Tally
from opgen.watching.screen import Screen


class TorchMode(TorchDispatchMode):  # type: ignore[misc]
    """A dispatch mode that sends each call of a torch op to that op's checker."""

    # Or `torch.cond` and its like would refuse to run.
    supports_higher_order_operators = True

    def __init__(self, ledger: Ledger, context: WatchContext, wants: Callable[[str], bool]) -> None:
        super().__init__()
        self.ledger, self.context, self.wants = ledger, context, wants
        self._backend = TorchBackend()
        self._kernels = KernelWatch(self._backend, ledger, context, wants)
        context.writer_of = self._kernels.writer_of
        self._launchers = None
        if context.records and torch_device.is_enabled():
            self._launchers = LauncherRecorder(self._backend, ledger, context, wants)
            self._kernels.on_launch = self._launchers.record
        self._functions = FunctionHooks(self._is_active, self._function_checker)
        self._backward = BackwardWatch(self._kernels, self._functions.checker_of)
        self._calls: dict[Any, Call] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Enter the mode, and hook what lies above it, in autograd."""
        launchers = self._launchers.installed() if self._launchers else nullcontext()
        autograd = self._backward.hooking(), self._functions.installed()
        with ExitStack() as stack:
            # torch compiles nothing under a mode, and would raise where `fullgraph` insists on it.
            for each in compiling("force_eager"), self, self._kernels, *autograd, launchers:
                stack.enter_context(each)
            yield

    def _is_active(self) -> bool:
        # Autograd hands the stack of modes on to the threads of its devices.
        return self in _get_current_dispatch_mode_stack()

    def _function_checker(self, function: type) -> FunctionChecker | None:
        # torch's own Functions, and those of generated ops, only carry other code's ops.
        module = importable(function.__module__)
        if module.partition(".")[0] in ("torch", "opgen") or not self.wants(module):
            return None
        return FunctionChecker(self._backend, self.ledger, self.context, self._kernels, function)

    def __torch_dispatch__(
        self, func: Any, types: object, args: Arguments = (), kwargs: Keywords | None = None
    ) -> Any:
        call = self._calls.get(func)
        if call is None:
            call = self._calls[func] = self._call_for(func)
        return call(func, args, kwargs or {})

    def _call_for(self, func: Any) -> Call:
        # `prim` ops ask a tensor subclass for its sizes or its device.
        if func.namespace == "prim" or not self.wants(func.namespace):
            return unchecked
        try:
            if not isinstance(func, torch._ops.OpOverload):
                raise UnboundError("it is a higher-order op, whose inner calls a mode does not see")
            op, is_composite = torch_origin.described(func)
        except UnboundError as error:
            tally = self.ledger.tally(Op(Schema(func.__name__), func.namespace))
            tally.why_blind = str(error)
            return partial(self._only_counted, tally)
        tally = self.ledger.tally(op, is_composite)
        # An alias that is hidden on purpose is not reported, so it needs no reproducer.
        is_excused = is_on_purpose("undeclared-alias", op.name)
        load = None if is_excused else partial(torch_origin.loaded, tally)
        checker = Checker(self._backend, tally, self.context, load)
        if op.namespace == "aten":
            # These make a view and run no kernel. They are most of a model's calls, and the tensor
            # may be a whole weight.
            if (func.is_view or is_excused) and not is_composite:
                checker.screen = Screen(checker.observer, reads_bytes=False)
            return checker.call
        call = partial(self._backward.call, checker)
        return partial(self._kernels.call, checker, call) if torch_device.is_enabled() else call

    def _only_counted(self, tally: Tally, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        result = function(*args, **kwargs)
        tally.calls += 1
        tally.blind += 1
        self.context.on_change(tally)
        return result


def compiling(stance: str) -> AbstractContextManager[Any]:
    """Set what `torch.compile` does. Older releases have no stance, and compile under a mode."""
    set_stance = getattr(torch.compiler, "set_stance", None)
    return set_stance(stance) if set_stance else nullcontext()

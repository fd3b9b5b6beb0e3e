"""Send each `apply` of an `autograd.Function`, and its backward pass, to that Function's checker.

A dispatch mode runs below autograd and sees neither. The hooks go on the base classes, so they also
catch an alias such as `rms_norm = RMSNorm.apply` that was bound before the watch began.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from inspect import getattr_static
from typing import Any
from weakref import WeakKeyDictionary

from torch.autograd.function import BackwardCFunction, Function, _SingleLevelFunction

from opgen.watching.function_checker import Application, FunctionChecker
from opgen.watching.gradient_writes import BackwardPass
from opgen.watching.patching import patched


class _Running(threading.local):
    """The forward and the backward passes that this thread is within, the innermost last."""

    def __init__(self) -> None:
        self.forward: list[tuple[type, Application]] = []
        self.backward: list[tuple[Any, BackwardPass]] = []


class FunctionHooks:
    """`is_active` says whether the watch covers the calling thread just now.

    `make_checker` gives None for a Function that is not to be watched.
    """

    def __init__(
        self, is_active: Callable[[], bool], make_checker: Callable[[type], FunctionChecker | None]
    ) -> None:
        self._is_active, self._make_checker = is_active, make_checker
        self._checkers: WeakKeyDictionary[type, FunctionChecker | None] = WeakKeyDictionary()
        self._running = _Running()

    def checker_of(self, function: type) -> FunctionChecker | None:
        if function not in self._checkers:
            self._checkers[function] = self._make_checker(function)
        return self._checkers[function]

    @contextmanager
    def installed(self) -> Iterator[None]:
        context = BackwardCFunction
        with ExitStack() as hooks:
            for owner, name, wrap in (
                (_SingleLevelFunction, "apply", self._apply),
                (context, "mark_dirty", partial(self._declaring, Application.mark_dirty)),
                (context, "save_for_backward", partial(self._declaring, Application.save)),
                (context, "saved_tensors", self._saved_tensors),
                (context, "apply", self._backward),
                (context, "apply_boxed", self._backward),  # Older releases have none.
            ):
                if original := getattr_static(owner, name, None):
                    hooks.enter_context(patched(owner, name, wrap(original)))
            yield

    def _apply(self, original: Any) -> object:
        def apply(function: type, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            run = original.__get__(None, function)
            is_ours = issubclass(function, Function) and self._is_active()
            if not is_ours or not (checker := self.checker_of(function)):
                return run(*args, **kwargs)
            application = Application()
            self._running.forward.append((function, application))
            try:
                return checker.apply(application, run, args, kwargs)
            finally:
                self._running.forward.pop()

        return classmethod(apply)

    def _declaring(self, note: Callable[[Application, Any, Any], None], original: Any) -> object:
        def declare(ctx: Any, *tensors: Any) -> Any:
            for function, application in self._running.forward[-1:]:
                if function is ctx._forward_cls:
                    note(application, ctx, tensors)
            return original(ctx, *tensors)

        return declare

    def _saved_tensors(self, original: Any) -> object:
        # Asking for them ourselves would unpack them twice, which checkpointing refuses.
        def saved_tensors(ctx: Any) -> Any:
            tensors = original.__get__(ctx)
            for running, backward in self._running.backward[-1:]:
                if running is ctx:
                    backward.unpacked(tensors)
            return tensors

        return property(saved_tensors)

    def _backward(self, original: Any) -> object:
        def backward(ctx: Any, *incoming: Any) -> Any:
            __tracebackhide__ = True
            if not self._is_active() or not (checker := self.checker_of(ctx._forward_cls)):
                return original(ctx, *incoming)
            watched = checker.backward_pass(ctx, incoming)
            self._running.backward.append((ctx, watched))
            try:
                gradients = original(ctx, *incoming)
                watched.compare(gradients)
            finally:
                self._running.backward.pop()
                watched.close()
            return gradients

        return backward

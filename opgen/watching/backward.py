"""Watch the backward passes of custom ops, for writes to what they were given.

A dispatch mode runs below autograd, and never sees a node. So each call notes the number of the
node that is being made for it, and when a backward pass starts, the nodes with those numbers get
hooks for as long as it runs.
"""

import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, NamedTuple

import torch

from opgen.backends.base import Arguments, Keywords, Part, View
from opgen.inputs.case import Case, Place
from opgen.watching.checker import Checker
from opgen.watching.gradient_writes import BackwardPass, Forward, Kept
from opgen.watching.inspecting import inspecting
from opgen.watching.kernels import KernelWatch
from opgen.watching.patching import patched

_MOST_PENDING = 1 << 14


class _NotedCall(NamedTuple):
    """A call, with the inputs that require a gradient. It keeps no tensor alive.

    `in_function` says that it was made by the `forward` of a Python `autograd.Function`.
    """

    checker: Checker
    inputs: list[tuple[Place, View, "weakref.ref[Any]"]]
    in_function: bool


class BackwardWatch:
    """Notes the calls of custom ops, and hooks their nodes during a backward pass.

    A Function that `is_watched` answers for its own backward pass, whatever ops it calls.
    """

    def __init__(self, kernels: KernelWatch, is_watched: Callable[[type], object]) -> None:
        self._kernels, self._is_watched = kernels, is_watched
        self._pending: dict[int, _NotedCall] = {}
        self._first_cases: dict[Checker, Case | None] = {}

    def call(self, checker: Checker, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        """Check a call, and note it if a node may be in the making for it."""
        if not torch.is_grad_enabled() and not torch.is_inference_mode_enabled():
            try:
                self._note(checker, args, kwargs)
            except Exception as error:
                checker.fail(error)
        return checker.call(function, args, kwargs)

    def _note(self, checker: Checker, args: Arguments, kwargs: Keywords) -> None:
        number = torch.autograd._get_sequence_nr() - 1
        if number in self._pending:
            return
        inputs = [
            (held.place, part.view, weakref.ref(part.owner))
            for held in checker.observer.tensors(args, kwargs)
            if held.tensor.requires_grad and not held.role.is_written
            for part in held.parts[:1]
        ]
        self._pending[number] = _NotedCall(checker, inputs, not torch._C._is_fwd_grad_enabled())
        if len(self._pending) > _MOST_PENDING:
            del self._pending[next(iter(self._pending))]
        if inputs and checker not in self._first_cases:
            self._first_cases[checker] = checker.capture(checker.by_name(args, kwargs))

    def hooking(self) -> AbstractContextManager[None]:
        """Hook every backward pass within the block.

        `Tensor.backward` and `torch.autograd.grad` both start the engine by one function.
        """
        run, thread = torch.autograd._engine_run_backward, threading.get_ident()

        def run_with_hooks(outputs: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
            with ExitStack() as hooks:
                # Each thread numbers its nodes by itself.
                is_ours = self._pending and threading.get_ident() == thread
                for node in _nodes(outputs) if is_ours else ():
                    if forward := self._forward_of(node):
                        case = self._first_cases.get(forward.checker)
                        watched = _Node(self._kernels, forward, case)
                        hooks.callback(watched.close)
                        hooks.callback(node.register_prehook(watched.before).remove)
                        hooks.callback(node.register_hook(watched.after).remove)
                return run(outputs, *args, **kwargs)

        return patched(torch.autograd, "_engine_run_backward", run_with_hooks)

    def _forward_of(self, node: Any) -> _NotedCall | None:
        """The call that made this node, if it was noted.

        A call under `no_grad` notes whichever node came last, which is then not its own.
        """
        if not (forward := self._pending.get(node._sequence_nr())):
            return None
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            is_its_own = forward.in_function and not self._is_watched(node._forward_cls)
            return forward if is_its_own else None
        return forward if "CppNode" in node.name() else None


class _Node:
    """The hooks round one node. `case` is a call of its op, for a reproducer."""

    def __init__(self, kernels: KernelWatch, call: _NotedCall, case: Case | None) -> None:
        self._kernels, self._call, self._case = kernels, call, case
        self._running: list[BackwardPass] = []

    def before(self, incoming: Sequence[Any]) -> None:
        watched = BackwardPass(
            self._call.checker, self._kernels, Forward(case=self._case), incoming
        )
        with inspecting(self._call.checker):
            for place, view, owner in self._call.inputs:
                if (storage := owner()) is not None:
                    storage._fix_weakref()  # Older releases free it otherwise, and warn.
                    watched.keep(str(place), Kept(place, is_shared=True), Part(view, storage))
        self._running.append(watched)

    def after(self, outgoing: Sequence[Any], incoming: Sequence[Any]) -> None:
        watched = self._running.pop()
        watched.compare(outgoing)
        watched.close()

    def close(self) -> None:
        """A node that raises does not get to `after`."""
        while self._running:
            self._running.pop().close()


def _nodes(outputs: Sequence[Any]) -> set[Any]:
    """The graph behind some tensors, or gradient edges."""
    roots = (each.grad_fn if isinstance(each, torch.Tensor) else each.node for each in outputs)
    stack = [root for root in roots if root is not None]
    found = set(stack)
    while stack:
        for node, _ in stack.pop().next_functions:
            if node is not None and node not in found:
                found.add(node)
                stack.append(node)
    return found

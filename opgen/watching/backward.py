"""Watch the backward passes of custom ops, for writes to what they were given.

A dispatch mode runs below autograd, and never sees a node. So each call notes the number of the
node that is being made for it, and when a backward pass starts, the nodes with those numbers get
hooks for as long as it runs.
"""

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from opgen.backends.base import Arguments, Keywords, Part, View
from opgen.detectors import memory
from opgen.detectors.gradients.base import Trial, floating_inputs, incoming_for
from opgen.detectors.gradients.writes import INCOMING, backward_write
from opgen.detectors.observation import Observation
from opgen.inputs.case import Case, Place
from opgen.watching.capture import by_name, capture
from opgen.watching.checker import Checker
from opgen.watching.proof import backward_drafts

_MOST_PENDING = 1 << 14


class _Forward(NamedTuple):
    """A call, with the inputs that require a gradient. It keeps no tensor alive.

    `in_function` says that it was made by the `forward` of a Python `autograd.Function`.
    """

    checker: Checker
    inputs: list[tuple[Place, View, "weakref.ref[Any]"]]
    in_function: bool


class BackwardWatch:
    """Notes the calls of custom ops, and hooks their nodes during a backward pass."""

    def __init__(self) -> None:
        self._pending: dict[int, _Forward] = {}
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
        self._pending[number] = _Forward(checker, inputs, not torch._C._is_fwd_grad_enabled())
        if len(self._pending) > _MOST_PENDING:
            del self._pending[next(iter(self._pending))]
        if inputs and checker not in self._first_cases:
            values = by_name(checker.schema, args, kwargs)
            self._first_cases[checker] = capture(checker.backend, checker.schema, values)

    @contextmanager
    def hooking(self) -> Iterator[None]:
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
                        watched = _Node(forward, self._first_cases.get(forward.checker))
                        hooks.callback(node.register_prehook(watched.before).remove)
                        hooks.callback(node.register_hook(watched.after).remove)
                return run(outputs, *args, **kwargs)

        torch.autograd._engine_run_backward = run_with_hooks
        try:
            yield
        finally:
            torch.autograd._engine_run_backward = run

    def _forward_of(self, node: Any) -> _Forward | None:
        """The call that made this node, if it was noted.

        A call under `no_grad` notes whichever node came last, which is then not its own.
        """
        if not (forward := self._pending.get(node._sequence_nr())):
            return None
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            return forward if forward.in_function else None
        return forward if "CppNode" in node.name() else None


@dataclass
class _Node:
    """The hooks round one node. `case` is a call of its op, for a reproducer."""

    forward: _Forward
    case: Case | None
    images: list[tuple[Place, Part, bytes]] = field(default_factory=list)

    def before(self, incoming: Sequence[Any]) -> None:
        checker = self.forward.checker
        try:
            parts = [
                (Place(INCOMING, (index,)), part)
                for index, gradient in enumerate(incoming)
                if gradient is not None
                for part in checker.backend.parts(gradient)[:1]
            ]
            saved = ((at, Part(view, owner())) for at, view, owner in self.forward.inputs)
            parts += (pair for pair in saved if pair[1].owner is not None)
            read = checker.backend.read
            self.images = [(at, part, read(part, *part.view.extent())) for at, part in parts]
        except Exception as error:
            checker.fail(error)

    def after(self, _: Sequence[Any], incoming: Sequence[Any]) -> None:
        checker, images, self.images = self.forward.checker, self.images, []
        try:
            if writes := list(filter(None, (self._write(*image) for image in images))):
                checker.note(writes, lambda seen: self._drafts(seen, incoming))
        except Exception as error:
            checker.fail(error)

    def _write(self, at: Place, part: Part, before: bytes) -> Observation | None:
        backend, view = self.forward.checker.backend, part.view
        start, stop = view.extent()
        after = backend.read(part, start, stop)
        if after == before or len(after) != len(before):
            return None
        inside, _ = memory.first_changes(view, start, before, after, [])
        if inside is None:
            return None
        old, new = memory.changed_values(backend, view, inside, start, before, after)
        return backward_write(at, f"{memory.index_at(view, inside)} went from {old} to {new}")

    def _drafts(self, seen: Observation, incoming: Sequence[Any]) -> tuple[str, ...]:
        checker = self.forward.checker
        if self.case is None or not (op := checker.load()):
            return ()
        given = [(i, gradient) for i, gradient in enumerate(incoming) if gradient is not None]
        has_several = len(incoming) > 1
        outputs = {Place("", (index,) if has_several else ()): each for index, each in given}
        specs = incoming_for(checker.backend, outputs)
        if seen.place.name == INCOMING:
            position = [index for index, _ in given].index(*seen.place.path)
            seen = seen._replace(place=Place(INCOMING, (position,)))
        return backward_drafts(op, Trial(self.case, floating_inputs(op, self.case), specs), seen)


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

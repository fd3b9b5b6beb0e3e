"""Check each call of one `autograd.Function`. It may write only what it passes to `mark_dirty`."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any
from weakref import WeakKeyDictionary

import torch

from opgen.backends.base import Arguments, Backend, Keywords
from opgen.detectors.sharing import CallTensor, Role
from opgen.detectors.snapshot import Images, Snapshot
from opgen.inputs.case import Case, Place
from opgen.schema.model import Argument, Named, Schema
from opgen.sources.op import Op, OpKind
from opgen.targets.base import LoadedOp
from opgen.targets.binding import Callee
from opgen.targets.torch_ops import NO_GRAD, backend_of
from opgen.watching.callers import importable, lazy_site
from opgen.watching.capture import capture
from opgen.watching.checker import Checker, WatchContext
from opgen.watching.gradient_writes import BackwardPass, Forward, Kept
from opgen.watching.inspecting import inspecting
from opgen.watching.kernels import CallJournal, KernelWatch
from opgen.watching.ledger import Ledger
from opgen.watching.selection import CallOutline, outline_of
from opgen.watching.torch_origin import function_imports

_MOST_CASES = 6
_ANY = Named("Any")
_DIRTY = Role(is_written=True, sets=frozenset())


@dataclass
class Application:
    """What one call has told its `ctx` so far."""

    ctx: Any = None
    dirty: Sequence[Any] = ()
    saved: Sequence[Any] = ()

    def mark_dirty(self, ctx: Any, tensors: Sequence[Any]) -> None:
        self.ctx, self.dirty = ctx, tensors

    def save(self, ctx: Any, tensors: Sequence[Any]) -> None:
        self.ctx, self.saved = ctx, tensors


class FunctionChecker(Checker):
    """Checks the forward and the backward passes of one Function."""

    def __init__(
        self,
        backend: Backend,
        ledger: Ledger,
        context: WatchContext,
        kernels: KernelWatch,
        function: Any,
    ) -> None:
        self._kernels = kernels
        parameters = list(inspect.signature(function.forward).parameters.values())
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        if function.setup_context is torch.autograd.Function.setup_context:
            del self._positional[:1]
        keywords = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
        names = dict.fromkeys([*self._positional, self._rest, *keywords])
        arguments = tuple(Argument(name, _ANY) for name in names)
        schema = Schema(function.__name__, "", arguments, (Argument("", _ANY),))
        op = Op(schema, importable(function.__module__), kind=OpKind.AUTOGRAD_FUNCTION)
        imports = function_imports(function)
        load = partial(self._loaded, Callee(function.apply, imports, f"{schema.name}.apply"))
        super().__init__(backend, ledger.tally(op), context, load if imports else None)
        self._forwards: WeakKeyDictionary[Any, tuple[Forward, dict[str, Kept]]]
        self._forwards = WeakKeyDictionary()
        self._cases: dict[CallOutline, Case | None] = {}

    def by_name(self, args: Arguments, kwargs: Keywords) -> dict[str, Any]:
        values = dict(zip(self._positional, args, strict=False))
        if rest := args[len(self._positional) :]:
            values[self._rest] = list(rest)
        return values | dict(kwargs)

    def capture(self, values: dict[str, Any]) -> Case | None:
        """Parameters that the call leaves to their defaults stay out of the case."""
        given = tuple(Argument(name, _ANY) for name in values)
        return capture(self.backend, Schema(self.schema.name, "", given), values)

    def apply(
        self, application: Application, run: Callable[..., Any], args: Arguments, kwargs: Keywords
    ) -> Any:
        """Make the call, and check it. A failure of the check is reported, and never raised."""
        __tracebackhide__ = True
        with self._kernels.during(self, partial(self.fault_drafts, args, kwargs)) as journal:
            return self._apply(application, journal, run, args, kwargs)

    def _apply(
        self,
        application: Application,
        journal: CallJournal,
        run: Callable[..., Any],
        args: Arguments,
        kwargs: Keywords,
    ) -> Any:
        __tracebackhide__ = True
        trains = torch.is_grad_enabled()
        held: list[CallTensor] | None = None
        trained: set[Place] = set()
        sample, case, images = None, None, []
        # Under `torch.jit.trace`, asking a tensor for its shape would add to the trace.
        if not torch._C._get_tracing_state():
            with inspecting(self):
                tensors = self.observer.tensors((), self.by_name(args, kwargs))
                trained = {h.place for h in tensors if trains and h.tensor.requires_grad}
                journal.name_all(tensors)
                images = list(map(self._images, tensors))
                sample = self._sample(args, kwargs) if self.context.records else None
                case = self._case_like(args, kwargs) if trained and self.load else None
                held = tensors
        result = run(*args, **kwargs)
        self.tally.calls += 1
        if held is None:
            self.tally.blind += 1
            return result
        if sample:
            self.tally.recorded.kept[sample[0]] = sample[1]
        with inspecting(self):
            dirty = set(map(id, application.dirty))
            held = [h._replace(role=_DIRTY) if id(h.tensor) in dirty else h for h in held]
            snapshot = Snapshot(self.observer, held, images)
            if writes := snapshot.writes():
                self.tally.differentiated |= {s.place.name for s in writes if s.place in trained}
                self.note(writes, partial(self._drafts, snapshot, args, kwargs))
            self._count(held)
            journal.ended(each.tensor for each in self.observer.results(result))
            if trained:
                self._remember(application, snapshot.after, trained, result, case)
        self.context.on_change(self.tally)
        return result

    def _case_like(self, args: Arguments, kwargs: Keywords) -> Case | None:
        """This call, or an earlier one of the same sizes and modes, for a reproducer."""
        values = self.by_name(args, kwargs)
        outline = outline_of(self.backend, values)
        if outline not in self._cases and len(self._cases) < _MOST_CASES:
            self._cases[outline] = self.capture(values)
        return self._cases.get(outline)

    def _loaded(self, callee: Callee, case: Case) -> LoadedOp:
        leading = {*takewhile(case.__contains__, self._positional), self._rest}
        arguments = tuple(Argument(n, _ANY, keyword_only=n not in leading) for n in case)
        if self._rest in case:
            spread = f"lambda *args, **named: {callee.expression}(*args[:-1], *args[-1], **named)"
            callee = replace(callee, expression=spread)
        return LoadedOp(
            backend_of(self.tally.device),
            replace(self.schema, arguments=arguments),
            callee,
            context=NO_GRAD,
            kind=OpKind.AUTOGRAD_FUNCTION,
        )

    def _images(self, held: CallTensor) -> Images:
        extents = ((part, *part.view.extent()) for part in held.parts)
        return [(start, self.backend.read(part, start, stop)) for part, start, stop in extents]

    def _remember(
        self,
        application: Application,
        held: list[CallTensor],
        trained: set[Place],
        result: Any,
        case: Case | None,
    ) -> None:
        """Note which argument or result each tensor is that the call has left in its `ctx`."""
        results = self.observer.results(result)
        nodes = (each.tensor.grad_fn for each in results if len(each.place.path) < 2)
        ctx = application.ctx or next(filter(self._is_own_node, nodes), None)
        if ctx is None:
            return
        known = [*(each for each in held if not each.role.is_written), *results]

        def kept(value: Any) -> Kept:
            place = self._place_of(value, known)
            return Kept(place, place in trained)

        forward = Forward(list(map(kept, application.saved)), case, lazy_site(self.context.thread))
        # Other attributes are the Function's own state, such as a workspace.
        attributes = {name: kept(value) for name, value in vars(ctx).items()}
        self._forwards[ctx] = forward, {n: each for n, each in attributes.items() if each.is_shared}

    def _is_own_node(self, node: Any) -> bool:
        return type(node).__name__ == f"{self.schema.name}Backward"

    def _place_of(self, value: Any, known: list[CallTensor]) -> Place | None:
        """The argument or the result that a value is, or is a view of."""
        if not self.backend.is_tensor(value):
            return None
        if same := next((each for each in known if each.tensor is value), None):
            return same.place
        for part in self.backend.parts(value)[:1]:
            for each in known:
                if each.parts and each.parts[0].view.identity == part.view.identity:
                    start, stop = each.parts[0].view.extent()
                    if start <= part.view.offset < stop:
                        return each.place
        return None

    def backward_pass(self, ctx: Any, incoming: Sequence[Any]) -> BackwardPass:
        """Begin to watch a backward pass, though its forward pass may have gone unwatched."""
        if ctx not in self._forwards:
            self.tally.calls += 1
            self.tally.checked = True
        forward, attributes = self._forwards.get(ctx, (Forward(), {}))
        watched = BackwardPass(self, self._kernels, forward, incoming)
        values = vars(ctx)
        watched.reaches(
            (f"ctx.{name}", kept, values[name])
            for name, kept in attributes.items()
            if self.backend.is_tensor(values.get(name))
        )
        return watched

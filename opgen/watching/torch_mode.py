"""Watch the ops of `torch.ops`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from opgen.backends.base import Arguments, Keywords
from opgen.backends.torch_backend import TorchBackend
from opgen.schema.model import Schema
from opgen.sources.op import Op
from opgen.targets import torch_ops
from opgen.targets.binding import UnboundError
from opgen.watching import torch_origin
from opgen.watching.backward import BackwardWatch
from opgen.watching.checker import Call, Checker, Context, unchecked
from opgen.watching.ledger import Ledger, Tally


class TorchMode(TorchDispatchMode):  # type: ignore[misc]
    """A dispatch mode that sends each call of a torch op to that op's checker."""

    # Or `torch.cond` and its like would refuse to run.
    supports_higher_order_operators = True

    def __init__(self, ledger: Ledger, context: Context, wants: Callable[[str], bool]) -> None:
        super().__init__()
        self.ledger, self.context, self.wants = ledger, context, wants
        self._backend, self.backward = TorchBackend(), BackwardWatch()
        self._calls: dict[Any, Call] = {}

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
            op = torch_ops.declaration_of(func)
        except UnboundError as error:
            tally = self.ledger.tally(Op(Schema(func.__name__), func.namespace))
            tally.why_blind = str(error)
            return partial(_only_counted, tally)
        tally = self.ledger.tally(op, torch_origin.is_composite(op))
        checker = Checker(self._backend, tally, self.context, partial(torch_origin.loaded, op))
        return checker.call if op.namespace == "aten" else partial(self.backward.call, checker)


def _only_counted(tally: Tally, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    result = function(*args, **kwargs)
    tally.calls += 1
    tally.blind += 1
    return result

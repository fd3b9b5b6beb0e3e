"""`vmap` of an op that writes nothing: one call for each row."""

from typing import Any

import torch
from torch._C._functorch import _add_batch_dim, _unwrap_batched
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter

from opgen.runtime.arrays import leaves, map_leaves
from opgen.runtime.operator import Kernel
from opgen.runtime.pytorch import randomness, sizes, tracing

_Key, _KeySet = torch._C.DispatchKey, torch._C.DispatchKeySet
_VMAP_KEYS = _KeySet(_Key.FuncTorchBatched) | _KeySet(_Key.FuncTorchVmapMode)


def kernel(overload: Any, *, is_random: bool) -> Kernel:
    def batched(*args: Any, **kwargs: Any) -> Any:
        call = _BatchedCall(overload, args, kwargs)
        with torch._C._ExcludeDispatchKeyGuard(_VMAP_KEYS), sizes.internal():
            return call.drawing() if is_random else call.by_rows(call.is_batched)

    return batched


class _BatchedCall:
    """A call, as the innermost vmap sees it."""

    def __init__(self, overload: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.overload, self.args, self.kwargs = overload, args, kwargs
        self.name = overload.name()
        self.vmap = retrieve_current_functorch_interpreter()
        self.values = leaves([*args, *kwargs.values()])
        self.is_batched = any(self._unwrap(value)[1] is not None for value in self.values)

    def drawing(self) -> Any:
        """Run a random op as `randomness=` asks."""
        mode = self.vmap.randomness()
        if mode == "different" or (mode == "same" and not self.is_batched):
            return self.by_rows(mode == "different")
        if tracing.is_tracing():
            raise NotImplementedError(f"{self.name} cannot be traced in vmap(randomness={mode!r})")
        before, token = randomness.GeneratorStates(self.values), randomness.MUST_REPEAT.set(True)
        try:
            returned = self.by_rows(self.is_batched, before if mode == "same" else None)
        finally:
            randomness.MUST_REPEAT.reset(token)
        if mode == "error" and before.has_advanced():
            raise RuntimeError(
                f"vmap: {self.name} drew random numbers in randomness error mode: "
                "pass randomness='same' or 'different'"
            )
        return returned

    def by_rows(self, rows_differ: bool, start: randomness.GeneratorStates | None = None) -> Any:
        if not rows_differ:
            return self.overload(*self.args, **self.kwargs)
        rows = []
        for index in range(self.vmap.batch_size()):
            if start:
                start.restore()
            kwargs = {name: self._row(value, index) for name, value in self.kwargs.items()}
            rows.append(self.overload(*self._row(self.args, index), **kwargs))
        if not rows:
            raise RuntimeError(f"vmap: {self.name} needs a batch of at least one row")
        return self._stacked(rows)

    def _unwrap(self, value: Any) -> tuple[Any, int | None]:
        if not isinstance(value, torch.Tensor):
            return value, None
        tensor, dim = _unwrap_batched(value, self.vmap.level())
        return tensor, dim

    def _row(self, value: Any, index: int) -> Any:
        def select(leaf: Any) -> Any:
            whole, dim = self._unwrap(leaf)
            return whole if dim is None else whole.select(dim, index)

        return map_leaves(select, value)

    def _stacked(self, rows: list[Any]) -> Any:
        first = rows[0]
        if isinstance(first, torch.Tensor):
            return _add_batch_dim(torch.stack(rows), 0, self.vmap.level())
        if isinstance(first, list | tuple):
            return type(first)(self._stacked([*each]) for each in zip(*rows, strict=True))
        if any(row != first for row in rows):
            raise RuntimeError(f"vmap: a result of {self.name} is no tensor, and differs by row")
        return first

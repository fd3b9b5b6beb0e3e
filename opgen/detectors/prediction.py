"""What the fake kernel of a PyTorch op predicts of a call, for the detectors that compare it."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple

from opgen.detectors.call import Call
from opgen.detectors.runner import KernelError, split
from opgen.inputs.case import (
    SOURCE,
    Case,
    Place,
    TensorSpec,
    Token,
    Value,
    is_list,
    leaves,
    specs_of,
)
from opgen.inputs.strides import UNSIZED

# A size or stride is None if it depends on the data.
Sizes = tuple[int | None, ...]
Path = tuple[int, ...]

_MOST_REMEMBERED = 512


class Outline(NamedTuple):
    """All that a fake tensor tells. `owner` is the first tensor of the call in the same storage."""

    shape: Sizes
    strides: Sizes
    dtype: str
    device: str
    owner: Place

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join('?' if n is None else str(n) for n in self.shape)}]"

    def fits(self, real: "Outline") -> bool:
        """Whether the shape and the dtype are right, as far as they are predicted."""
        sizes = zip(self.shape, real.shape, strict=False)
        is_alike = (self.dtype, len(self.shape)) == (real.dtype, len(real.shape))
        return is_alike and all(ours in (None, theirs) for ours, theirs in sizes)


class Prediction(NamedTuple):
    """The tensors among the results, by position; or the `error` that was raised in their place.

    A tensor that is not dense is there as None. `is_open` says that the results depend on the data
    in a way that the fake kernel cannot put into a symbol, which is no fault. `numbers` are the
    integers and flags among the results, but for those that are symbols.
    """

    results: dict[Path, Outline | None]
    error: KernelError | None = None
    is_open: bool = False
    numbers: Mapping[Path, int] = {}

    def misfit(self, real: "Prediction") -> Path | None:
        """The first result whose shape or dtype is another than the real one's."""
        for path, actual in real.results.items():
            if actual and (claimed := self.results.get(path)) and not claimed.fits(actual):
                return path
        return None


def is_predictable(case: Case) -> bool:
    """Whether all its tensors are dense, and it has no object that only a sample can give."""
    items = (item for value in case.values() for _, item in leaves(value))
    if any(isinstance(item, Token) and item.kind == SOURCE for item in items):
        return False
    return all(s.layout == "dense" and s.strides != UNSIZED for s in specs_of(case))


def mode_of(case: Case) -> Hashable:
    """What mostly decides the path through a fake kernel: all but the sizes and other numbers."""

    def coarse(value: Value) -> Hashable:
        if isinstance(value, TensorSpec):
            return len(value.shape), value.dtype, not value.numel
        if is_list(value):
            return tuple(map(coarse, value))
        return bool(value) if type(value) in (int, float) else value

    return tuple(map(coarse, case.values()))


def outlined(values: dict[str, Any], result: Any) -> Prediction:
    """The outlines of a call's results, whether they are real, fake or meta tensors."""
    import torch

    from opgen.repro.helpers.for_compiler import tensors_in

    owners: dict[int, Place] = {}
    results: dict[Path, Outline | None] = {}
    for name, value in (*values.items(), ("", result)):
        for path, tensor in tensors_in(value).items():
            outline = None
            if tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized):
                owner = owners.setdefault(tensor.untyped_storage()._cdata, Place(name, path))
                if not name:
                    dtype = str(tensor.dtype).removeprefix("torch.")
                    shape, strides = _known(tensor.shape), _known(tensor.stride())
                    outline = Outline(shape, strides, dtype, tensor.device.type, owner)
            if not name:
                results[path] = outline
    numbers = {path: item for path, item in leaves(result) if type(item) in (int, bool)}
    return Prediction(results, numbers=numbers)


def _known(sizes: tuple[Any, ...]) -> Sizes:
    return tuple([size if type(size) is int else None for size in sizes])


def as_it_was(call: Call) -> Prediction:
    return outlined(call.returned.values, call.returned.result)


def on_meta(call: Call) -> Prediction:
    """The call on the meta device. It is quick, but knows of no device that it stands for."""
    return _remembered(call, "on meta", lambda: _predict(call, nullcontext(), "meta"))


def on_fakes(call: Call, device: str | None = None) -> Prediction:
    """The call on fake tensors, which stand for those of `device` if one is given."""
    return _remembered(call, device, lambda: on_new_fakes(call, device))


def on_new_fakes(call: Call, device: str | None = None, default: str | None = None) -> Prediction:
    """`on_fakes`, never from memory. `default` is torch's default device during the call."""
    import torch
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    # A kernel that asks a fake tensor for its address then raises, where it would have crashed.
    with torch._functorch.config.patch(fake_tensor_allow_unsafe_data_ptr_access=False):
        mode = _mode_class(default)(shape_env=ShapeEnv(), allow_fallback_kernels=False)
    with torch.inference_mode(False):
        return _predict(call, mode, device)


@cache
def _mode_class(default: str | None) -> Any:
    import torch
    from torch._subclasses import FakeTensorMode

    # A default device that is set around the call of an op does not reach its kernels.
    class WithDefault(FakeTensorMode):  # type: ignore[misc]
        def dispatch(self, *args: Any, **kwargs: Any) -> Any:
            with torch.device(default):
                return super().dispatch(*args, **kwargs)

    return WithDefault if default else FakeTensorMode


def _predict(call: Call, mode: AbstractContextManager[Any], device: str | None) -> Prediction:
    from torch._subclasses import fake_tensor

    from opgen.repro.helpers.for_compiler import without_data

    op, real = call.op, call.runner.builder.build(call.case)
    with mode:
        values = {name: without_data(value, device) for name, value in real.items()}
        args, kwargs = split(op.schema, values)
        try:
            result = op.callee.function(*args, **kwargs)
        except (fake_tensor.DynamicOutputShapeException, fake_tensor.DataDependentOutputException):
            return Prediction({}, is_open=True)
        except Exception as error:
            return Prediction({}, KernelError(error.with_traceback(None)))
    return outlined(values, result)


_memory: dict[Hashable, Prediction] = {}


def _remembered(call: Call, how: Hashable, predict: Callable[[], Prediction]) -> Prediction:
    """Cases that differ only in the values of their tensors have one prediction."""
    key = how, call.op.callee.function, tuple(map(_metadata, call.case.values()))
    if key not in _memory:
        if len(_memory) >= _MOST_REMEMBERED:
            _memory.clear()
        _memory[key] = predict()
    return _memory[key]


def _metadata(value: Value) -> object:
    if isinstance(value, TensorSpec):
        return value.shape, value.dtype, value.strides
    return tuple(map(_metadata, value)) if is_list(value) else (type(value), value)

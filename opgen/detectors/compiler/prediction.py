"""What the fake kernel of a PyTorch op predicts of a call, for the detectors that compare it."""

from collections.abc import Hashable, Mapping
from functools import cache
from typing import Any, NamedTuple

from opgen.detectors.call import Call
from opgen.inputs.case import (
    SOURCE,
    Case,
    TensorSpec,
    Token,
    Value,
    is_list,
    leaves,
    specs_of,
)
from opgen.inputs.strides import UNSIZED
from opgen.repro.helpers.common import Function, KernelError, labelled, mapped, tensors_in
from opgen.repro.helpers.for_compiler import on_blanks, on_fakes, without_data
from opgen.repro.terms import OP, Apply, Term, arguments, plain_call

META = "meta"
_MOST_REMEMBERED = 512


class Outline(NamedTuple):
    """All that a fake tensor tells. `owner` is the first tensor of the call in the same storage.

    A size or a stride is None if it depends on the data.
    """

    shape: tuple[int | None, ...]
    strides: tuple[int | None, ...]
    dtype: str
    device: str
    owner: str

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join('?' if n is None else str(n) for n in self.shape)}]"

    def fits(self, real: "Outline") -> bool:
        """Whether the shape and the dtype are right, as far as they are predicted."""
        sizes = zip(self.shape, real.shape, strict=False)
        is_alike = (self.dtype, len(self.shape)) == (real.dtype, len(real.shape))
        return is_alike and all(ours in (None, theirs) for ours, theirs in sizes)


# The tensors among a call's results, by label. One that is not dense is there as None.
Outlines = dict[str, Outline | None]


class Prediction(NamedTuple):
    """The `results` of a call, or the `error` that was raised in their place.

    `is_open` says that they depend on the data in a way that the fake kernel cannot put into a
    symbol, which is no fault. `numbers` are the integers and flags among them that are no symbols.
    """

    results: Outlines
    error: KernelError | None = None
    is_open: bool = False
    numbers: Mapping[str, int] = {}


def outlines(result: Any, values: dict[str, Any]) -> Outlines:
    """Those of a call's results, whether they are real, fake or meta tensors."""
    import torch

    def known(sizes: tuple[Any, ...]) -> tuple[int | None, ...]:
        return tuple([size if type(size) is int else None for size in sizes])

    results = tensors_in(result=result)
    owners: dict[int, tuple[str, Any]] = {}
    found: Outlines = dict.fromkeys(results)
    for label, tensor in (tensors_in(**values) | results).items():
        if tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized):
            storage = tensor.untyped_storage()
            owner, _ = owners.setdefault(id(storage), (label, storage))
            if label in results:
                dtype, device = str(tensor.dtype).removeprefix("torch."), tensor.device.type
                geometry = known(tensor.shape), known(tensor.stride())
                found[label] = Outline(*geometry, dtype, device, owner)
    return found


def outlined(op: Function) -> Function:
    return lambda **values: outlines(op(**values), values)


def side_by_side(real: Outlines, fake: Outlines) -> list[tuple[str, Outline, Outline]]:
    return [(n, ours, theirs) for n, ours in real.items() if ours and (theirs := fake.get(n))]


def wrong_form(real: Outlines, fake: Outlines) -> str | None:
    """The first result whose shape or dtype is another than predicted."""
    return next((n for n, ours, theirs in side_by_side(real, fake) if not theirs.fits(ours)), None)


def numbers_in(result: Any) -> dict[str, int]:
    return {n: item for n, item in labelled(result, "result").items() if type(item) in (int, bool)}


def real_term(case: Case) -> Term:
    return plain_call(case, Apply(outlined, OP)).named("real")


def fake_term(case: Case, device: str | None = None, stand_in: Term = on_fakes) -> Term:
    via = Apply(stand_in, Apply(outlined, OP), *filter(None, [device]))
    return plain_call(case, via).named("fake")


def as_it_was(call: Call) -> Outlines:
    return outlines(call.returned.result, call.returned.values)


def on_meta(call: Call) -> Prediction:
    """The call on the meta device. It is quick, but knows of no device that it stands for."""
    return _remembered(call, call.case, META, is_fake=False)


def predicted(call: Call, device: str | None = None, case: Case | None = None) -> Prediction:
    """The call on fake tensors, which stand for those of `device` if one is given."""
    return _remembered(call, case or call.case, device, is_fake=True)


def predicted_anew(
    call: Call, case: Case, device: str | None, is_fake: bool = True, default: str | None = None
) -> Prediction:
    """`default` is torch's default device during the call. A script has `make_fx` do all this."""
    import torch
    from torch._subclasses import fake_tensor

    call.announce(fake_term(case, device, on_fakes if is_fake else on_blanks))
    op, real = call.runner.value(OP), call.runner.value(arguments(case))()

    def described(**values: Any) -> Prediction:
        try:
            result = op(**values)
        except (fake_tensor.DynamicOutputShapeException, fake_tensor.DataDependentOutputException):
            return Prediction({}, is_open=True)
        except Exception as error:
            return Prediction({}, KernelError(error.with_traceback(None)))
        return Prediction(outlines(result, values), numbers=numbers_in(result))

    def as_fake(label: str, value: Any) -> Any:
        """To have the mode make it takes longer than most fake kernels."""
        if not isinstance(value, torch.Tensor):
            return without_data(value, device)
        where = torch.device(device or value.device)
        return fake_tensor.FakeTensor(_mode(default), without_data(value, META), where)

    with torch.inference_mode(not is_fake):
        if not is_fake:
            return described(**mapped(lambda _, value: without_data(value, device), real))
        fakes = mapped(as_fake, real)
        with _mode(default):
            return described(**fakes)


@cache
def _mode(default: str | None) -> Any:
    """One serves all calls, since making it takes as long as most fake kernels."""
    import torch
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    # A default device that is set around the call of an op does not reach its kernels.
    class WithDefault(FakeTensorMode):  # type: ignore[misc]
        def dispatch(self, *args: Any, **kwargs: Any) -> Any:
            with torch.device(default):
                return super().dispatch(*args, **kwargs)

    make = WithDefault if default else FakeTensorMode
    # A kernel that asks a fake tensor for its address then raises, where it would have crashed.
    with torch._functorch.config.patch(fake_tensor_allow_unsafe_data_ptr_access=False):
        return make(shape_env=ShapeEnv(), allow_fallback_kernels=False)


_memory: dict[Hashable, Prediction] = {}


def _remembered(call: Call, case: Case, device: str | None, is_fake: bool) -> Prediction:
    """Cases that differ only in the values of their tensors have one prediction."""
    key = device, is_fake, call.op.callee.function, tuple(map(_metadata, case.values()))
    if key not in _memory:
        if len(_memory) >= _MOST_REMEMBERED:
            _memory.clear()
        _memory[key] = predicted_anew(call, case, device, is_fake)
    return _memory[key]


def _metadata(value: Value) -> object:
    if isinstance(value, TensorSpec):
        return value.shape, value.dtype, value.strides
    return tuple(map(_metadata, value)) if is_list(value) else (type(value), value)


def is_predictable(case: Case) -> bool:
    """Whether all its tensors are dense, and it has no object that only a sample can give."""
    items = (item for value in case.values() for _, item in leaves(value))
    if any(isinstance(item, Token) and item.kind == SOURCE for item in items):
        return False
    return all(s.layout == "dense" and s.strides != UNSIZED for s in specs_of(case))


def breaks_its_schema(call: Call) -> bool:
    """Whether it returns an undeclared alias. The compiler sees into a composite op."""
    return not call.op.composite and bool(call.aliases)


def is_traceable(call: Call) -> bool:
    """Whether the call can be traced with static shapes, and its results are then foreseen."""
    if not is_predictable(call.case) or breaks_its_schema(call):
        return False
    fake, real = predicted(call), as_it_was(call)
    has_all = not (fake.error or fake.is_open) and fake.results.keys() == real.keys()
    return has_all and not wrong_form(real, fake.results)


def mode_of(case: Case) -> Hashable:
    """What mostly decides the path through a fake kernel: all but the sizes and other numbers."""

    def coarse(value: Value) -> Hashable:
        if isinstance(value, TensorSpec):
            return len(value.shape), value.dtype, not value.numel
        if is_list(value):
            return tuple(map(coarse, value))
        return bool(value) if type(value) in (int, float) else value

    return tuple(map(coarse, case.values()))

"""Helpers that call an op as PyTorch's compiler does. The detectors call these too."""

import os
from collections.abc import Callable, Container
from typing import Any

import torch


def without_data(value: Any, device: Any = None) -> Any:
    """An argument with empty tensors in place of its own, on `device` if one is given."""
    if isinstance(value, torch.Tensor):
        where = device or value.device
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=where)
    if isinstance(value, torch.device):
        return torch.device(device or value)
    return [without_data(item, device) for item in value] if isinstance(value, list) else value


def on_blanks(op: Callable[..., Any], device: Any = None) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        keywords = {name: without_data(value, device) for name, value in kwargs.items()}
        return op(*without_data(list(args), device), **keywords)

    return call


def on_fakes(op: Callable[..., Any], device: Any = None) -> Callable[..., Any]:
    """The op as a tracer calls it, which runs its fake kernel."""
    from torch.fx.experimental.proxy_tensor import make_fx

    def call(*args: Any, **kwargs: Any) -> Any:
        results, blind = [], on_blanks(op, device)
        make_fx(lambda: results.append(blind(*args, **kwargs)), tracing_mode="fake")()
        return results[0]

    return call


def tensors_in(value: Any, path: tuple[int, ...] = ()) -> dict[tuple[int, ...], Any]:
    """The tensors in a value, by their positions in its lists and tuples."""
    if isinstance(value, list | tuple):
        found = (tensors_in(item, (*path, index)) for index, item in enumerate(value))
        return {at: tensor for each in found for at, tensor in each.items()}
    return {path: value} if isinstance(value, torch.Tensor) else {}


def counting_storages(op: Callable[..., Any]) -> Callable[..., int]:
    """The op, made to return how many storages its arguments and results have between them."""

    def call(*args: Any, **kwargs: Any) -> int:
        tensors = tensors_in([args, list(kwargs.values()), op(*args, **kwargs)]).values()
        storages = [tensor.untyped_storage() for tensor in tensors]
        return len(set(map(id, storages)))

    return call


def shape_and_dtype_agree(real: Any, fake: Any) -> bool:
    """A size that depends on the data is a symbol, and agrees with any."""
    sizes = zip(real.shape, fake.shape, strict=False)
    is_alike = (real.dtype, real.dim()) == (fake.dtype, fake.dim())
    return is_alike and all(type(claim) is not int or claim == size for size, claim in sizes)


def strides_agree(real: Any, fake: Any) -> bool:
    """The stride of a dimension of size 1 leads to no other element, so it does not count."""
    steps = zip(real.shape, real.stride(), fake.stride(), strict=True)
    return all(size == 1 or type(claim) is not int or claim == step for size, step, claim in steps)


def fixed_sizes(
    function: Callable[..., Any], values: dict[str, Any], integers: Container[str] = ()
) -> dict[str, int]:
    """The sizes that become constants when `function(**values)` is traced with dynamic shapes.

    The arguments named in `integers` are passed as the sizes of other tensors would be.
    """
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.fx.experimental.symbolic_shapes import is_concrete_int

    def replaced(change: Callable[[str, Any], Any], label: str, value: Any) -> Any:
        if isinstance(value, list):
            return [replaced(change, f"{label}[{i}]", item) for i, item in enumerate(value)]
        return change(label, value)

    def collect(label: str, value: Any) -> None:
        if isinstance(value, torch.Tensor):
            inputs[label] = without_data(value)
        elif label.partition("[")[0] in integers and type(value) is int and value > 1:
            inputs[label] = torch.empty(value, 0)

    def trace(fakes: dict[str, Any]) -> None:
        def symbolic(label: str, value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                for axis, size in enumerate(value.shape):
                    sizes[f"{label}.size({axis})"] = fakes[label].shape[axis], size
                return fakes[label]
            if label in fakes:
                sizes[label] = fakes[label].shape[0], value
                return fakes[label].shape[0]
            return value

        function(**{name: replaced(symbolic, name, value) for name, value in values.items()})

    inputs: dict[str, Any] = {}
    sizes: dict[str, Any] = {}
    for name, value in values.items():
        replaced(collect, name, value)
    make_fx(trace, tracing_mode="symbolic")(inputs)
    # Sizes of 0 and 1 are always constants.
    return {label: n for label, (symbol, n) in sizes.items() if n > 1 and is_concrete_int(symbol)}


def under_compile(op: Callable[..., Any]) -> Callable[..., Any]:
    """The op in a graph with dynamic shapes. Its other arguments are constants of the graph."""

    def call(*args: Any, **kwargs: Any) -> Any:
        torch.compiler.reset()
        disabled = os.environ.pop("TORCHDYNAMO_DISABLE", None)
        graph = torch.compile(lambda: op(*args, **kwargs), backend="aot_eager", dynamic=True)
        os.environ.update({"TORCHDYNAMO_DISABLE": disabled} if disabled else {})
        return graph()

    return call


def with_backward(op: Callable[..., Any]) -> Callable[..., bool]:
    """The op and then its backward pass, made to return whether there was one."""

    def call(*args: Any, **kwargs: Any) -> bool:
        for tensor in tensors_in([args, list(kwargs.values())]).values():
            tensor.requires_grad_(tensor.is_floating_point())
        results = [each for each in tensors_in(op(*args, **kwargs)).values() if each.requires_grad]
        if results:
            torch.autograd.backward(results, [torch.ones_like(each) for each in results])
        return bool(results)

    return call

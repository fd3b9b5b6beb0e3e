"""The real and the fake kernel that PyTorch calls for an op."""

from functools import cache
from typing import Any

import torch

from opgen.runtime.arrays import Backend, Shaped, leaves, map_leaves, pack
from opgen.runtime.kernels import Kernels
from opgen.runtime.operator import Kernel, Operator
from opgen.runtime.parameters import Result
from opgen.runtime.pytorch import exchange, views
from opgen.runtime.shapes import result_shapes, unpack
from opgen.runtime.signature import Values
from opgen.runtime.variants import Variant

_NUMBERS = frozenset({bool, int, float})


def bound(op: Operator, args: tuple[Any, ...], kwargs: Values) -> Values:
    """Every argument by name, in order. PyTorch leaves out those that have their default."""
    given = dict(zip(op.signature.positional, args, strict=False))
    for p in op.parameters[len(args) :]:
        given[p.name] = kwargs[p.name] if p.name in kwargs else p.fresh_default()
    return given


def cpu_kernel(op: Operator) -> Kernel:
    """The kernel for the CPU key. Most ops only read and return tensors, and take a short path."""
    signature = op.signature
    if signature.written or signature.generators or not all(map(_is_new_tensor, op.results)):
        return lambda *args, **kwargs: run_on(op, bound(op, args, kwargs))
    count, is_single = len(signature.positional), len(op.results) == 1

    @cache
    def defaults() -> tuple[tuple[Any, ...], Values]:
        return signature.split({p.name: p.fresh_default() for p in op.parameters})

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if len(args) < count:
            args += defaults()[0][len(args) :]
        if signature.keywords:
            kwargs = {name: _to_kernel(value) for name, value in (defaults()[1] | kwargs).items()}
        returned = op.kernel("cpu")(*map(_to_kernel, args), **kwargs)
        if is_single:
            return exchange.as_tensor(returned)
        return pack([*map(exchange.as_tensor, unpack(op, returned))])

    return kernel


def run(op: Operator, given: Values) -> Any:
    """Run the op on the device of its arguments."""
    device = _device(op, given)
    if device.type == "cpu":
        return run_on(op, given, "cpu")
    if device.type == "meta":
        return fake(op, given)
    if device.type != "cuda":
        raise NotImplementedError(f"{op.name} has no kernel for the device {device}")
    with exchange.on_current_stream(device):
        return run_on(op, given, "cuda")


def run_on(op: Operator, given: Values, backend: Backend = "cpu") -> Any:
    """Run one backend's kernel over the tensors' memory, and return its results as tensors."""
    values = {name: _to_kernel(value) for name, value in given.items()}
    seeded = [exchange.Seeded(given[name], backend) for name in op.signature.generators]
    if seeded:
        values.update(zip(op.signature.generators, (s.generator for s in seeded), strict=True))
    args, kwargs = op.signature.split(values)
    returned = op.kernel(backend)(*args, **kwargs)
    for generator in reversed(seeded):
        generator.rewind_if_unused()
    # The writes went past autograd, which must know of them to refuse a stale backward pass.
    for name in op.signature.written:
        for tensor in leaves(given[name]):
            if not tensor.is_inference():
                torch.autograd.graph.increment_version(tensor)
    pairs = zip(op.results, unpack(op, returned), strict=True)
    return pack([_from_kernel(op, result, value, given, values) for result, value in pairs])


def fake(op: Operator, given: Values) -> Any:
    """Tensors with no data, shaped as the real ones would be."""
    if views.returns_views_alone(op):
        return views.trace(op, given)
    if any(views.is_view(op, result) for result in op.results):
        raise NotImplementedError(f"{op.name} cannot be traced: it does more than return views")
    values = {name: described(value) for name, value in given.items()}
    args, kwargs = op.signature.split(values)
    device = _device(op, given)

    def empty(like: Any) -> Any:
        if like is None:
            return None
        return torch.empty(like.shape, dtype=exchange.torch_dtype(like.dtype), device=device)

    results = []
    for result, like in zip(op.results, unpack(op, _describer(op)(*args, **kwargs)), strict=True):
        if result.alias:
            results.append(given[result.alias])
        else:
            results.append(map_leaves(empty, like) if result.is_tensor else like)
    return pack(results)


def described(value: Any) -> Any:
    """A value as a shape function gets it."""
    return map_leaves(_to_shaped, value)


def _describer(op: Operator) -> Kernel:
    """The op over `Shaped`. A variant's own body serves, so it makes the same checks."""
    implementation = op.implementation
    if isinstance(implementation, Variant):
        return implementation.around(op, _describer(implementation.source), None)
    assert isinstance(implementation, Kernels)
    return lambda *args, **kwargs: result_shapes(
        op, implementation, op.signature.join(args, kwargs)
    )


def _device(op: Operator, given: Values) -> Any:
    """The device of a call: that of its tensors, of a `Device` argument, or of a generator."""
    devices = {tensor.device for tensor in leaves([given[name] for name in op.signature.tensors])}
    if len(devices) > 1:
        listed = " and ".join(sorted(map(str, devices)))
        raise RuntimeError(f"{op.name}: cannot mix devices: {listed}")
    named = [given[p.name] for p in op.parameters if p.element == "Device"]
    generators = leaves([given[name] for name in op.signature.generators])
    candidates = [*devices, *leaves(named), *(generator.device for generator in generators)]
    return torch.device(candidates[0] if candidates else "cpu")


def _from_kernel(op: Operator, result: Result, value: Any, given: Values, values: Values) -> Any:
    if not result.is_tensor:
        return map_leaves(lambda item: item.item() if hasattr(item, "item") else item, value)
    if result.alias is None:
        return map_leaves(exchange.as_tensor, value)
    if views.is_view(op, result):
        return views.restride(op, result, value, given, values)
    return given[result.alias]


def _is_new_tensor(result: Result) -> bool:
    return result.type == "Tensor" and result.alias is None


def _to_kernel(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return exchange.as_array(value)
    if type(value) in _NUMBERS:
        return value
    return list(map(_to_kernel, value)) if isinstance(value, list) else exchange.plain(value)


def _to_shaped(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return Shaped(value.shape, exchange.numpy_dtype(value.dtype))
    return None if isinstance(value, torch.Generator) else exchange.plain(value)

"""The real and the fake kernel that PyTorch calls for an op."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from opgen.runtime.arrays import Backend, Shaped, leaves, map_leaves, pack
from opgen.runtime.kernels import Kernels
from opgen.runtime.operator import Kernel, Operator
from opgen.runtime.parameters import Result
from opgen.runtime.pytorch import caches, exchange, randomness, sizes, views
from opgen.runtime.shapes import result_shapes, unpack
from opgen.runtime.signature import Values
from opgen.runtime.variants import Variant

Body = Callable[[Operator, Values], Any]

_TENSOR = torch.Tensor
_PLAIN = frozenset({bool, int, float, type(None)})


def bound(op: Operator, args: tuple[Any, ...], kwargs: Values) -> Values:
    """Every argument by name, in order. PyTorch leaves out those that have their default."""
    given = dict(zip(op.signature.positional, args, strict=False))
    for p in op.parameters[len(args) :]:
        given[p.name] = kwargs[p.name] if p.name in kwargs else p.fresh_default()
    return given


def cpu_kernel(op: Operator) -> Kernel:
    """The kernel for the CPU key. Most ops only read and return tensors, and take a short path."""
    signature = op.signature
    if signature.written or randomness.is_random(op) or not all(map(_is_new_tensor, op.results)):
        return lambda *args, **kwargs: run_on(op, bound(op, args, kwargs))
    count, is_single = len(signature.positional), len(op.results) == 1
    indices, reference = range(len(op.results)), cache(lambda: op.kernel("cpu"))

    @cache
    def defaults() -> tuple[tuple[Any, ...], Values]:
        return signature.split({p.name: p.fresh_default() for p in op.parameters})

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if len(args) < count:
            args += defaults()[0][len(args) :]
        if signature.keywords:
            kwargs = {name: _to_kernel(value) for name, value in (defaults()[1] | kwargs).items()}
        results = [reference()(*map(_to_kernel, args), **kwargs)]
        if is_single:
            return exchange.take(results)
        results = unpack(op, results.pop())
        return tuple([exchange.take(results, index) for index in indices]) or None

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
    if randomness.is_random(op) and randomness.may_be_repeated():
        rehearse = partial(on_copies, op, partial(_run_on, backend=backend), given)
        randomness.require_repeatable(op, given, rehearse)
    return _run_on(op, given, backend)


def on_copies(op: Operator, body: Body, given: Values) -> Any:
    """A call without its writes: its new results, then the new value of each written argument."""
    written = (p.name for p in op.parameters if p.written)
    copies = {name: map_leaves(exchange.dense_copy, given[name]) for name in written}
    pairs = zip(op.results, unpack(op, body(op, given | copies)), strict=True)
    return pack([*(value for result, value in pairs if not result.alias), *copies.values()])


def _run_on(op: Operator, given: Values, backend: Backend) -> Any:
    written = [tensor for name in op.signature.written for tensor in leaves(given[name])]
    for tensor in written:
        if not tensor.is_contiguous() and _is_expanded(tensor):
            raise RuntimeError(f"{op.name} cannot write to a tensor whose elements share memory")
    values = {name: _to_kernel(value) for name, value in given.items()}
    seeded = {name: exchange.Seeded(given[name], backend) for name in op.signature.generators}
    for name, each in seeded.items():
        values[name] = each.generator
    args, kwargs = op.signature.split(values)
    if seeded or randomness.TAG not in op.tags:
        results = unpack(op, op.kernel(backend)(*args, **kwargs))
    else:
        with randomness.seeding_globals(backend):
            results = unpack(op, op.kernel(backend)(*args, **kwargs))
    for each in reversed(seeded.values()):
        each.rewind_if_unused()
    # The writes went past autograd, which must know of them to refuse a stale backward pass.
    for tensor in written:
        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)
    return pack([_from_kernel(op, r, [results.pop(0)], given, values) for r in op.results])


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
        return like and sizes.empty(op, like, device)

    results = []
    for result, like in zip(op.results, unpack(op, _describer(op)(*args, **kwargs)), strict=True):
        if result.alias:
            results.append(given[result.alias])
        else:
            results.append(map_leaves(empty, like) if result.is_tensor else like)
    caches.note_outcome(op, results)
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


def _from_kernel(
    op: Operator, result: Result, returned: list[Any], given: Values, values: Values
) -> Any:
    """One result as torch gets it. It comes in a list, which alone holds it."""
    if not result.is_tensor:
        return map_leaves(lambda item: item.item() if hasattr(item, "item") else item, returned[0])
    if result.alias is None:
        return exchange.take(returned)
    if views.is_view(op, result):
        return views.restride(op, result, returned[0], given, values)
    return given[result.alias]


def _is_expanded(tensor: Any) -> bool:
    return any(n > 1 and not step for n, step in zip(tensor.shape, tensor.stride(), strict=True))


def _is_new_tensor(result: Result) -> bool:
    return result.type == "Tensor" and result.alias is None


def _to_kernel(value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is _TENSOR or isinstance(value, _TENSOR):
        return exchange.as_array(value)
    return list(map(_to_kernel, value)) if isinstance(value, list) else exchange.plain(value)


def _to_shaped(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return Shaped(value.shape, exchange.numpy_dtype(value.dtype))
    return None if isinstance(value, torch.Generator) else exchange.plain(value)

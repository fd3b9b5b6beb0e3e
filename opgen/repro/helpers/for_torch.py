"""Helpers for PyTorch tensors."""

from typing import Any

import torch


def strided(values: Any, strides: list[int], offset: int, size: int, guard: int = 77) -> Any:
    """`values`, laid out in a larger buffer that is otherwise full of `guard`."""
    buffer = torch.full((size,), float(guard), device=values.device).to(values.dtype)
    return buffer.as_strided(values.shape, strides, offset).copy_(values)


def whole_buffer(tensor: Any) -> Any:
    return tensor.detach().new_empty(0).set_(tensor.untyped_storage())


def parts(tensor: Any) -> list[Any]:
    if tensor.is_sparse:
        return [tensor._values(), tensor._indices()]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.values(), tensor.crow_indices(), tensor.col_indices()]
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return [tensor.values(), tensor.ccol_indices(), tensor.row_indices()]
    return [tensor.values() if tensor.is_nested else tensor]


def raw(tensor: Any) -> Any:
    plain = tensor.int_repr() if tensor.is_quantized else tensor.detach().resolve_conj()
    return plain.new_empty(plain.numel()).copy_(plain.flatten()).view(torch.uint8).tolist()


def metadata(tensor: Any) -> Any:
    storage = tensor.untyped_storage()
    where = storage.data_ptr(), storage.nbytes(), tensor.storage_offset()
    return tensor.shape, tensor.stride(), tensor.dtype, where


def shares_memory(first: Any, second: Any) -> bool:
    ours, theirs = ([part.untyped_storage() for part in parts(each)] for each in (first, second))
    return any(
        a._cdata == b._cdata or -a.nbytes() < a.data_ptr() - b.data_ptr() < b.nbytes()
        for a in ours
        for b in theirs
    )


def elements(tensor: Any) -> Any:
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    wide = torch.complex128 if tensor.is_complex() else torch.float64
    floating = tensor.is_complex() or tensor.is_floating_point()
    return (tensor.to(wide) if floating else tensor).numpy(force=True).copy()


def random_state(*generators: Any) -> Any:
    devices = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    given = [generator.get_state() for generator in generators]
    return [state.tolist() for state in (torch.get_rng_state(), *devices, *given)]


def moved_to(memory: Any, tensor: Any) -> Any:
    """A tensor laid out as `tensor` is, in `memory`."""
    flat = torch.frombuffer(memory, dtype=tensor.dtype)
    return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def synchronize() -> None:
    torch.cuda.synchronize()


def gradients_of(inputs: list[Any], outputs: list[Any], incoming: list[Any]) -> Any:
    """The gradient of each input, or None for one that autograd does not reach."""
    pairs = [pair for pair in zip(outputs, incoming, strict=True) if pair[0].requires_grad]
    if not pairs:
        return [None] * len(inputs)
    roots, grads = zip(*pairs, strict=True)
    return torch.autograd.grad(roots, inputs, grads, allow_unused=True)


def weighted_sum(outputs: list[Any], weights: list[Any]) -> float:
    """A loss for which `weights` are the incoming gradients of `outputs`."""
    pairs = zip(weights, outputs, strict=True)
    return sum(float((elements(w).conj() * elements(y)).real.sum()) for w, y in pairs)


def backward_from(result: Any) -> None:
    """Run the backward pass of the sum of every result."""
    results = result if isinstance(result, list | tuple) else [result]
    torch.autograd.backward([y.real.sum() for y in results if getattr(y, "requires_grad", False)])

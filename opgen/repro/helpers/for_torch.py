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


def shares_memory(first: Any, second: Any) -> bool:
    ours, theirs = ([part.untyped_storage() for part in parts(each)] for each in (first, second))
    return any(
        a._cdata == b._cdata or -a.nbytes() < a.data_ptr() - b.data_ptr() < b.nbytes()
        for a in ours
        for b in theirs
    )


def random_state(*generators: Any) -> Any:
    devices = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    given = [generator.get_state() for generator in generators]
    return [state.tolist() for state in (torch.get_rng_state(), *devices, *given)]


def synchronize() -> None:
    torch.cuda.synchronize()


def raw(tensor: Any) -> bytes:
    plain = tensor.int_repr() if tensor.is_quantized else tensor.detach().resolve_conj()
    flat = plain.new_empty(plain.numel()).copy_(plain.flatten())
    return bytes(flat.view(torch.uint8).numpy(force=True))


def geometry(tensor: Any) -> Any:
    return tensor.shape, tensor.stride()


def contents(tensor: Any) -> Any:
    """Its elements, and where they lie."""
    storages = [(part, part.untyped_storage()) for part in parts(tensor)]
    return tensor.is_nested or tensor.shape, [
        (raw(part), geometry(part), part.dtype, part.storage_offset(), s.data_ptr(), s.nbytes())
        for part, s in storages
    ]


def buffer_bytes(tensor: Any) -> bytes:
    return raw(whole_buffer(tensor))


def elements(tensor: Any) -> Any:
    """A copy as a NumPy array, in a dtype that holds the values exactly."""
    tensor = torch.as_tensor(tensor)
    if tensor.is_nested:
        tensor = tensor.values()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    if tensor.is_complex():
        tensor = tensor.to(torch.complex128)
    elif tensor.is_floating_point() and tensor.itemsize < 4:
        tensor = tensor.float()
    return tensor.numpy(force=True).copy()


def moved_to(memory: Any, tensor: Any) -> Any:
    """A tensor laid out as `tensor` is, in `memory`."""
    flat = torch.frombuffer(memory, dtype=tensor.dtype)
    return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def seed() -> None:
    torch.default_generator.manual_seed(0)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(0)

"""Kernels for those of PyTorch's ops that only a GPU has, and that libraries lean on."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from opgen.emulator.torch_device import attention, older_torch
from opgen.emulator.torch_device.waits import not_covered

# It takes its kernels back if it is collected.
_ATEN = torch.library.Library("aten", "IMPL")
_HALF_ONLY_ON_A_GPU = (
    *("_fft_c2c", "_fft_c2r", "_fft_r2c", "avg_pool3d", "avg_pool3d_backward"),
    *("_upsample_bicubic2d_aa", "_upsample_bicubic2d_aa_backward"),
    *("_upsample_bilinear2d_aa", "_upsample_bilinear2d_aa_backward"),
)


def register() -> None:
    kernels: dict[str, Callable[..., Any]] = {
        "record_stream": lambda tensor, stream: None,
        "_fused_dropout": _fused_dropout,
        "_masked_scale": lambda tensor, mask, scale: tensor * mask * scale,
        "_thnn_fused_lstm_cell": _lstm_cell,
        "_thnn_fused_lstm_cell_backward_impl": _lstm_cell_backward,
        "_thnn_fused_gru_cell": _gru_cell,
        "_thnn_fused_gru_cell_backward": _gru_cell_backward,
        "_use_cudnn_ctc_loss": lambda *args: False,
        "_use_cudnn_ctc_loss.Tensor": lambda *args: False,
        "histc": _histogram,
        **{name: partial(_in_single_precision, name) for name in _HALF_ONLY_ON_A_GPU},
        **attention.KERNELS,
        **older_torch.pinning_kernels(),
    }
    for name in ("mm", "bmm", "addmm", "baddbmm"):
        kernels[f"{name}.dtype"] = kernels[f"{name}.dtype_out"] = partial(_widened, name)
    # torch 2.4 has another op by this name, with two results.
    if len(torch.ops.aten._scaled_mm.default._schema.returns) == 1:
        kernels["_scaled_mm"] = kernels["_scaled_mm.out"] = _scaled_mm
    for name, kernel in kernels.items():
        if _is_declared(name):
            _ATEN.impl(name, kernel, "CUDA")


def _is_declared(name: str) -> bool:
    packet, _, overload = name.partition(".")
    return (overload or "default") in getattr(torch.ops.aten, packet).overloads()


def _into(out: Any, result: Any) -> Any:
    return result if out is None else out.resize_(result.shape).copy_(result)


def _on_host(op: Callable[..., Any], dtype: Any, tensor: Any, *rest: Any) -> Any:
    """The CPU kernel's result for copies that have `dtype`. No copy waits for the device."""
    args = tree_map_only(
        torch.Tensor, lambda each: each.to("cpu", dtype, non_blocking=True), (tensor, *rest)
    )
    return op(*args).to(tensor.device, non_blocking=True)


def _histogram(tensor: Any, *rest: Any) -> Any:
    """Only a GPU counts integers, as a mixture of experts has it do."""
    dtype = tensor.dtype if tensor.is_floating_point() else torch.float64
    return _on_host(torch.histc, dtype, tensor, *rest).to(tensor.dtype)


def _in_single_precision(name: str, tensor: Any, *rest: Any) -> Any:
    dtype = tensor.dtype
    result = _on_host(
        getattr(torch.ops.aten, name), torch.promote_types(dtype, torch.float32), tensor, *rest
    )
    return result.to(dtype.to_complex() if result.is_complex() else dtype.to_real())


def _widened(name: str, *args: Any, out: Any = None, **factors: Any) -> Any:
    """A matrix product whose result may be float32, though its inputs are half."""
    *tensors, dtype = args
    first, second = tensors[-2:]
    if first.dtype != second.dtype:
        raise RuntimeError("input dtypes must be the same")
    if dtype == first.dtype:
        return _into(out, getattr(torch, name)(*(t.to(dtype) for t in tensors), **factors))
    if dtype != torch.float32 or first.dtype not in (torch.float16, torch.bfloat16):
        raise RuntimeError("out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs")
    return _into(out, getattr(torch, name)(*(t.float() for t in tensors), **factors))


def _scaled_mm(
    first: Any,
    second: Any,
    first_scale: Any,
    second_scale: Any,
    bias: Any = None,
    result_scale: Any = None,
    dtype: Any = None,
    use_fast_accum: bool = False,
    *,
    out: Any = None,
) -> Any:
    """A product of float8 matrices, with a scale for each, or for each row and each column."""
    # The words are torch's, since tests match them.
    if first.size(1) % 16:
        raise RuntimeError(
            "Expected trailing dimension of mat1 to be divisible by 16"
            " but got mat1 shape: ({}x{}).".format(*first.shape)
        )
    if second.size(1) % 16:
        raise RuntimeError("mat2 shape ({}x{}) must be divisible by 16".format(*second.shape))
    if first.stride(1) != 1 or second.stride(0) != 1:
        raise RuntimeError(
            "Only multiplication of row-major and column-major matrices is supported"
        )
    if first_scale.numel() == second_scale.numel() == 1:
        scale = first_scale.reshape(()) * second_scale.reshape(())
    elif (first_scale.shape, second_scale.shape) == ((first.size(0), 1), (1, second.size(1))):
        scale = first_scale * second_scale
    else:
        not_covered("_scaled_mm with a scale for each block")
    result = first.float() @ second.float() * scale
    if bias is not None:
        result += bias
    dtype = dtype or first.dtype
    if dtype.itemsize == 1:
        largest = torch.finfo(dtype).max
        result = (result if result_scale is None else result * result_scale).clamp(
            -largest, largest
        )
    return _into(out, result.to(dtype))


def _fused_dropout(tensor: Any, kept: float, generator: Any = None) -> tuple[Any, Any]:
    mask = torch.empty_like(tensor, dtype=torch.uint8).bernoulli_(kept, generator=generator)
    return tensor * mask / kept, mask


def _biased(gates: Any, bias: Any) -> Any:
    return gates if bias is None else gates + bias


def _lstm_cell(
    inputs: Any, hidden: Any, cell: Any, input_bias: Any = None, hidden_bias: Any = None
) -> tuple[Any, Any, Any]:
    i, f, g, o = (_biased(inputs, input_bias) + _biased(hidden, hidden_bias)).chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    new_cell = f * cell + i * g
    return o * new_cell.tanh(), new_cell, torch.cat([i, f, g, o], 1)


def _lstm_cell_backward(
    d_hidden: Any, d_cell: Any, cell: Any, new_cell: Any, workspace: Any, has_bias: bool
) -> tuple[Any, Any, Any]:
    i, f, g, o = workspace.chunk(4, 1)
    d_hidden = torch.zeros_like(cell) if d_hidden is None else d_hidden
    squashed = new_cell.tanh()
    d_cell = _biased(d_hidden * o * (1 - squashed**2), d_cell)
    d_i, d_f = d_cell * g * i * (1 - i), d_cell * cell * f * (1 - f)
    d_g, d_o = d_cell * i * (1 - g**2), d_hidden * squashed * o * (1 - o)
    d_gates = torch.cat([d_i, d_f, d_g, d_o], 1)
    return d_gates, d_cell * f, d_gates.sum(0) if has_bias else None


def _gru_cell(
    inputs: Any, hidden: Any, state: Any, input_bias: Any = None, hidden_bias: Any = None
) -> tuple[Any, Any]:
    input_r, input_z, input_n = _biased(inputs, input_bias).chunk(3, 1)
    hidden_r, hidden_z, hidden_n = _biased(hidden, hidden_bias).chunk(3, 1)
    r, z = (input_r + hidden_r).sigmoid(), (input_z + hidden_z).sigmoid()
    n = (input_n + r * hidden_n).tanh()
    return n + z * (state - n), torch.cat([r, z, n, state, hidden_n], 1)


def _gru_cell_backward(incoming: Any, workspace: Any, has_bias: bool) -> tuple[Any, ...]:
    r, z, n, state, hidden_n = workspace.chunk(5, 1)
    d_n, d_z = incoming * (1 - z) * (1 - n**2), incoming * (state - n) * z * (1 - z)
    d_r = d_n * hidden_n * r * (1 - r)
    d_inputs, d_hidden = torch.cat([d_r, d_z, d_n], 1), torch.cat([d_r, d_z, d_n * r], 1)
    biases = (d_inputs.sum(0), d_hidden.sum(0)) if has_bias else (None, None)
    return d_inputs, d_hidden, incoming * z, *biases

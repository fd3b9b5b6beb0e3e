"""Launchers whose faults show only in a huge call or under autotuning, and their sound twins."""

import torch
import triton
import triton.language as tl

BLOCKS = [triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 2})]


def _require_matrix(x):
    assert x.dim() == 2 and x.numel() and x.dtype == torch.float32 and x.is_contiguous()


@triton.jit
def _first_of_rows(x, y, stride, AXIS: tl.constexpr, INDEX: tl.constexpr):
    row = tl.program_id(AXIS).to(INDEX)
    tl.store(y + row, tl.load(x + row * stride))


def _first_column(x, axis, index_type):
    _require_matrix(x)
    y = x.new_empty(len(x))
    _first_of_rows[(*[1] * axis, len(x))](x, y, x.stride(0), axis, index_type)
    return y


def guarded_column(x):
    assert x.numel() < 2**31
    return _first_column(x, 0, tl.int32)


def row_by_row(x):
    _require_matrix(x)
    y = x.new_empty(len(x))
    for row in range(len(x)):
        _first_of_rows[(1,)](x[row:], y[row:], x.stride(0), 0, tl.int64)
    return y


def rows_in_y(x):
    return _first_column(x, 1, tl.int64)


@triton.jit
def _look_up(table, rows, y, stride):
    tl.store(y + tl.program_id(0), tl.load(table + tl.load(rows + tl.program_id(0)) * stride))


def narrow_lookup(table, rows):
    _require_matrix(table)
    assert rows.dtype == torch.int32 and rows.dim() == 1 and rows.is_contiguous()
    y = table.new_empty(len(rows))
    _look_up[(len(rows),)](table, rows.clamp(0, len(table) - 1), y, table.stride(0))
    return y


@triton.jit
def _add_rows(x, total, width, IS_MASKED: tl.constexpr, BLOCK: tl.constexpr):
    row = x + tl.program_id(0).to(tl.int64) * width
    for start in range(0, width, BLOCK):
        at = start + tl.arange(0, BLOCK)
        mask = at < width if IS_MASKED or BLOCK > 2 else None
        tl.atomic_add(total + at, tl.load(row + at, mask), mask)


_unreset = triton.autotune(BLOCKS, [])(_add_rows)
_reset = triton.autotune(BLOCKS, [], reset_to_zero=["total"])(_add_rows)


def _column_sums(kernel, x, is_masked=True):
    total = x.new_zeros(x.shape[1])
    kernel[(len(x),)](x, total, x.shape[1], is_masked)
    return total


def sound_sums(x):
    _require_matrix(x)
    return _column_sums(_reset, x)


def second_is_unmasked(x):
    _require_matrix(x)
    return _column_sums(_reset, x, is_masked=False)


@triton.autotune(BLOCKS, [])
@triton.jit
def _head(x, y, count, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(y, tl.sum(tl.load(x + at, mask=at < count, other=0)))


def second_is_short(x):
    _require_matrix(x)
    y = x.new_empty(())
    _head[(1,)](x, y, min(x.numel(), 64))
    return y


class UnresetBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        _require_matrix(x)
        return x[:1].repeat(len(x), 1)

    @staticmethod
    def backward(ctx, grad):
        result = torch.zeros_like(grad)
        result[0] = _column_sums(_unreset, grad.contiguous())
        return result


class NarrowBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        _require_matrix(x)
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        _first_column(grad.contiguous(), 0, tl.int32)
        return grad

"""Ops with a wrong fake kernel or Python signature, or that compile badly, and sound look-alikes.

`EXPECTED` has the rule and severity for each op, or None if it is sound.
"""

import functools
import itertools

import torch

library = torch.library.Library("fakes", "DEF")
EXPECTED = {}

FAKE, DOUBTED = ("fake-mismatch", "error"), ("fake-mismatch", "warning")
MISSING, FIXED = ("missing-fake", "warning"), ("specialized-size", "warning")
DIFFERS, RAISES = ("compile-mismatch", "error"), ("compile-mismatch", "warning")
MISFIT = ("kernel-signature", "error")
UNARY = "(Tensor x) -> Tensor"


def op(name, expected, kernel, fake=None, signature=UNARY, key="CPU"):
    library.define(name + signature)
    library.impl(name, kernel, key)
    if fake:
        torch.library.register_fake(f"fakes::{name}", fake, lib=library)
    EXPECTED[name] = expected


def matrix(x):
    """Taking little keeps the search short."""
    if x.dim() != 2 or x.dtype != torch.float32:
        raise ValueError("x must be a float32 matrix")
    return x


def twice(x):
    return (matrix(x) * 2).contiguous()


def like(x, *rest, **options):
    return x.new_empty(x.shape)


def nothing(*arguments):
    return None


# Strides


def by_columns(x):
    return twice(x.T).T


op("column_major", FAKE, by_columns, like)
op("column_major_ok", None, by_columns, lambda x: like(x.T).T)
op("keeps_order", FAKE, lambda x: matrix(x).clone(), like)
op("one_row_ok", None, lambda x: matrix(x).sum(0)[:, None].T, lambda x: x.new_empty(1, x.shape[1]))

# Devices


def with_total(x, total=False):
    return twice(x), x.sum() if total else x.new_empty(0)


def total_anywhere(x, total=False):
    return like(x), torch.empty((), dtype=x.dtype) if total else x.new_empty(0)


PAIR = "(Tensor x, bool total=False) -> (Tensor, Tensor)"
op("total_anywhere", FAKE, with_total, total_anywhere, PAIR)
op("always_on_cuda", FAKE, twice, lambda x: torch.empty(x.shape, device="cuda"))
op(
    "count_on_cpu_ok",
    None,
    lambda x: torch.tensor(matrix(x).numel()),
    lambda x: torch.empty((), dtype=torch.int64, device="cpu"),
)
op("wide_on_meta", FAKE, twice, lambda x: like(x).double() if x.is_meta else like(x))

# Autocast


def asks_autocast(x):
    return twice(x).bfloat16() if torch.is_autocast_enabled("cpu") else twice(x)


def gram(x):
    return matrix(x) @ x.T


op("asks_autocast", FAKE, asks_autocast, like)
op("gram_ok", None, gram, lambda x: x.new_empty(x.shape[0], x.shape[0]))

# Results


def positives(x):
    return matrix(x)[x > 0]


op("returns_input", FAKE, twice, lambda x: x)
op("forgets_result", FAKE, with_total, like, PAIR)
op("reads_data", FAKE, positives, lambda x: x.new_empty(int((x > 0).sum())))
op("guesses_size", FAKE, positives, lambda x: x.new_empty(x.numel()))
op(
    "positives_ok",
    None,
    positives,
    lambda x: x.new_empty(torch.library.get_ctx().new_dynamic_size()),
)


def same_shape(x, y):
    torch._check(x.shape == y.shape)
    return like(x)


def only_rows(x):
    torch._check(x.shape[0] == 2)
    return like(x)


BINARY = "(Tensor x, Tensor y) -> Tensor"
op("checks_less", DOUBTED, lambda x, y: twice(x) + matrix(y).sum(), same_shape, BINARY)
op("fake_checks_more", FAKE, twice, only_rows)

# No fake kernel

op("eager_only", MISSING, twice)
op(
    "through_numpy",
    MISSING,
    lambda x: torch.tensor(twice(x).numpy()),
    key="CompositeImplicitAutograd",
)
op("composite_ok", None, twice, key="CompositeImplicitAutograd")


def negate(x):
    matrix(x).neg_()


op("only_writes_ok", None, negate, signature="(Tensor(a!) x) -> ()")

# Symbolic sizes


def areas(boxes):
    if matrix(boxes).shape[1] != 4:
        raise ValueError("x must have 4 columns")
    return boxes.prod(1)


def fill(x, size):
    if len(size) != 2 or max(size) > 64:
        raise ValueError("size must be two small numbers")
    return matrix(x).sum().expand(size).contiguous()


op("takes_len", FIXED, twice, lambda x: x.new_empty(len(x), x.shape[1]))
op(
    "four_columns_ok",
    None,
    areas,
    lambda x: x.new_empty(x.view(-1, 4).shape[0] * int(x.shape[1]) // 4),
)
for name, expected, type_, fake in [
    ("int_sizes", FIXED, "int", lambda x, size: x.new_empty(size)),
    ("symint_fixed", FIXED, "SymInt", lambda x, size: x.new_empty([int(n) for n in size])),
    ("symint_ok", None, "SymInt", lambda x, size: x.new_empty(size)),
]:
    op(name, expected, fill, fake, f"(Tensor x, {type_}[] size) -> Tensor")
op(
    "int_shape",
    FIXED,
    lambda x, shape: matrix(x).reshape(shape).clone(memory_format=torch.contiguous_format),
    lambda x, shape: x.new_empty(x.reshape(shape).shape),
    "(Tensor x, int[] shape) -> Tensor",
)
op(
    "axis_ok",
    None,
    lambda x, dim: matrix(x).sum(dim),
    lambda x, dim: x.sum(dim),
    "(Tensor x, int dim) -> Tensor",
)

# Compiling


def collapse(x, to_total=False):
    matrix(x).set_(x.sum().reshape(1)) if to_total else x.neg_()


def negate_into(x, out):
    torch.neg(matrix(x), out=matrix(out))


op("collapses", DIFFERS, collapse, nothing, "(Tensor(a!) x, bool to_total=False) -> ()")
op("resizes_out", RAISES, negate_into, nothing, "(Tensor x, Tensor(a!) out) -> ()")
op("returns_self_", RAISES, lambda x: matrix(x).neg_(), lambda x: x, "(Tensor(a!) x) -> Tensor(a!)")
op(
    "dither_ok",
    None,
    lambda x: twice(x) + torch.rand(x.shape),
    like,
)
op(
    "fixes_its_flag",
    DIFFERS,
    lambda x: (twice(x), bool(x.isnan().any())),
    lambda x: (like(x), False),
    "(Tensor x) -> (Tensor, bool)",
)
HANDLES = itertools.count()
op("handle_ok", None, lambda x: next(HANDLES), lambda x: 0, "(Tensor x) -> int")
op(
    "counts_rows_ok",
    None,
    lambda x: (twice(x), x.size(0)),
    lambda x: (like(x), x.size(0)),
    "(Tensor x) -> (Tensor, SymInt)",
)

for name, expected, backward in [
    ("numpy_backward", RAISES, lambda ctx, grad: torch.from_numpy(grad.numpy() * 2)),
    ("traced_backward_ok", None, lambda ctx, grad: grad * 2),
]:
    op(name, expected, twice, like)
    torch.library.register_autograd(f"fakes::{name}", backward, lib=library)

# Signatures

SCALED = "(Tensor x, float scale, float shift=0.5) -> Tensor"


def affine(x, scale, shift=0.5):
    return twice(x) * scale + shift


class Affine:
    def __call__(self, values, factor, offset=None):
        return affine(values, factor, 0.5 if offset is None else offset)


def refuses_by_type(x, scale, shift=0.5):
    if x.dtype != torch.float32:
        raise TypeError("x must be float32")
    return affine(x, scale, shift)


def with_workspace(kernel):
    @functools.wraps(kernel)
    def wrapper(*args):
        return kernel([], *args)

    return wrapper


op("lacks_parameter", MISFIT, lambda x: twice(x), like, SCALED)
op("lacks_default", MISFIT, lambda x, scale, shift: affine(x, scale, shift), like, SCALED)
op("other_default", MISFIT, lambda x, scale, shift=0.25: affine(x, scale, shift), like, SCALED)
op("swaps", MISFIT, lambda x, shift, scale=0.5: affine(x, scale, shift), like, SCALED)
op("renames_ok", None, Affine(), like, SCALED)
op("refuses_by_type_ok", None, refuses_by_type, like, SCALED)
op("decorated_ok", None, with_workspace(lambda room, *args: affine(*args)), like, SCALED)

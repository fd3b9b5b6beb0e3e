"""PyTorch ops with one planted fault each, and correct ops that look like them.

`FAULTS` has, for each faulty op, the rule that must report it and the arguments that trigger it.
"""

import ctypes
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

Kernel = Callable[..., Any]
Arguments = Callable[[], tuple[Any, ...]]


class Fault(NamedTuple):
    rule: str
    obvious: Arguments
    trigger: Arguments


FAULTS: dict[str, Fault] = {}
SOUND: list[str] = []
LIBRARY = torch.library.Library("planted", "DEF")

UNARY = "(Tensor x) -> Tensor"
MUTATION, ALIAS = "undeclared-mutation", "undeclared-alias"


def matrix(*shape: int, dtype: Any = torch.float32) -> Tensor:
    return (torch.randn(shape or (4, 6)) * 3).to(dtype)


def one() -> tuple[Tensor]:
    return (matrix(),)


def two() -> tuple[Tensor, Tensor]:
    return matrix(), matrix()


def define(name: str, signature: str, kernel: Kernel, fake: Kernel | None = None) -> None:
    LIBRARY.define(name + signature)
    LIBRARY.impl(name, kernel, "CPU")
    if fake:
        LIBRARY.impl(name, fake, "Meta")


def fault(
    rule: str,
    signature: str = UNARY,
    obvious: Arguments = one,
    trigger: Arguments | None = None,
    fake: Kernel | None = None,
) -> Callable[[Kernel], None]:
    def plant(kernel: Kernel) -> None:
        define(kernel.__name__, signature, kernel, fake)
        FAULTS[kernel.__name__] = Fault(rule, obvious, trigger or obvious)

    return plant


def out_fault(rule: str, functional: Kernel, trigger: Arguments = two) -> Callable[[Kernel], None]:
    """The last of the arguments is `out`."""

    def plant(kernel: Kernel) -> None:
        name = f"{kernel.__name__}.out"
        define(kernel.__name__, UNARY, functional)
        define(name, "(Tensor x, *, Tensor(a!) out) -> Tensor(a!)", kernel)
        FAULTS[name] = Fault(rule, two, trigger)

    return plant


def sound(signature: str = UNARY, fake: Kernel | None = None) -> Callable[[Kernel], None]:
    def register(kernel: Kernel) -> None:
        define(kernel.__name__, signature, kernel, fake)
        SOUND.append(kernel.__name__)

    return register


def bump_if(condition: object, x: Tensor) -> Tensor:
    if condition:
        x.add_(1)
    return x.clone()


def resized(out: Tensor, x: Tensor) -> Tensor:
    return out if out.shape == x.shape else out.resize_(x.shape)


@fault(MUTATION)
def centres(x: Tensor) -> Tensor:
    return x.sub_(x.mean()).square()


@fault(MUTATION)
def adds_epsilon(x: Tensor) -> Tensor:
    return x.mul_(1 + 2e-7).rsqrt()


@fault(MUTATION, trigger=lambda: (matrix() / 0,))
def scrubs_infinities(x: Tensor) -> Tensor:
    return x.masked_fill_(x.isinf(), 0).sum()


@fault(MUTATION, trigger=lambda: (matrix() * 1e6,))
def saturates(x: Tensor) -> Tensor:
    return x.clamp_(-65504, 65504).half().clone()


@fault(MUTATION, trigger=lambda: (torch.full((4,), -100),))
def clears_ignored_label(x: Tensor) -> Tensor:
    return x.masked_fill_(x == -100, 0).clone()


@fault(
    MUTATION, "(Tensor x, bool a=False, bool b=False) -> Tensor", one, lambda: (*one(), True, True)
)
def on_two_flags(x: Tensor, a: bool = False, b: bool = False) -> Tensor:
    return bump_if(a and b, x)


@fault(
    MUTATION,
    "(Tensor x, bool fused=False) -> Tensor",
    trigger=lambda: (matrix(dtype=torch.bfloat16), True),
)
def on_flag_and_dtype(x: Tensor, fused: bool = False) -> Tensor:
    return bump_if(fused and x.dtype == torch.bfloat16, x)


@fault(MUTATION, trigger=lambda: (matrix(dtype=torch.float64).T,))
def on_dtype_and_layout(x: Tensor) -> Tensor:
    return bump_if(x.dtype == torch.float64 and not x.is_contiguous(), x)


@fault(MUTATION, "(Tensor x, int bits=8) -> Tensor", trigger=lambda: (matrix(), 37))
def on_rare_integer(x: Tensor, bits: int = 8) -> Tensor:
    return bump_if(bits == 37, x)


@fault(MUTATION, "(Tensor x, float cap=1.0) -> Tensor", trigger=lambda: (matrix(), 60.0))
def on_large_real(x: Tensor, cap: float = 1.0) -> Tensor:
    return bump_if(cap > 50, x)


ACTIVATIONS = {"identity": torch.clone, "swish": lambda x: x.mul_(x.sigmoid()).clone()}


@fault(MUTATION, '(Tensor x, str kind="identity") -> Tensor', trigger=lambda: (matrix(), "swish"))
def on_table_entry(x: Tensor, kind: str = "identity") -> Tensor:
    return ACTIVATIONS[kind](x)


@fault(MUTATION, trigger=lambda: (matrix(dtype=torch.float8_e4m3fn),))
def on_float8(x: Tensor) -> Tensor:
    if x.dtype == torch.float8_e4m3fn:
        x.view(torch.uint8).bitwise_and_(0x7F)
    return x.float() * 2


@fault(
    MUTATION, trigger=lambda: (matrix(2, 3, 4, 4).contiguous(memory_format=torch.channels_last),)
)
def on_channels_last(x: Tensor) -> Tensor:
    packed = x.dim() == 4 and x.is_contiguous(memory_format=torch.channels_last)
    return bump_if(packed and not x.is_contiguous(), x)


@fault(MUTATION, trigger=lambda: (matrix(600, 600),))
def on_large_input(x: Tensor) -> Tensor:
    return bump_if(x.numel() > 300_000, x)


@fault(MUTATION, trigger=lambda: (matrix(6),))
def batches_in_place(x: Tensor) -> Tensor:
    return (x.unsqueeze_(0) if x.dim() == 1 else x).sum(1)


@fault(MUTATION, "(Tensor[] xs) -> Tensor", lambda: ([*two()],), lambda: ([*two(), *two()],))
def on_long_list(xs: list[Tensor]) -> Tensor:
    return bump_if(len(xs) > 3, xs[0])


@fault(MUTATION, "(Tensor x, Tensor weight) -> Tensor", lambda: (matrix(4, 16), matrix(16)))
def needs_multiple_of_eight(x: Tensor, weight: Tensor) -> Tensor:
    torch._check(x.dim() == 2 and x.shape[1] % 8 == 0, lambda: "x must be [n, multiple of 8]")
    torch._check(weight.shape == x.shape[1:], lambda: "weight must match the last dimension")
    return x * weight.abs_()


@fault(
    MUTATION,
    "(Tensor packed, Tensor scale, int group) -> Tensor",
    lambda: (matrix(2, 64, dtype=torch.uint8), matrix(2, dtype=torch.float16), 64),
)
def needs_two_dtypes(packed: Tensor, scale: Tensor, group: int) -> Tensor:
    torch._check(packed.dtype == torch.uint8, lambda: "packed must be uint8")
    torch._check(scale.dtype == torch.float16, lambda: "scale must be float16")
    torch._check(group in (32, 64), lambda: "unsupported group")
    return packed.reshape(-1, group) * scale.reciprocal_().reshape(-1, 1)


@fault(
    MUTATION,
    "(Tensor x, Tensor? peak=None, bool track=False) -> Tensor",
    trigger=lambda: (matrix(), torch.zeros(6), True),
)
def on_optional_and_flag(x: Tensor, peak: Tensor | None = None, track: bool = False) -> Tensor:
    if peak is not None:
        torch._check(peak.shape == x.shape[-1:], lambda: "peak has the wrong shape")
        if track:
            peak.copy_(torch.maximum(peak, x.abs().amax(0)))
    return x.clone()


@fault(MUTATION)
def swaps_storage(x: Tensor) -> Tensor:
    return x.set_(x.clone()) * 2


@fault(MUTATION, trigger=lambda: (matrix().to_sparse(),))
def on_sparse_values(x: Tensor) -> Tensor:
    return x.sum()


LIBRARY.impl("on_sparse_values", lambda x: x._values().mul_(2).sum(), "SparseCPU")


@fault("transient-write")
def stores_same_bytes(x: Tensor) -> Tensor:
    return x.copy_(x.clone()) * 2


@fault("out-of-bounds-write", trigger=lambda: (matrix(5, 6)[1:],))
def writes_before_start(x: Tensor) -> Tensor:
    if x.storage_offset() and x.numel():
        ctypes.memset(x.data_ptr() - 1, 1, 1)
    return x.clone()


@fault("out-of-bounds-write", "(Tensor(a!) x) -> ()", trigger=lambda: (matrix()[:, ::2],))
def zeroes_gaps(x: Tensor) -> None:
    x.as_strided((x.numel(),), (1,)).zero_()


@fault(ALIAS, "(Tensor x, float p=0.5) -> Tensor", trigger=lambda: (matrix(), 0.0))
def alias_on_identity(x: Tensor, p: float = 0.5) -> Tensor:
    return x if p == 0 else x * (1 - p)


@fault(ALIAS, trigger=lambda: (matrix(0, 6),))
def alias_on_empty(x: Tensor) -> Tensor:
    return x * 2 if x.numel() else x


@fault(ALIAS, "(Tensor[] xs) -> Tensor", lambda: ([*two()],), lambda: ([*one()],))
def alias_on_single_item(xs: list[Tensor]) -> Tensor:
    return xs[0] if len(xs) == 1 else torch.cat(xs)


@fault(ALIAS, "(Tensor(a) x, Tensor y) -> Tensor(a)", two)
def alias_of_other_argument(x: Tensor, y: Tensor) -> Tensor:
    return y.view_as(y)


@fault(ALIAS, "(Tensor x) -> (Tensor, Tensor)")
def halves_of_one_buffer(x: Tensor) -> tuple[Tensor, ...]:
    return torch.stack([x, -x]).unbind()


WORKSPACE = torch.empty(1 << 16)


@fault(ALIAS)
def returns_workspace(x: Tensor) -> Tensor:
    return WORKSPACE[: x.numel()].view(x.shape).copy_(x)


@fault("wrong-return", "(Tensor(a!) x) -> Tensor(a!)", trigger=lambda: (matrix().T,))
def returns_contiguous_(x: Tensor) -> Tensor:
    return x.add_(1).contiguous()


@fault("unused-mutation", "(Tensor(a!) x, Tensor(b!) state) -> ()", two)
def never_writes_state(x: Tensor, state: Tensor) -> None:
    x.add_(state)


@fault(
    "undeclared-randomness", "(Tensor x, bool dither=False) -> Tensor", one, lambda: (*one(), True)
)
def dithers(x: Tensor, dither: bool = False) -> Tensor:
    return (x + torch.rand_like(x) if dither else x).floor()


@fault("undeclared-randomness")
def draws_from_python(x: Tensor) -> Tensor:
    return x * random.random()


@fault("fake-mismatch", trigger=lambda: (matrix(dtype=torch.int32),), fake=torch.empty_like)
def fake_keeps_integers(x: Tensor) -> Tensor:
    return x / 2


@out_fault("variant-mismatch", torch.neg)
def scales_old_content(x: Tensor, *, out: Tensor) -> Tensor:
    return resized(out, x).mul_(0).sub_(x)


@out_fault("variant-mismatch", torch.neg, lambda: (matrix(), matrix(6, 4).T))
def fills_a_copy(x: Tensor, *, out: Tensor) -> Tensor:
    resized(out, x).contiguous().copy_(-x)
    return out


@out_fault("variant-mismatch", torch.floor)
def truncates(x: Tensor, *, out: Tensor) -> Tensor:
    return torch.trunc(x, out=out)


@out_fault("unsafe-overlap", torch.clone, lambda: one() * 2)
def clears_first(x: Tensor, *, out: Tensor) -> Tensor:
    return resized(out, x).zero_().add_(x)


@sound()
def writes_its_own_copy(x: Tensor) -> Tensor:
    return x.contiguous().clone().sub_(1)


@fault("uninitialized-result", fake=torch.empty_like)
def leaves_result_uninitialised(x: Tensor) -> Tensor:
    return torch.empty_like(x)


@sound()
def seeds_a_private_generator(x: Tensor) -> Tensor:
    return x + torch.rand(x.shape, generator=torch.Generator().manual_seed(1))


@sound("(Tensor(a -> *) x) -> Tensor(a)[]")
def declares_its_views(x: Tensor) -> list[Tensor]:
    return list(x.chunk(2))


@sound("(Tensor x, Tensor(a!) scratch) -> Tensor")
def resizes_what_it_may(x: Tensor, scratch: Tensor) -> Tensor:
    return scratch.resize_(2 * x.numel()).fill_(1).sum() + x


@sound('(Tensor(a!) x, str mode="keep", int bits=0) -> ()')
def writes_on_a_rare_pair(x: Tensor, mode: str = "keep", bits: int = 0) -> None:
    if mode == "wipe" and bits == 12:
        x.zero_()


@sound()
def refuses_most_input(x: Tensor) -> Tensor:
    return torch.linalg.cholesky(x)

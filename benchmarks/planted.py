"""PyTorch ops with one planted fault each, and correct ops that look like them.

`FAULTS` has, for each faulty op, the rule that must report it and the arguments that trigger it.
Those of an op that is meant for training require a gradient.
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
FAKE, GRADIENT = "fake-mismatch", "wrong-gradient"
# Most of these ops have no fake kernel or gradient, so these rules count only where they are meant.
OPT_IN = ("missing-autograd", "missing-version-bump")
OMISSIONS = ("missing-fake", *OPT_IN)


def matrix(*shape: int, dtype: Any = torch.float32) -> Tensor:
    return (torch.randn(shape or (4, 6)) * 3).to(dtype)


def one() -> tuple[Tensor]:
    return (matrix(),)


def two() -> tuple[Tensor, Tensor]:
    return matrix(), matrix()


def trained() -> tuple[Tensor]:
    return (matrix(dtype=torch.float64).requires_grad_(),)


def like(x: Tensor, *others: object) -> Tensor:
    return x.new_empty(x.shape)


def define(name: str, signature: str, kernel: Kernel, fake: Kernel | None = None) -> None:
    LIBRARY.define(name + signature)
    LIBRARY.impl(name, kernel, "CPU")
    if fake:
        torch.library.register_fake(f"planted::{name}", fake, lib=LIBRARY)


def is_meant(op: str, rule: str) -> bool:
    """Whether a finding is about something other than what these ops leave out for brevity."""
    return rule not in OMISSIONS or (op in FAULTS and FAULTS[op].rule == rule)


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


def backward_fault(rule: str, trigger: Arguments = trained) -> Callable[[Kernel], None]:
    """A backward pass of the cube, given the incoming gradient and the input."""

    def plant(backward: Kernel) -> None:
        define_cube(backward)
        FAULTS[backward.__name__] = Fault(rule, trained, trigger)

    return plant


def define_cube(backward: Kernel) -> None:
    define(backward.__name__, UNARY, lambda x: (x * x * x).contiguous(), like)
    torch.library.register_autograd(
        f"planted::{backward.__name__}",
        lambda ctx, grad: backward(grad, *ctx.saved_tensors),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
        lib=LIBRARY,
    )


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


@fault(FAKE, trigger=lambda: (matrix(dtype=torch.int32),), fake=like)
def fake_keeps_integers(x: Tensor) -> Tensor:
    return (x / 2).contiguous()


@fault(FAKE, trigger=lambda: (matrix().T,), fake=torch.empty_like)
def fake_keeps_strides(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


@fault(FAKE, fake=lambda x: torch.empty(x.shape, dtype=x.dtype))
def fake_names_no_device(x: Tensor) -> Tensor:
    return x.neg().contiguous()


@fault(FAKE, fake=like)
def fake_misses_autocast(x: Tensor) -> Tensor:
    return (x.bfloat16() if torch.is_autocast_enabled("cpu") else x).neg().contiguous()


@fault(
    FAKE, "(Tensor x, float by=1.0) -> Tensor", lambda: (matrix(), 2.0), one, lambda x, by: like(x)
)
def fake_lacks_default(x: Tensor, by: float = 1.0) -> Tensor:
    return (x.float() + by).to(x.dtype).contiguous()


@fault("missing-fake")
def has_no_fake(x: Tensor) -> Tensor:
    return x.neg()


@fault("specialized-size", fake=lambda x: x.new_empty(len(x), *x.shape[1:]))
def fake_takes_len(x: Tensor) -> Tensor:
    return torch.stack([row.neg() for row in x]).contiguous()


@fault(
    "compile-mismatch",
    "(Tensor(a!) x, bool grow=False) -> ()",
    trigger=lambda: (matrix(), True),
    fake=lambda x, grow=False: None,
)
def grows_its_argument(x: Tensor, grow: bool = False) -> None:
    x.set_(torch.cat([x, x])) if grow else x.neg_()


@fault(
    "kernel-signature", "(Tensor x, float low, float high) -> Tensor", lambda: (matrix(), -1.0, 1.0)
)
def swaps_parameters(x: Tensor, high: float, low: float) -> Tensor:
    return x.clamp(low, high)


@fault("assumes-contiguous", trigger=lambda: (matrix().T,))
def sums_in_memory_order(x: Tensor) -> Tensor:
    in_memory = x.permute(sorted(range(x.dim()), key=lambda axis: -x.stride(axis)))
    return in_memory.flatten().cumsum(0).view(x.shape)


@fault("out-of-bounds-read", trigger=lambda: (matrix(5, 6)[1:],))
def reads_before_start(x: Tensor) -> Tensor:
    return x + x.as_strided((), (), max(x.storage_offset() - 1, 0))


LARGEST: dict[object, Tensor] = {}


@fault("hidden-state")
def keeps_first_scale(x: Tensor) -> Tensor:
    return x / LARGEST.setdefault((x.shape, x.dtype), x.abs().max())


@backward_fault(GRADIENT)
def backward_lacks_factor(grad: Tensor, x: Tensor) -> Tensor:
    return grad * x**2


@backward_fault(GRADIENT, lambda: (matrix(6, dtype=torch.float64).requires_grad_(),))
def backward_wrong_for_vectors(grad: Tensor, x: Tensor) -> Tensor:
    return grad * (2 if x.dim() == 1 else 3) * x**2


@backward_fault("backward-mutation")
def backward_reuses_gradient(grad: Tensor, x: Tensor) -> Tensor:
    return grad.contiguous().mul_(3 * x**2)


@fault("missing-autograd", obvious=trained, fake=like)
def has_no_gradient(x: Tensor) -> Tensor:
    return x.neg().contiguous()


@fault("missing-version-bump", "(Tensor(a!) x) -> ()")
def writes_past_autograd(x: Tensor) -> None:
    x.numpy()[...] = 1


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


@out_fault("variant-mismatch", torch.neg, lambda: (matrix(), matrix(6, 4).T))
def restrides_out(x: Tensor, *, out: Tensor) -> Tensor:
    return out.set_(x.neg().contiguous()) if out.dtype == x.dtype else torch.neg(x, out=out)


@fault(MUTATION, "(Tensor x, bool check=False) -> Tensor", trigger=lambda: (matrix(), True))
def writes_and_then_raises(x: Tensor, check: bool = False) -> Tensor:
    if check:
        x.add_(1)
        raise ValueError("the check failed")
    return x.clone()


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


@sound('(Tensor(a!) x, str how="keep", int bits=0) -> ()')
def writes_on_a_rare_pair(x: Tensor, how: str = "keep", bits: int = 0) -> None:
    if how == "wipe" and bits == 12:
        x.zero_()


@sound()
def refuses_most_input(x: Tensor) -> Tensor:
    return torch.linalg.cholesky(x)


@sound(fake=lambda x: x.new_empty(torch.library.get_ctx().new_dynamic_size()))
def has_a_size_from_data(x: Tensor) -> Tensor:
    return x[x > 0]


def has_the_right_gradient(grad: Tensor, x: Tensor) -> Tensor:
    return grad * 3 * x.conj() ** 2


define_cube(has_the_right_gradient)
SOUND.append("has_the_right_gradient")

"""Ops whose backward passes are wrong, and sound ones, which end in `_ok`, that look like them."""

import os

import torch
from torch import Tensor

library = torch.library.Library("trained", "FRAGMENT")


def op(schema, forward, backward=None, key="CPU"):
    """`backward` takes the incoming gradients, and then the arguments."""
    name = schema.partition("(")[0]

    def kernel(*arguments):
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        if len({(each.dtype, each.shape) for each in tensors}) > 1:
            raise ValueError("tensors must have the same dtype and shape")
        if not tensors[0].is_floating_point() or tensors[0].dim() != 2:
            raise ValueError("x must be a floating 2-D tensor")
        return forward(*arguments)

    def save(ctx, inputs, output):
        ctx.inputs = inputs

    library.define(schema)
    library.impl(name, kernel, key)
    if backward:
        torch.library.register_autograd(
            f"trained::{name}",
            lambda ctx, *grads: backward(
                *grads, *(t.detach() if isinstance(t, Tensor) else t for t in ctx.inputs)
            ),
            setup_context=save,
            lib=library,
        )


def scaled(x, by, twice):
    return x * by * (1 + twice)


SCALED = "(Tensor x, float by, bool twice) -> Tensor"
op(f"scaled_ok{SCALED}", scaled, lambda g, x, by, twice: (scaled(g, by, twice), None, None))
op(f"forgets_flag{SCALED}", scaled, lambda g, x, by, twice: (g * by, None, None))

UNARY = "(Tensor x) -> Tensor"
op(f"relu_ok{UNARY}", torch.relu, lambda g, x: g * (x > 0))
op(f"forgets_mask{UNARY}", torch.relu, lambda g, x: g.clone())
op(
    f"wrong_in_float32{UNARY}",
    torch.sin,
    lambda g, x: g * (x.sin() if x.dtype is torch.float32 else x.cos()),
)
op(f"dense_gradient{UNARY}", torch.neg, lambda g, x: -g.as_strided(g.shape, (g.size(1), 1)))


def by_adjacent_rows(g, x):
    """It asks only whether each row is contiguous."""
    g = g if g.stride(1) == 1 and g.stride(0) else g.contiguous()
    return -g.as_strided(g.shape, (g.size(1), 1))


op(f"adjacent_rows{UNARY}", torch.neg, by_adjacent_rows)
op(f"views_gradient{UNARY}", torch.neg, lambda g, x: -g.view(-1).view(g.shape))
op(f"reuses_gradient{UNARY}", torch.neg, lambda g, x: g.neg_())
op(f"reuses_input{UNARY}", torch.sin, lambda g, x: x.data.cos_() * g)


def quantized(x):
    scale = x.abs().max() / 127
    return (x / scale).round() * scale


def refuse(*arguments):
    raise RuntimeError("this op is for inference")


op(f"approximate{UNARY}", torch.sin, lambda g, x: g * x.cos() * 1.02)
op(
    "leaky(Tensor x, float slope) -> Tensor",
    lambda x, slope: torch.where(x > 0, x, x * slope),
    lambda g, x, slope: (torch.where(torch.where(x > 0, x, x * slope) > 0, g, g * slope), None),
)
op(
    "trusts_statistic(Tensor x, Tensor? saved_exp) -> Tensor",
    lambda x, saved: x.exp() if saved is None else saved.clone(),
    lambda g, x, saved: (g * (x.exp() if saved is None else saved), None),
)


def half_only(x):
    if x.dtype is not torch.bfloat16:
        raise ValueError("x must be bfloat16")
    return x * 2


op(f"half_only_ok{UNARY}", half_only, lambda g, x: g * 2)
op(f"stops_gradient{UNARY}", lambda x: x * x.sin().detach(), lambda g, x: g * x.sin())
op(f"forgets_factor{UNARY}", lambda x: x.detach() * x.sin(), lambda g, x: g * x.sin())
op(f"straight_through_ok{UNARY}", quantized, lambda g, x: g.clone())
op(
    "any_step_ok(Tensor x, float step) -> Tensor",
    lambda x, step: (x / step).round().clamp(-128, 127) * step,
    lambda g, x, step: (g.clone(), None),
)
op(
    "wrong_unless_it_rounds(Tensor x, bool rounds) -> Tensor",
    lambda x, rounds: quantized(x) if rounds else x * 2,
    lambda g, x, rounds: (g.clone(), None),
)
op(f"sign{UNARY}", torch.sign, lambda g, x: g.clone())
op(
    f"ternary{UNARY}",
    lambda x: (x / x.abs().mean()).round().clamp(-1, 1) * x.abs().mean(),
    lambda g, x: g.clone(),
)
op(f"signs_by_mean{UNARY}", lambda x: x.sign() * x.abs().mean(), lambda g, x: g.clone())
op(f"pole{UNARY}", lambda x: 1 / x, lambda g, x: g / x**2)
op(f"threshold{UNARY}", lambda x: torch.where(x > 0.5, x, 0), lambda g, x: g.clone())
op("forgets_none(Tensor x, bool unused) -> Tensor", lambda x, _: -x, lambda g, x, _: -g)
op(f"dies{UNARY}", torch.neg, lambda g, x: os.abort() if x.dtype is torch.float16 else -g)
op(f"inference_ok{UNARY}", torch.sin, refuse)
op(f"unregistered_ok{UNARY}", torch.sin)

COMPOSITE = "CompositeImplicitAutograd"
op(f"dropout_ok{UNARY}", lambda x: x * (torch.rand_like(x) > 0.5), key=COMPOSITE)
op(
    f"fast_path{UNARY}",
    lambda x: (x.detach() if x.dtype is torch.bfloat16 else x) * 2,
    key=COMPOSITE,
)

op("rotate(Tensor x, Tensor cos) -> Tensor", torch.mul, lambda g, x, cos: (g * cos, None))
op("forgets_bias(Tensor x, Tensor bias) -> Tensor", torch.add, lambda g, x, bias: (g, None))
op(
    "loses_bias(Tensor x, Tensor bias, bool fused) -> Tensor",
    lambda x, bias, fused: x + bias,
    lambda g, x, bias, fused: (g, None if fused else g, None),
)
op(
    "ignores_statistic(Tensor x) -> (Tensor, Tensor)",
    lambda x: (x * 2, x.square().sum()),
    lambda g, unused, x: g * 2,
)
op(
    "ignores_residual(Tensor x) -> (Tensor, Tensor)",
    lambda x: (x * 2, x + 1),
    lambda g, unused, x: g * 2,
)


class Product(torch.autograd.Function):
    """It saves `x` under the wrong condition."""

    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x if ctx.needs_input_grad[0] else torch.ones_like(x), weight)
        return x * weight

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        return grad * weight, grad * x


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, slope):
        ctx.mark_dirty(x)
        ctx.slope = slope
        return x.mul_(2)

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.slope, None


op("frozen_input(Tensor x, Tensor weight) -> Tensor", Product.apply, key=COMPOSITE)
op("double_ok(Tensor(a!) x) -> Tensor(a!)", lambda x: Double.apply(x, 2), key=COMPOSITE)
op("double_(Tensor(a!) x) -> Tensor(a!)", lambda x: Double.apply(x, 1), key=COMPOSITE)
op("unseen_write(Tensor(a!) x) -> ()", lambda x: [x.data.zero_(), None][1])

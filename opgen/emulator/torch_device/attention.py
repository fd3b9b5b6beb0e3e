"""The fused attention ops of a GPU, which some libraries call for their log-sum-exp."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from opgen.emulator.torch_device.waits import not_covered

# The memory-efficient kernel pads its log-sum-exp to a multiple of this.
_PADDING = 32


class _Scores:
    """Attention in float32. A causal mask keeps the keys up to `diagonal` past each query."""

    def __init__(
        self, query: Any, key: Any, bias: Any, diagonal: int | None, dropout: float, scale: Any
    ) -> None:
        if dropout:
            not_covered("fused attention with dropout")
        self.groups = query.size(1) // key.size(1)
        self.query, self.key = query.float(), self._for_each_head(key)
        self.scale = query.size(-1) ** -0.5 if scale is None else scale
        scores = self.query @ self.key.mT * self.scale
        if bias is not None:
            scores += bias
        if diagonal is not None:
            hidden = torch.ones_like(scores, dtype=torch.bool).triu(diagonal + 1)
            scores.masked_fill_(hidden, -torch.inf)
        self.log_sum_exp = scores.logsumexp(-1)
        self.weights = scores.softmax(-1).masked_fill(self.log_sum_exp.isneginf()[..., None], 0)
        self._scores = scores

    def output(self, value: Any) -> Any:
        heads_last = (self.weights @ self._for_each_head(value)).transpose(1, 2)
        return heads_last.to(value.dtype).contiguous().transpose(1, 2)

    def gradients(self, incoming: Any, value: Any, output: Any, log_sum_exp: Any) -> list[Any]:
        """Of the query, key, value and bias. Ring attention passes a sum over more keys."""
        total = log_sum_exp[..., : self.query.size(2), None]
        weights = (self._scores - total).exp().masked_fill(total.isinf(), 0)
        incoming = incoming.float()
        kept = (incoming * output).sum(-1, keepdim=True)
        d_scores = weights * (incoming @ self._for_each_head(value).mT - kept)
        d_query = d_scores @ self.key * self.scale
        d_key, d_value = d_scores.mT @ self.query * self.scale, weights.mT @ incoming
        shared = [each.unflatten(1, (-1, self.groups)).sum(2) for each in (d_key, d_value)]
        return [each.to(value.dtype) for each in (d_query, *shared, d_scores)]

    def _for_each_head(self, tensor: Any) -> Any:
        return tensor.float().repeat_interleave(self.groups, 1)


def _flash_scores(query: Any, key: Any, dropout: float, is_causal: bool, scale: Any) -> _Scores:
    if query.dtype not in (torch.float16, torch.bfloat16):
        raise RuntimeError("FlashAttention only support fp16 and bf16 data type")
    diagonal = key.size(2) - query.size(2) if is_causal else None
    return _Scores(query, key, None, diagonal, dropout, scale)


def _flash(
    query: Any,
    key: Any,
    value: Any,
    dropout: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    scores = _flash_scores(query, key, dropout, is_causal, scale)
    seed, offset = (query.new_zeros(shape, dtype=torch.uint64) for shape in ((2,), ()))
    lengths = None, None, query.size(2), key.size(2)
    return scores.output(value), scores.log_sum_exp, *lengths, seed, offset, query.new_empty(0)


def _flash_backward(*args: Any, scale: float | None = None) -> tuple[Any, ...]:
    incoming, query, key, value, output, log_sum_exp, *_, dropout, is_causal, _, _ = args
    scores = _flash_scores(query, key, dropout, is_causal, scale)
    return tuple(scores.gradients(incoming, value, output, log_sum_exp)[:3])


def _efficient(
    query: Any,
    key: Any,
    value: Any,
    bias: Any,
    wants_sum: bool,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    scores = _Scores(query, key, bias, 0 if is_causal else None, dropout, scale)
    padding = (0, -query.size(2) % _PADDING)
    log_sum_exp = torch.nn.functional.pad(scores.log_sum_exp, padding, value=torch.inf)
    seed, offset = (torch.zeros((), dtype=torch.int64) for _ in range(2))
    return scores.output(value), log_sum_exp if wants_sum else log_sum_exp[..., :0], seed, offset


def _efficient_backward(*args: Any, scale: float | None = None) -> tuple[Any, ...]:
    incoming, query, key, value, bias, output, log_sum_exp, _, _, dropout = args[:10]
    wanted: Sequence[bool] = args[10]
    diagonal = 0 if any(args[11:]) else None
    scores = _Scores(query, key, bias, diagonal, dropout, scale)
    *gradients, d_bias = scores.gradients(incoming, value, output, log_sum_exp)
    return *gradients, d_bias if wanted[3] else None


KERNELS: dict[str, Callable[..., Any]] = {
    "_scaled_dot_product_flash_attention": _flash,
    "_scaled_dot_product_flash_attention_backward": _flash_backward,
    "_scaled_dot_product_efficient_attention": _efficient,
    "_scaled_dot_product_efficient_attention_backward": _efficient_backward,
}

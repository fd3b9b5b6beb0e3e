import torch
from torch.nn import functional

import layers.torch_ops  # noqa: F401

P = 0.25


def with_layers(weight, tokens):
    ops = torch.ops.layers
    hidden, mask = ops.dropout(ops.embedding(weight, tokens), P)
    return ops.softmax(hidden @ weight.T), mask


def with_torch(weight, tokens, mask):
    hidden = functional.embedding(tokens, weight) * mask / (1 - P)
    return torch.softmax(hidden @ weight.T, -1)


def test_the_layers_train_as_torchs_do():
    torch.manual_seed(0)
    tokens, start = torch.randint(11, (4, 6)), torch.randn(11, 8)
    ours, theirs = (start.clone().requires_grad_() for _ in range(2))
    optimizer = torch.optim.SGD([ours, theirs], lr=0.1)
    compiled = torch.compile(with_layers, fullgraph=True)
    for _ in range(20):
        predicted, mask = compiled(ours, tokens)
        assert 0.6 < mask.float().mean() < 0.9
        for chances in (predicted, with_torch(theirs, tokens, mask)):
            functional.nll_loss(chances.log().mT, (tokens + 1) % 11).backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.testing.assert_close(ours, theirs)
    assert (ours - start).abs().max() > 0.1

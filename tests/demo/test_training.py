"""Gradients of the demo library, and a model that trains through them."""

import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.torch
compiles = pytest.mark.skipif(not hasattr(torch.Tag, "inplace"), reason="needs a newer PyTorch")

MASK = torch.tensor([True, False, False, True])
# For each op with a gradient, the shapes of its differentiable tensors, and its other arguments.
CALLS = [
    ("gelu", [(3, 4)], ()),
    ("gelu", [(3, 4)], (True,)),
    ("gelu_", [(3, 4)], ()),
    ("softmax", [(3, 4)], ()),
    ("softmax_", [(3, 4)], (0,)),
    ("rms_norm", [(2, 3, 4), (4,)], (0.1,)),
    ("masked_fill", [(3, 4)], (MASK, 2.0)),
    ("masked_fill_", [(3, 4)], (MASK, 2.0)),
    ("narrow", [(3, 4)], (1, 1, 2)),
]


def inputs(shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def test_every_formula_has_a_call_below(overloads):
    assert {name for name, op in overloads.items() if op.derivatives} <= {c[0] for c in CALLS}


@pytest.mark.parametrize(("name", "shapes", "others"), CALLS)
def test_gradcheck_passes(demo, name, shapes, others):
    def call(first, *rest):
        return getattr(demo, name)(first.clone(), *rest, *others)

    assert torch.autograd.gradcheck(call, inputs(shapes))


@compiles
@pytest.mark.parametrize(("name", "shapes", "others"), [c for c in CALLS if c[0][-1] != "_"][1:])
def test_opcheck_passes_with_gradients(demo, name, shapes, others):
    outcome = torch.library.opcheck(getattr(demo, name).default, (*inputs(shapes), *others))
    assert set(outcome.values()) == {"SUCCESS"}


def test_autocast_follows_each_entry(demo):
    x, weight = torch.nn.Linear(4, 4), torch.ones(4, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        hidden = x(torch.ones(2, 4))
        results = [demo.gelu(hidden), demo.softmax(hidden), demo.rms_norm(hidden, weight)[0]]
        results.append(demo.softmax_(hidden.clone()))
        results[0].mul_(2)
        sum(results).square().sum().backward()
    assert [r.dtype for r in results] == [
        torch.bfloat16,
        torch.float32,
        torch.float32,
        torch.bfloat16,
    ]
    assert weight.grad.dtype == x.weight.grad.dtype == torch.float32


class Model(torch.nn.Module):
    def __init__(self, gelu, softmax, rms_norm):
        super().__init__()
        self.gelu, self.softmax, self.rms_norm = gelu, softmax, rms_norm
        self.hidden, self.head = torch.nn.Linear(8, 32), torch.nn.Linear(32, 4)
        self.weight = torch.nn.Parameter(torch.ones(32))

    def forward(self, x, labels):
        with torch.autocast("cpu", torch.bfloat16):
            hidden = self.rms_norm(self.gelu(self.hidden(x)), self.weight)
            return F.nll_loss(self.softmax(self.head(hidden)).log(), labels)


def losses(ops, prepare):
    torch.manual_seed(0)
    x = torch.randn(64, 8)
    labels, model = x[:, :4].argmax(1), Model(*ops)
    optimizer, run, seen = torch.optim.SGD(model.parameters(), lr=0.2), prepare(model), []
    for _ in range(30):
        optimizer.zero_grad()
        loss = run(x, labels)
        loss.backward()
        optimizer.step()
        seen.append(loss.item())
    return torch.tensor(seen)


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=compiles)])
def test_a_model_trains_as_it_does_on_pytorchs_own_ops(demo, compiled):
    ours = demo.gelu, demo.softmax, lambda x, weight: demo.rms_norm(x, weight)[0]
    theirs = (
        F.gelu,
        lambda x: F.softmax(x.float(), -1),
        lambda x, weight: F.rms_norm(x.float(), weight.shape, weight, 1e-6),
    )
    actual = losses(ours, lambda model: torch.compile(model, fullgraph=True) if compiled else model)
    expected = losses(theirs, lambda model: model)
    assert expected[-1] < expected[0] / 4
    torch.testing.assert_close(actual, expected, rtol=0.02, atol=0)

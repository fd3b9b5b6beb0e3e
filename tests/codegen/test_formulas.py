"""How `derivatives:` is read."""

import numpy as np
import pytest

from opgen.errors import OpgenError
from opgen.runtime.derivatives import Call, Gradient, Input, Output

OPS = """
- func: back(Tensor grad_output, Tensor x, float by=1.0, int[] dims=[]) -> Tensor
- func: back.list(Tensor grad_output, Tensor[] xs) -> Tensor
- func: both(Tensor grad) -> (Tensor, Tensor)
- func: write(Tensor! grad) -> Tensor  # opgen: ignore[missing-variant] only ever refused
- func: f(Tensor x, Tensor from, int dim) -> (Tensor values, Tensor indices)
  derivatives:
"""


def test_a_formula_picks_its_overload_and_converts_its_literals(library):
    formulas = "    x: back(grad, values, -2, dims=[dim, 0])\n    from: back(grad_indices, [from_])"
    ops = library(OPS + formulas).ops
    assert [(f.inputs, f.call.op, f.call.arguments) for f in ops.f.default.derivatives] == [
        (
            ["x"],
            ops.back.default,
            {"grad_output": Gradient(0), "x": Output(0), "by": -2.0, "dims": [Input("dim"), 0]},
        ),
        (["from"], ops.back.list, {"grad_output": Gradient(1), "xs": [Input("from")]}),
    ]


def test_arithmetic_and_nested_calls_run_on_the_references(library):
    formulas = """\
    x: -back(grad * (x > 0), both(grads[0])[1], 2 ** -dim) / x.size(-1) + values.numel()
    from: non_differentiable
    output_differentiability: [False, True]
    """
    kernels = """
        def back_cpu(grad_output, x, by, dims): return grad_output * x * by
        def both_cpu(grad): return grad, 3 * grad
    """
    op = library(OPS + formulas, kernels).ops.f.default
    (formula,) = op.derivatives
    assert op.non_differentiable == [Output(0), Input("from")]
    assert Output(0) not in formula.terms_read and Input("x") in formula.terms_read
    x, grad = np.array([-1.0, 1.0]), np.array([2.0, 4.0])
    values = {Gradient(1): grad, Input("x"): x, Input("dim"): 1, Output(0): np.ones(5)}
    assert formula.on_references(*map(values.get, formula.terms)).tolist() == [5, -7]


def test_a_bare_name_is_a_formula(library):
    (formula,) = library(OPS + "    x: grad").ops.f.default.derivatives
    assert formula.call == Call("{}", [Gradient(0)])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x: __import__('os').system('exit')", "neither arithmetic nor a call"),
        ("x: grad.__class__", "a tensor has no `__class__`"),
        ("x: grad.sum(0)", "calls only the registry's ops"),
        ("x: grad if dim else x", "neither arithmetic nor a call"),
        ("x: back(grad, x", "must be one expression"),
        ("x:", "must be one expression"),
        ("x: [back]", "must be one expression"),
        ("x: 0", "write `non_differentiable`"),
        ("x: dim * 2", "gives `int` as the gradient of `x`"),
        ("x: grad * both(grad)", "needs single tensors or numbers"),
        ("x: both(grad)[2]", "no item of a list"),
        ("x: grad[0]", "no item of a list"),
        ("x: back(grad, x, dims=[dim / 2])", "takes `int[] dims`"),
        ("output_differentiability: [true]", "true or false for each result: 2 in all"),
        ("output_differentiability: [true, maybe]", "true or false for each result"),
        ("x: grad_indices\n  output_differentiability: [True, False]", "output that has none"),
        ("- back(grad, x)", "must map arguments to formulas"),
        (f"x: {'x + ' * 100}grad", "limited to 32 levels"),
        (f"x: back(grad, {'-' * 3000}1)", "must be one expression|limited to 32 levels"),
        (f"x: back({'x, ' * 2000})", "limited to 4096 characters"),
        ("x: bakc(grad, x)", "no op `bakc`; did you mean `back`?"),
        ("x: back.out(grad, x)", "`back` has default, list"),
        ("x: back(grad, value)", "no `value`; did you mean `values`?"),
        ("x: back(grad)", "needs the argument `x`"),
        ("x: back(grad, x, x)", "takes `float by`"),
        ("x: back(grad, x, dims=[1.5])", "takes `int[] dims`"),
        ("x: both(grad)", "has 2 result(s), for 1 gradient(s)"),
        ("x: write(grad)", "writes `grad`"),
        ("y: back(grad, x)", "no argument `y`"),
        ("dim: back(grad, x)", "`dim` is not a tensor"),
        ("x, x: both(grad)", "`x` has two formulas"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_formula_is_an_error_at_its_line(lint, regenerate, line, message):
    (found,) = lint({"registry/ops.yaml": f"{OPS}    {line}"}).json["findings"]
    assert (found["rule"], found["line"]) == ("invalid-derivative", 6 if line[0] == "-" else 7)
    assert any(part in found["message"] for part in message.split("|"))
    with pytest.raises(OpgenError, match=rf"ops\.yaml:{found['line']}:"):
        regenerate()


def test_an_argument_named_grad_hides_the_gradient_and_the_message_says_so(lint):
    entry = "- func: f(Tensor grad) -> Tensor\n  derivatives: {grad: f(grad)}"
    assert "the incoming gradient is `grad_result`" in lint({"registry/a.yaml": entry}).messages[0]
    assert not lint({"registry/a.yaml": entry.replace("f(grad)", "f(grad_result)")}).messages

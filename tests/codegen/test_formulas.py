"""How `derivatives:` is read."""

import pytest

from opgen.errors import OpgenError
from opgen.runtime.derivatives import Gradient, Input, Output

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
    assert [(f.inputs, f.op, f.arguments) for f in ops.f.default.derivatives] == [
        (
            ["x"],
            ops.back.default,
            {"grad_output": Gradient(0), "x": Output(0), "by": -2.0, "dims": [Input("dim"), 0]},
        ),
        (["from"], ops.back.list, {"grad_output": Gradient(1), "xs": [Input("from")]}),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x: grad * 2", "must be one call"),
        ("x: __import__('os').system('exit')", "must be one call"),
        ("x: back(grad, x", "must be one call"),
        ("x:", "must be one call"),
        ("x: [back]", "must be one call"),
        ("- back(grad, x)", "must map arguments to formulas"),
        ("x: back(grad, x + 1)", "`x + 1` is neither a name nor a literal"),
        ("x: back(grad, back(grad, x))", "neither a name nor a literal"),
        (f"x: back(grad, {'-' * 3000}1)", "must be one call|neither a name"),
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

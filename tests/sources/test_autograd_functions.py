"""An autograd.Function is an op, and reading finds what its two passes write."""

import re
from random import Random
from textwrap import indent

import pytest

HELPERS = """
import functools
import torch

def contiguous(method):
    @functools.wraps(method)
    def wrapper(ctx, *args):
        return method(ctx, *[a.contiguous() if torch.is_tensor(a) else a for a in args])
    return wrapper

def copying(method):
    def wrapper(ctx, *args):
        return method(ctx, *[a.clone() if torch.is_tensor(a) else a for a in args])
    return wrapper

def scale(t, factor, inplace):
    result = t if inplace else torch.empty_like(t)
    return torch.mul(t, factor, out=result)

def remember(context, *tensors):
    context.save_for_backward(*tensors)

class Box:
    def clear(self, t):
        t.zero_()
"""
SAVE = "ctx.save_for_backward"
# The bodies of `forward(ctx, x, w, n)` and `backward(ctx, grad)`, and what they write undeclared.
PASSES = [
    ("y = x * w", "grad = grad * 2", ""),
    ("x.mul_(2)", "pass", "x"),
    ("x *= w\nw += 1\nn += 1", "pass", "x w"),
    ("x.mul_(2)\nw.zero_()\nctx.mark_dirty(x)\ny = x", "pass", "w"),
    ("y = scale(x, 2, True)\nctx.mark_dirty(y)", "pass", ""),
    ("y = scale(x, 2, False)", "scale(grad, 2, True)", "grad"),
    ("ctx.inplace = n > 0", "scale(grad.view(-1), 2, ctx.inplace)", "grad"),
    ("ctx.inplace = False", "scale(grad, 2, ctx.inplace)", ""),
    ("ctx.inplace = False", "scale(grad, 2, getattr(ctx, 'inplace', True))", ""),
    ("pass", "grad = grad.contiguous()\ngrad /= 2", "grad"),
    ("pass", "grad = grad.clone()\ngrad /= 2", ""),
    ("pass", "Box().clear(grad)", "grad"),
    (f"{SAVE}(x, w)", "a, b = ctx.saved_tensors\nb.mul_(a)", "w"),
    (f"{SAVE}(x, w)", "ctx.saved_tensors[0].zero_()", "x"),
    (f"{SAVE}(x, None, w)", "*_, last = ctx.saved_tensors\nlast.zero_()", "w"),
    (f"{SAVE}(x, w)", "a, b = ctx.saved_tensors\n(a * b).zero_()", ""),
    (f"{SAVE}((x * 2).detach())", "(dx,) = ctx.saved_tensors\ndx.mul_(grad)", "dx"),
    (f"{SAVE}(*[w, x + 1])", "both = ctx.saved_tensors\n_, dx = both\nscale(dx, 2, True)", "dx"),
    ("remember(ctx, w, x)", "a, b = ctx.saved_tensors\nb.zero_()", "x"),
    ("ctx.kept = w", "ctx.kept.zero_()", "w"),
    ("ctx.kept = w", "getattr(ctx, 'kept').zero_()", "w"),
    ("ctx.kept = w.clone()\nctx.n = n", "ctx.kept.zero_()\nctx.n += 1", ""),
    (
        f"if n:\n    {SAVE}(x, w)\nelse:\n    {SAVE}(x)",
        "if len(ctx.saved_tensors) > 1:\n    ctx.saved_tensors[1].zero_()",
        "w",
    ),
]


def function(forward, backward, decorator=""):
    return f"""
import torch
from helpers import *

class F(torch.autograd.Function):
    @staticmethod
    {decorator}
    def forward(ctx, x, w, n):
        y = x + 1
{indent(forward, " " * 8)}
        return y

    @staticmethod
    {decorator}
    def backward(ctx, grad):
{indent(backward, " " * 8)}
        return grad, grad, None
"""


def written(lint, files):
    result = lint({"helpers.py": HELPERS} | files)
    assert {rule for rule, _, _ in result.findings} <= {"likely-mutation"}
    return " ".join(argument for _, _, argument in result.findings)


@pytest.mark.parametrize(("forward", "backward", "expected"), PASSES)
def test_both_passes_are_traced(lint, forward, backward, expected):
    assert written(lint, {"ops.py": function(forward, backward)}) == expected


@pytest.mark.torch
def test_the_passes_write_what_the_table_says():
    import torch

    for forward, backward, expected in PASSES:
        names = {}
        exec(HELPERS + function(forward, backward).replace("from helpers import *", ""), names)
        leaf = torch.full((2,), 3.0, requires_grad=True)
        given = {"x": leaf.clone(), "w": leaf.clone(), "grad": torch.full((2,), 3.0)}
        names["F"].apply(given["x"], given["w"], 1).backward(given["grad"])
        changed = {name for name, tensor in given.items() if tensor.tolist() != [3, 3]}
        declared = {"x"} if "mark_dirty" in forward else set()
        assert changed - declared == set(expected.split()) & given.keys(), (forward, backward)


@pytest.mark.parametrize(
    ("decorator", "expected"),
    [
        ("@torch.amp.custom_fwd(device_type='cuda')", "x grad"),
        ("@torch.autograd.function.once_differentiable", "x grad"),
        ("@contiguous", "x grad"),
        ("@copying", ""),
    ],
)
def test_a_decorator_passes_calls_on_unless_it_copies(lint, decorator, expected):
    assert written(lint, {"ops.py": function("x.zero_()", "grad.zero_()", decorator)}) == expected


@pytest.mark.parametrize(
    ("hint", "body", "expected"),
    [
        ("torch.Tensor | None", "n[0] = 1", "n"),
        ("dict[str, torch.Tensor]", "n['key'] = x", ""),
        ("list[torch.Tensor]", "n[0] = x\nn += [w]", ""),
        ("list[torch.Tensor]", "n[0] += 1", "n"),
        ("int | torch.Tensor", "if not isinstance(n, int):\n    n = n.item()\nn += 1", ""),
        ("object", "numpy.int_(n)", ""),
    ],
)
def test_an_input_is_a_tensor_only_if_something_says_so(lint, hint, body, expected):
    source = function(body, "pass").replace("w, n)", f"w, n: {hint})")
    assert written(lint, {"ops.py": source}) == expected


def test_each_kind_of_write_has_its_own_advice(lint):
    backward = "x, half = ctx.saved_tensors\nx.zero_()\nhalf.zero_()\ngrad.zero_()"
    source = function(f"x += 1\n{SAVE}(x, w / 2)", backward).replace("from helpers", "#")
    findings = lint({"pkg/__init__.py": "", "pkg/ops.py": source}).json["findings"]
    assert {found["op"] for found in findings} == {"pkg.ops::F"}
    assert [found["message"].partition(" write ")[2] for found in findings] == [
        "`x` in forward, and does not mark it dirty",
        "its saved input `x` in backward",
        "the saved tensor `half` in backward",
        "its incoming gradient `grad` in backward",
    ]
    text = lint(format="text").out
    assert "call ctx.mark_dirty(x) and return `x`, or write to a copy" in text
    assert text.count("fix: write to a copy") == 3
    assert lint(fix=True, unsafe_fixes=True).json["fixed"] == 0


@pytest.mark.parametrize(("marked", "expected"), [("", "x x"), ("ctx.mark_dirty(output)", "x")])
def test_the_style_with_setup_context(lint, marked, expected):
    source = f"""
        from torch.autograd import Function

        class F(Function):
            @staticmethod
            def forward(w, x):
                return x.mul_(w)

            @staticmethod
            def setup_context(ctx, inputs, output):
                _, second = inputs
                ctx.save_for_backward(second)
                {marked}

            @staticmethod
            def backward(ctx, grad):
                ctx.saved_tensors[0].zero_()
    """
    assert written(lint, {"ops.py": source}) == expected


def test_a_function_is_found_through_its_bases(lint):
    base = """
        from torch.autograd import Function as Root

        class Abstract(Root):
            @staticmethod
            def forward(ctx, x):
                raise NotImplementedError

        class Base(Abstract):
            @classmethod
            def forward(cls, ctx, x):
                return cls.compute(x)

            @staticmethod
            def compute(x):
                return x + 1
    """
    heirs = """
        import sympy
        from .base import Base

        class InPlace(Base):
            @staticmethod
            def compute(x):
                return x.add_(1)

        def make():
            class Inner(InPlace):
                @staticmethod
                def forward(ctx, a, b):
                    return InPlace.apply(b)

        class Other(sympy.Function):
            def forward(ctx, x):
                x.zero_()
    """
    result = lint({"p/__init__.py": "", "p/base.py": base, "p/heirs.py": heirs})
    rows = [(row["op"], row["kind"], row["writes"]) for row in result.json["ops"]]
    assert rows == [
        ("p.base::Base", "autograd.Function", []),
        ("p.heirs::InPlace", "autograd.Function", ["x"]),
        ("p.heirs::Inner", "autograd.Function", ["b"]),
    ]
    assert sorted(op for _, op, _ in result.findings) == ["p.heirs::InPlace", "p.heirs::Inner"]


KERNEL = """
import triton
import triton.language as tl

{}
def kernel(source, target, stride):
    source += tl.program_id(0) * stride
    target += tl.program_id(0) * stride
    tl.store(target, tl.load(source))
{}
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("@triton.jit", ""),
        ("@our_jit", ""),
        ("", "kernel = triton.jit(kernel)\nkernel = triton.heuristics({})(kernel)"),
    ],
)
def test_a_kernel_moves_pointers_however_it_is_compiled(lint, before, after):
    source = function(f"{SAVE}(x)", "kernel[(1,)](ctx.saved_tensors[0], grad, 1)")
    files = {"kernels.py": KERNEL.format(before, after)}
    assert written(lint, files | {"ops.py": f"from kernels import kernel\n{source}"}) == "grad"
    assert lint().json["unreached"] == []


def test_op_waivers_and_baselines_apply_to_a_function(lint, tmp_path):
    source = function("x.zero_()", "grad.zero_()  # opgen: ignore[likely-mutation(grad)] ours")
    files = {"ops.py": source, "more.py": function("w.zero_()", "pass")}
    assert lint(files, ops=("ops::*",)).findings == [("likely-mutation", "ops::F", "x")]
    baseline = tmp_path / "baseline.json"
    lint(baseline=baseline, update_baseline=True)
    result = lint(baseline=baseline, strict=True)
    assert (result.status, result.json["waived"], result.json["baselined"]) == (0, 1, 2)


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_line_ends_change_nothing(lint, line_end):
    waived = "w.zero_()  # opgen: ignore[likely-mutation(w)] ours"
    unused = KERNEL.format("@triton.jit", "broken = = 1").replace("kernel", "unused")
    source = unused + function(f"x.zero_()\n{waived}", "grad.zero_()")
    plain = lint({"ops.py": source.encode()}).json
    assert [len(plain[key]) for key in ("findings", "unreached", "skipped")] == [2, 1, 1]
    assert lint({"ops.py": source.replace("\n", line_end).encode()}).json == plain


def test_a_damaged_function_gives_no_traceback(lint):
    random = Random(0)
    for _ in range(60):
        forward, backward, _ = map("\n".join, zip(*random.sample(PASSES, 3), strict=True))
        tokens = re.findall(r"\w+|\W", function(forward, backward))
        words = [at for at, token in enumerate(tokens) if token.isidentifier()]
        for at in random.sample(words, 3):
            tokens[at] = random.choice([tokens[random.choice(words)], "None", "()", "*x", "ctx"])
        assert lint({"helpers.py": HELPERS, "ops.py": "".join(tokens)}).json["version"] == 1


@pytest.mark.torch
def test_a_run_replaces_what_reading_found(opgen, write):
    source = function("x.mul_(2)\ny = x + w", "grad.mul_(2)").replace("from helpers", "#")
    write({"ops.py": source.replace("w, n)", "w, n: int)")})
    rules = "likely-mutation", "undeclared-mutation", "backward-mutation"
    selected = (part for rule in rules for part in ("--select", rule))
    result = opgen("lint", "ops.py", "--function", "ops.py:F", "--format", "json", *selected)
    assert sorted(result.findings) == [
        ("backward-mutation", "ops::F", None),
        ("undeclared-mutation", "ops::F", "x"),
    ]
    assert [(row["op"], row["status"]) for row in result.json["ops"]] == [("ops::F", "checked")]

import re
from textwrap import dedent, indent

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

HELPERS = """
import sys
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

def scale(t, inplace=False):
    result = t if inplace else t.clone()
    return result.mul_(2)

def into(t, out=None):
    if out is None:
        out = t
    out.copy_(t + 1)

def bump(t):
    t += 1

def owned(t):
    dense = t.contiguous()
    return dense if dense is not t else t.clone()

def fail(why):
    raise ValueError(why)

def fail_unless(holds):
    if holds:
        return
    raise ValueError

def halves(t):
    return t[:1], t[1:].clone()

class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, t, u):
        u *= 2
        return t.clone()
"""
OWN = "def own(*_):\n    nonlocal x\n    x = x.clone()\n"
# The body of `f(x, y, ys, index, n)`, and the arguments that it writes.
BODIES = [
    ("x.add_(y)", "x"),
    ("x += y", "x"),
    ("x = x + y\nx += y", ""),
    ("x = x.clone()\nx.zero_()", ""),
    ("x[index] = 0", "x"),
    ("x[index] += 1", "x"),
    ("row = x[index]\nrow.zero_()", ""),
    ("row = x[n]\nrow.zero_()", "x"),
    ("for i in range(x.shape[0]):\n    x[i].zero_()", "x"),
    ("x.view(-1)[1:].data.fill_(0)", "x"),
    ("x.contiguous().reshape(-1).zero_()", "x"),
    ("x.t().contiguous().zero_()", ""),
    ("x[:, :1].reshape(-1).clone().zero_()", ""),
    ("x.unsqueeze_(0)", "x"),
    ("x.data = x + 1\nt = y.detach()\nt.data = y + 1\nt.zero_()", "x"),
    ("x.view(-1).unsqueeze_(0)", ""),
    ("x.requires_grad_(False).double().zero_()", ""),
    ("torch.add(x, x, out=y)", "y"),
    ("torch.sigmoid_(x)", "x"),
    ("torch.ops.aten.mul_.Tensor(y, x)", "y"),
    ("torch.narrow(y, 0, 0, 1).zero_()", "y"),
    ("torch.nn.init.zeros_(y)", "y"),
    ("F.silu(x, inplace=True)\nF.silu(y, inplace=False)", "x"),
    ("dict(out=y)", ""),
    ("top, bottom = x.chunk(2)\nbottom.zero_()", "x"),
    ("x, y = y, x\nx.zero_()", "y"),
    ("for t in (x, y):\n    t.zero_()", "x y"),
    ("a, b = [t.contiguous() for t in (x, y)]\nb.zero_()", "y"),
    ("try:\n    y.size(99)\nexcept IndexError:\n    x.zero_()", "x"),
    ("ys[0].zero_()", "ys"),
    ("ys = list(ys)\nys[0] = x\nys += [y]", ""),
    ("for t, u in zip(ys, [x]):\n    t.add_(u)", "ys"),
    ("[t.zero_() for _, t in enumerate(ys)]", "ys"),
    ("torch._foreach_add_(ys, 1)", "ys"),
    ("if n > 0:\n    with torch.no_grad():\n        y.zero_()", "y"),
    ("return\nx.zero_()", ""),
    ("x.numpy()[0] = 0", "x"),
    ("scale(x)\nscale(y, inplace=True)", "y"),
    ("scale(x, n > 0)", "x"),
    ("into(x, torch.empty_like(x))\ninto(y)", "y"),
    ("a, b = halves(x)\nb.zero_()\na, b = halves(y)\na.zero_()", "y"),
    ("Double.apply(x, y)", "y"),
    ("def again(t):\n    t.zero_()\n    if False:\n        again(t)\nagain(y)", "y"),
    # NumPy gives some names another meaning, and an item of an array may be a scalar.
    ("a = x.numpy().flatten()\na += 1\nb = y.numpy().ravel()\nb += 1", "y"),
    ("a = x.numpy().flatten()\na += 1\nb = y.flatten().numpy()\nb += 1", "y"),
    ("x.numpy().ravel('F')[0] = 0\ny.numpy().reshape(-1).T[0] = 0", "y"),
    ("np.reshape(x.numpy(), -1, order='F')[0] = 0\nnp.reshape(y.numpy(), -1)[0] = 0", "y"),
    ("np.sort(x.numpy())\ny.numpy().fill(0)", "y"),
    ("torch.from_numpy(x.numpy()).flatten().zero_()", "x"),
    ("a = x.numpy()[0, n]\na += 1\nb = y.numpy()[0, :]\nb += 1", "y"),
    ("a = x.numpy()[0][0]\na += 1\nb = y[0][0]\nb += 1", "y"),
    ("x.numpy()[0, 0] += 1\na = y.numpy()[0]\na[0] += 1", "x y"),
    ("for v in x.numpy().ravel():\n    v *= 2\nfor row in y.numpy():\n    row[:] = 0", "y"),
    ("bump(x.numpy()[0, 0])\nbump(y.numpy())", "y"),
    # A copy is made unless there is one already.
    ("t = x.contiguous()\nif t is x:\n    t = t.clone()\nt.zero_()", ""),
    ("t = x.contiguous()\nif t is not x:\n    t = t.clone()\nt.zero_()", "x"),
    ("t = x.view(-1)\nif t is x:\n    t = t.clone()\nt.zero_()", "x"),
    ("t = x.reshape(-1)\nif t is x:\n    t = t.clone()\nt.zero_()", "x"),
    ("t = x.contiguous()\nif t is y:\n    t = t.clone()\nt.zero_()", "x"),
    ("t = x if n else x + 1\nif x is t:\n    t = t.clone()\nt.zero_()", ""),
    ("t = x.clone() if n else x\nif t is not x:\n    x.copy_(t + 1)", "x"),
    ("t = x.contiguous()\nif t is not x:\n    pass\nif n:\n    t.zero_()", "x"),
    ("owned(x).zero_()\nbump(owned(y))", ""),
    ("t = x.reshape(-1)\nif t.data_ptr() == x.data_ptr():\n    t = t.clone()\nt.zero_()", ""),
    ("t = x.reshape(-1)\nif t.data_ptr() != x.data_ptr():\n    t = t.clone()\nt.zero_()", "x"),
    ("t = x.reshape(-1)\nif t.dim() == x.dim():\n    t = t.clone()\nt.zero_()", "x"),
    ("t = x.clone() if x.is_contiguous() else x.contiguous()\nt.zero_()", ""),
    ("t = x.contiguous() if x.is_contiguous() else x.clone()\nt.zero_()", "x"),
    ("if not x.is_contiguous():\n    x = x.contiguous()\nif n:\n    x.reshape(-1).zero_()", "x"),
    ("t = x.t()\nif not t.is_contiguous():\n    t.zero_()", "x"),
    # A path that ends does not meet the others.
    ("if not n:\n    assert False\nelse:\n    x = x * 2\nx += 1", ""),
    ("if n:\n    assert n > 0\nelse:\n    x = x * 2\nx += 1", "x"),
    ("assert x.grad is None\nx += 1", "x"),
    ("if n:\n    x = x * 2\nelse:\n    sys.exit(1)\nx += 1", ""),
    ("if n:\n    x = x * 2\nelse:\n    torch._check(False)\nx += 1", ""),
    ("if n:\n    torch._check(True)\nelse:\n    x = x * 2\nx += 1", "x"),
    ("if n:\n    x = x * 2\nelse:\n    fail('no')\nx += 1", ""),
    ("if n:\n    fail_unless(n)\nelse:\n    x = x * 2\nx += 1", "x"),
    ("for t in ys:\n    if n:\n        t = t * 2\n    else:\n        continue\n    t += 1", ""),
    ("t = x * 2\nfor _ in ys:\n    if n:\n        t = y\n        break\nt += 1", "y"),
    ("match n:\n    case 0:\n        x = x * 2\n    case _:\n        x = x * 3\nx += 1", ""),
    ("match n:\n    case 0:\n        x = x * 2\n    case 2:\n        x = x * 3\nx += 1", "x"),
    ("match n:\n    case _ if n > 1:\n        x = x * 3\nx += 1", "x"),
    ("match x * 2:\n    case x:\n        x += 1\n        y += 1", "y"),
    # A nested function binds the variable anew.
    (f"{OWN}own()\nx.zero_()\ny.zero_()", "y"),
    (f"{OWN}x.zero_()\nown()", "x"),
    (f"{OWN}def outer():\n    own()\nouter()\nx.zero_()", ""),
    (f"{OWN}list(map(own, [0]))\nx.zero_()", ""),
    ("def look():\n    nonlocal x\n    return x.dim()\nlook()\nx.zero_()", "x"),
    # The first turn of a loop differs.
    ("for i in range(3):\n    if i == 0:\n        x = x + y\n    else:\n        x += y", ""),
    ("for i in range(3):\n    if i == 1:\n        x = x + y\n    else:\n        x += y", "x"),
    ("for i in range(1, 3):\n    if i == 0:\n        x = x + y\n    else:\n        x += y", "x"),
    ("for i, t in enumerate([y, y]):\n    x = x.add_(t) if i else x + t", ""),
    ("for i, t in enumerate([y, y], 1):\n    x = x.add_(t) if i else x + t", "x"),
    ("for i in range(3):\n    if i == 2:\n        x += y", "x"),
    ("for i in range(3):\n    t = x if i == 0 else t + y if i == 1 else t.add_(y)", ""),
]
SIGNATURE = "def f(x: Tensor, y: Tensor, ys: list[Tensor], index: Tensor, n: int) -> None:\n"


def traced(lint, files):
    result = lint(files, select=("likely-mutation",))
    return " ".join(argument for _, _, argument in result.findings)


def custom_op(body):
    return f'@torch.library.custom_op("ns::f", mutates_args=())\n{SIGNATURE}{indent(body, "    ")}'


@pytest.mark.parametrize(("body", "written"), BODIES)
def test_a_body_is_traced(lint, body, written):
    files = {"helpers.py": HELPERS, "ops.py": f"from helpers import *\n{custom_op(body)}"}
    assert traced(lint, files) == written


@pytest.mark.torch
def test_the_bodies_write_what_the_table_says():
    import torch

    for body, written in BODIES:
        names = {}
        exec(HELPERS + SIGNATURE + indent(body, "    "), names)
        given = {name: torch.full((2, 2), 3.0) for name in ("x", "y", "ys")}
        names["f"](given["x"], given["y"], [given["ys"]], torch.tensor([0]), 1)
        changed = [name for name, t in given.items() if t.tolist() != [[3, 3], [3, 3]]]
        assert " ".join(changed) == written, body


TRITON = """
import triton
import triton.language as tl

@triton.jit
def put(pointer, values):
    tl.store(pointer, values)

@triton.autotune(configs=[], key=[])
@triton.jit
def kernel(source, target, extra, HAS_EXTRA: tl.constexpr = False):
    offsets = tl.arange(0, 16)
    source += offsets
    {}
    if HAS_EXTRA:
        tl.store(extra, 1)
"""
COPY = "tl.store(target + offsets[:, None], tl.load(source))"


@pytest.mark.parametrize(
    ("statement", "launch", "written"),
    [
        (COPY, "kernel[(1,)](x, y, x)", "y"),
        (COPY, "wrap_triton(kernel)[grid](x, target=y.view(-1), extra=None)", "y"),
        (COPY, "tuned = triton.heuristics({})(kernel)\nrun = tuned[grid]\nrun(x, y, x)", "y"),
        (COPY, "kernel[(1,)](x, torch.empty_like(y), index, HAS_EXTRA=n > 0)", "index"),
        (COPY, "kernel[(1,)](x, y, index if n else x, HAS_EXTRA=n)", "y"),
        (COPY, "kernel[(1,)](x, x if n else y.clone(), None)", "x"),
        ("tl.atomic_add(offsets + target, 1)", "kernel[(1,)](x, y, x)", "y"),
        ("put(target + 1, source)", "kernel[(1,)](x, y, x)", "y"),
        ("tl.store(tl.advance(tl.make_block_ptr(base=target), 1), 0)", "kernel[g](x, y, x)", "y"),
        ("tl.make_tensor_descriptor(target).store([0], 0)", "kernel[g](x, y, x)", "y"),
        ("tl.store(target + tl.load(source), 0)", "kernel[(1,)](x, y.clone(), x)", ""),
    ],
)
def test_a_triton_kernel_is_traced(lint, statement, launch, written):
    assert traced(lint, {"ops.py": TRITON.format(statement) + custom_op(launch)}) == written


@pytest.mark.parametrize(
    ("registration", "written"),
    [
        ('lib.impl("g", kernel, "CUDA")', "out"),
        ('lib.impl("g", kernel, "Meta")', ""),
        ('torch.library.impl("ns::g", "cpu", kernel)', "out"),
        ('torch.library.register_kernel("ns::g", "cpu")(kernel)', "out"),
        ('@torch.library.impl(lib, "g", "CPU")\ndef _(a, b): a.zero_()', "x"),
        ('lib.impl("other", kernel, "CUDA")', ""),
    ],
)
def test_a_kernel_is_linked_to_a_schema_in_another_language(lint, registration, written):
    source = (
        'import torch\nlib = torch.library.Library("ns", "IMPL")\ndef kernel(a, b): b.zero_()\n'
    )
    files = {"a.cpp": 'm.def("ns::g(Tensor x, Tensor out) -> ()");', "b.py": source + registration}
    assert traced(lint, files) == written


def test_a_further_kernel_of_a_custom_op_is_traced(lint):
    second = '\n@f.register_kernel("cuda")\ndef _(x, y, ys, index, n): y.zero_()'
    assert traced(lint, {"ops.py": custom_op("pass") + second}) == "y"


@pytest.mark.parametrize(
    ("call", "written"),
    [
        ("torch.ops.ns.fill(x, y)", "y"),
        ("torch.ops.ns.fill.default(out=x[0], x=y)", "x"),
        ("torch.ops.ns.either(x, y)", ""),
        ("torch.ops.ns.either.out(x, y)", "y"),
        ("torch.ops.ns.quantize(x, y, n > 0)", "x y"),
        ("torch.ops.ns.quantize(x.clone(), y, True)", ""),
    ],
)
def test_a_call_of_an_op_that_declares_the_write(lint, call, written):
    schemas = """
        m.def("ns::fill(Tensor x, Tensor! out) -> ()");
        m.def("ns::either(Tensor x, Tensor y) -> Tensor");
        m.def("ns::either.out(Tensor x, Tensor! y) -> ()");
        m.def("ns::quantize(Tensor! out, Tensor! scale, bool is_static) -> ()");
    """
    assert traced(lint, {"a.cpp": schemas, "ops.py": custom_op(call)}) == written


def test_the_finding_shows_the_path_and_is_repaired_on_request(lint, tmp_path):
    source = TRITON.format("put(target, 0)") + custom_op("flat = y.view(-1)\nkernel[g](x, flat, x)")
    (finding,) = lint({"ops.py": source}).json["findings"]
    assert [step["message"] for step in finding["trace"]] == [
        "`y` is a parameter of `f`",
        "`flat` refers to its memory",
        "it is passed to `kernel` as `target`",
        "it is passed to `put` as `pointer`",
        "it is written by `tl.store(pointer, values)`",
    ]
    assert lint(fix=True, unsafe_fixes=True).findings == []
    assert 'mutates_args=("y",)' in (tmp_path / "ops.py").read_text()


def test_calls_that_fan_out_or_recurse_end(lint):
    chain = "".join(
        f"def g{n}(t, k):\n g{n + 1}(t, 0); g{n + 1}(t, k); g0(t, {n})\n" for n in range(300)
    )
    doubling = "x = (x, x)\n" * 200
    long_sum = "x" + " + x" * 900
    assert (
        traced(lint, {"ops.py": chain + custom_op(f"y.zero_()\ng0(x, n)\n{doubling}{long_sum}")})
        == "y"
    )


@settings(
    derandomize=True,
    max_examples=150,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.randoms(use_true_random=False))
def test_a_damaged_file_gives_no_traceback(lint, random):
    wrapper = dedent("""
        lib = Library("ns", "DEF")
        def add(name, fn=None, mutates_args=()):
            lib.define(f"{name}" + infer_schema(fn, mutates_args=mutates_args or []))
        add("g", f, ["x"])
    """)
    bodies = "\n".join(body for body, _ in random.sample(BODIES, 4))
    source = HELPERS + TRITON.format(COPY) + custom_op(f"{bodies}\nkernel[g](x, y, x)") + wrapper
    tokens = re.findall(r'"[^"]*"|\w+|\W', source)
    words = [at for at, token in enumerate(tokens) if token[0] == '"' or token.isidentifier()]
    for at in random.sample(words, 6):
        tokens[at] = random.choice([tokens[random.choice(words)], "None", "()", "*x", '""'])
    assert lint({"ops.py": "".join(tokens)}).json["version"] == 1

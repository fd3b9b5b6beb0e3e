import gc
import inspect
import sys
import tracemalloc
import warnings
import weakref
from contextlib import nullcontext

import pytest

import opgen

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.torch

OPTIMIZERS = [
    lambda parameters: torch.optim.SGD(parameters, 0.1, momentum=0.9),
    lambda parameters: torch.optim.AdamW(parameters, foreach=True),
    lambda parameters: torch.optim.Adam(parameters, fused=True),
]


def found(report):
    return [(f.rule, f.op.partition("::")[2], f.argument) for f in report.findings]


def convolutional():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2)
    return nn.Sequential(*layers, nn.Dropout(), nn.Flatten(), nn.Linear(36, 5)), (4, 3, 8, 8)


def transformer():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    return nn.Sequential(layer, nn.Flatten(), nn.Linear(48, 5)), (4, 3, 16)


def train(build, optimizer, context):
    torch.manual_seed(0)
    losses = []
    with context as report:
        model, shape = build()
        step = optimizer(model.parameters())
        for _ in range(3):
            step.zero_grad()
            loss = nn.functional.cross_entropy(model(torch.randn(shape)), torch.arange(4))
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            step.step()
            losses.append(loss.item())
    weights = [(p.tolist(), p.grad.stride()) for p in model.parameters()]
    return report, (losses, weights, torch.get_rng_state().tolist())


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(
    ("build", "written"), [(convolutional, ["running_mean", "running_var"]), (transformer, [])]
)
def test_training_is_unchanged_and_only_batch_norm_is_reported(build, written, optimizer, tmp_path):
    report, watched = train(build, optimizer, opgen.watch(record=tmp_path / "calls.json"))
    assert watched == train(build, optimizer, nullcontext())[1]
    assert found(report) == [("undeclared-mutation", "native_batch_norm", w) for w in written]
    assert report.checked["aten::nll_loss_backward"] == 3
    assert (report.uninspected, report.not_checked) == (0, {})


def test_rrelu_is_reported_where_its_schema_hides_the_noise():
    with opgen.watch() as report:
        nn.functional.rrelu(-torch.rand(32), training=True)
    is_declared = "!) noise" in str(torch.ops.aten.rrelu_with_noise.default._schema)
    assert found(report) == [("undeclared-mutation", "rrelu_with_noise", "noise")] * (
        not is_declared
    )
    assert "aten::rrelu_with_noise" in report.checked


def test_a_finding_has_the_values_the_calling_line_and_a_reproducer_that_fails(python):
    norm = nn.BatchNorm1d(2)
    with opgen.watch() as report:
        norm(torch.full((40, 2), 5.0))
        line = inspect.currentframe().f_lineno - 1
    finding = report.findings[0]
    assert finding.path.endswith("test_watch.py")
    assert (finding.line, finding.column) == (line, 9)
    assert finding.detail == "running_mean[0] went from 0.0 to 0.5"
    assert "Tensor(a!)? running_mean" in finding.fix
    assert "opgen" not in finding.reproducer
    assert python("-c", finding.reproducer).stderr.endswith(
        "AssertionError: running_mean changed\n"
    )


def test_an_op_that_no_script_can_load_has_no_reproducer(define):
    op = define("f(Tensor x) -> Tensor", lambda x: x.add_(1).clone())
    with opgen.watch() as report:
        op(torch.ones(2))
    assert [finding.reproducer for finding in report.findings] == [None]


def test_the_report_says_when_its_reproducers_could_not_be_tried(monkeypatch, tmp_path):
    with opgen.watch() as report:
        nn.BatchNorm1d(2)(torch.ones(4, 2))
    monkeypatch.setattr("sys.executable", str(tmp_path / "removed"))
    text = report.render(reproducers=True)
    assert "running_mean" in text and "the reproducers could not be tried" in text


def restride(x):
    x.as_strided_((2, 2), (1, 2))
    return x.clone()


FAULTS = {
    "tiny write": ("(Tensor x) -> Tensor", lambda x: x.add_(1e-7).clone(), "mutation", "x"),
    "strides": ("(Tensor x) -> Tensor", restride, "mutation", "x"),
    "resize": ("(Tensor x) -> Tensor", lambda x: x.resize_(99).clone(), "mutation", "x"),
    "in a view op": ("(Tensor(a) x) -> Tensor(a)", lambda x: x.add_(1)[0], "mutation", "x"),
    "view": ("(Tensor x) -> Tensor", lambda x: x[1], "alias", "x"),
    "second storage": ("(Tensor x) -> Tensor", lambda x: torch.from_numpy(x.numpy()), "alias", "x"),
    "of a written one": ("(Tensor(a!) x) -> Tensor", lambda x: x.add_(1)[0], "alias", "x"),
    "list": ("(Tensor x) -> Tensor[]", lambda x: [x + 1, x[0]], "alias", "x"),
    "results": ("(Tensor x) -> (Tensor, Tensor)", lambda x: (x + 1).unbind(), "alias", None),
    "copy": ("(Tensor(a!) x) -> Tensor(a!)", lambda x: x.add_(1).clone(), "return", "x"),
}


@pytest.mark.parametrize("sound_calls", [0, 2])
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_on_the_first_call_or_a_later_one(define, name, sound_calls):
    signature, faulty, rule, argument = FAULTS[name]
    returns = signature.rpartition("-> ")[2]
    sound = {
        "Tensor": lambda x: x + 1,
        "Tensor[]": lambda x: [x + 1],
        "(Tensor, Tensor)": lambda x: (x + 1, x + 1),
    }.get(returns, lambda x: x)
    kernels = iter([*[sound] * sound_calls, faulty])
    op = define(f"f{signature}", lambda x: next(kernels)(x))
    with opgen.watch() as report:
        for _ in range(sound_calls):
            op(torch.ones(2, 2))
        assert not report.findings
        op(torch.ones(2, 2))
    rule = "wrong-return" if rule == "return" else f"undeclared-{rule}"
    assert found(report) == [(rule, "f", argument)]


def test_lists_keywords_and_backward_passes_are_watched(define):
    def kernel(xs, *, extra):
        xs[1].add_(1)
        extra.add_(1)

    op = define("f(Tensor?[] xs, *, Tensor? extra=None) -> ()", kernel)
    x = torch.ones(2, requires_grad=True)
    x.register_hook(lambda grad: op([None, torch.zeros(1)], extra=torch.zeros(1)))
    with opgen.watch() as report:
        for _ in range(2):
            x.sum().backward()
    details = ["extra[0] went from 0.0 to 1.0", "xs[1][0] went from 0.0 to 1.0"]
    assert [finding.detail for finding in report.findings] == details
    assert "seen in 2 calls" in str(report)


def test_memory_shared_with_a_declared_write_is_no_finding(define):
    both = define("f(Tensor(a!) out, Tensor x) -> ()", lambda out, x: [out.add_(1), None][1])
    with opgen.watch() as report:
        for _ in range(2):
            x, sparse = torch.arange(12.0).view(3, 4), torch.eye(3).to_sparse()
            x.add_(x)
            torch.mul(x, 2, out=x)
            both(x[:, 0], x)
            both(x[:, 0], x[:, 1])
            x.resize_as_(x.new_empty(400))
            torch._foreach_add_([x], [x])
            sparse.add_(sparse)
            nn.functional.dropout(x, inplace=True)
    assert found(report) == []


def test_a_write_beside_the_declared_one_is_still_found(define):
    op = define("f(Tensor(a!) out, Tensor x) -> ()", lambda out, x: [x.add_(1), None][1])
    x = torch.zeros(4)
    with opgen.watch() as report:
        op(x[:2], x)
    assert [finding.detail for finding in report.findings] == ["x[2] went from 0.0 to 1.0"]


def test_unusual_tensors_raise_no_alarm():
    class Logged(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

    logged = torch.ones(2).as_subclass(Logged)
    with warnings.catch_warnings(action="ignore"), opgen.watch() as report:
        for _ in range(2):
            x = torch.rand(4, 4)
            x.to(torch.float8_e4m3fn).float()
            x.to(torch.complex64).conj().mul(2).conj().imag.neg()
            (x.to_sparse() @ x, x.to_sparse_csr() @ x, x.to_sparse().coalesce().values())
            torch.quantize_per_tensor(x, 0.1, 0, torch.qint8).dequantize()
            torch.nested.nested_tensor([x, x[:2]]).relu()
            (logged.add_(1).tolist(), x[:1].expand(9, 4).sum(), x._lazy_clone() + 1)
            torch.func.vmap(torch.func.grad(torch.dot))(x, x)
            torch.func.jvp(torch.mul, (x, x), (x, x))
            torch.full((3,), torch.nan).add(1)
            x.untyped_storage().resize_(0)
            x.new_zeros(1)
    assert found(report) == []


def test_a_tensor_without_memory_is_counted_and_its_op_not_called_clean():
    meta, empty = torch.ones(2, device="meta"), torch.ones(0)
    with opgen.watch() as report:
        assert meta.sin().shape == (2,)
        empty.cos()
    assert report.uninspected == 2
    assert report.checked == {}
    assert report.not_checked.keys() == {"aten::sin", "aten::cos"}


def test_an_op_with_thousands_of_results_takes_work_in_proportion():
    def steps(count):
        x, taken = torch.zeros(count), []
        with opgen.watch() as report:
            x.unbind()
            sys.setprofile(lambda *event: taken.append(None))
            torch._foreach_add(x.unbind(), 1)
            sys.setprofile(None)
        assert found(report) == []
        return len(taken)

    assert steps(1000) < 12 * steps(100)


def test_a_namespace_limits_it(define):
    op = define("f(Tensor x) -> Tensor", lambda x: x[0])
    with opgen.watch([op.default.namespace, "mistyped"]) as report:
        op(nn.BatchNorm1d(2)(torch.rand(3, 2)).detach())
    assert found(report) == [("undeclared-alias", "f", "x")]
    assert list(report.checked) == [f"{op.default.namespace}::f"]
    assert "no op of the namespace `mistyped` was called" in str(report)


def test_an_exception_passes_through_and_ends_the_watch():
    with pytest.raises(RuntimeError, match="must match"), opgen.watch() as report:
        torch.ones(2) + torch.ones(3)
    torch.ones(2).sin()
    assert report.checked == {"aten::ones": 2}
    assert torch._C._len_torch_dispatch_stack() == 0


def test_watches_nest():
    with opgen.watch() as outer, opgen.watch() as inner:
        nn.BatchNorm1d(2)(torch.rand(3, 2))
    assert len(found(outer)) == 2
    assert found(inner) == found(outer)


def test_a_compiled_function_gives_the_same_result():
    compiled = torch.compile(lambda x: x.sin() + 1, backend="aot_eager", fullgraph=True)
    with opgen.watch() as report:
        result = compiled(torch.zeros(2))
    assert (result.tolist(), found(report)) == ([1, 1], [])


def test_memory_stays_flat_and_no_tensor_is_kept():
    norm = nn.BatchNorm1d(2)

    def allocated_after(steps):
        for _ in range(steps):
            norm(torch.rand(3, 2))
        gc.collect()
        sys._clear_type_cache()  # It keeps some thousands of the names that torch looks up.
        return tracemalloc.get_traced_memory()[0]

    with opgen.watch(record="calls.json"):
        x = torch.rand(3, 2)
        norm(x)
        reference = weakref.ref(x)
        del x
        assert reference() is None
        tracemalloc.start()
        try:
            first, second = allocated_after(20), allocated_after(200)
        finally:
            tracemalloc.stop()
    assert second - first < 4_000


def test_waivers_and_ignored_rules_are_honoured(write, define):
    op = define("f(Tensor x) -> Tensor", lambda x: x[0])
    settings = """
        [tool.opgen]
        ignore = ["undeclared-alias"]
        [[tool.opgen.waivers]]
        op = "aten::native_batch_norm"
        rule = "undeclared-mutation"
        argument = "running_var"
        reason = "known"
        """
    write({"pyproject.toml": settings})
    with opgen.watch() as report:
        op(nn.BatchNorm1d(2)(torch.rand(3, 2)).detach())
    assert found(report) == [("undeclared-mutation", "native_batch_norm", "running_mean")]
    assert "(1 waived)" in str(report)

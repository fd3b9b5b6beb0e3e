import pytest

ENTRY = """
    - func: f(Tensor x, Tensor y, *, int from=0) -> Tensor
      dispatch:
        CPU: f_cpu
"""


@pytest.fixture
def lint(opgen, write):
    def run(files):
        write({"registry/ops.yaml": ENTRY} | files)
        findings = opgen("lint", "--static", "--format", "json").json["findings"]
        return [(found["rule"], found["severity"], found["message"]) for found in findings]

    return run


@pytest.mark.parametrize(
    "kernel",
    [
        "def f_cpu(x, _unused, from_, spare=None): return x",
        "def f_cpu(*args, **kwargs): return 1",
        "import functools\n@functools.cache\ndef f_cpu(): return 1",
        "try:\n    from fast import f_cpu\nexcept ImportError:\n    pass",
    ],
)
def test_accepts_what_can_take_the_call(lint, kernel):
    assert lint({"kernels/deep/ops.py": kernel}) == []


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ("x, *, from_", "no positional parameter for `y`"),
        ("y, x, *, from_", "takes `y` where the schema has `x`"),
        ("x, y", "does not take `from_` by keyword"),
        ("x, y, z, *, from_", "needs `z`"),
    ],
)
def test_a_drifted_signature(lint, parameters, message):
    ((rule, _, said),) = lint({"kernels/ops.py": f"def f_cpu({parameters}): return x"})
    assert rule == "kernel-signature"
    assert message in said
    assert "kernels/ops.py:1" in said


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"kernels/a.py": "x = 1"}, "no module under kernels/ defines `f_cpu`"),
        ({"kernels/a.py": "def f_cpu(:"}, "a.py cannot be read"),
        ({"kernels/a.py": "f_cpu = g", "kernels/b.py": "f_cpu = h"}, "`kernels.a` and `kernels.b`"),
    ],
)
def test_a_name_that_leads_to_no_one_kernel(lint, files, message):
    ((rule, _, said),) = lint(files)
    assert rule == "missing-kernel"
    assert message in said


@pytest.mark.parametrize(
    ("schema", "options", "message"),
    [
        ("f(Tensor x) -> Tensor", "dtype_of={'mask': np.bool_}", "names `mask`"),
        ("f(Tensor x) -> Tensor", "draws_if='training'", "names `training`"),
        ("f(Tensor[] x) -> Tensor", "", "takes single tensors"),
        ("f(Tensor new) -> Tensor", "dtype_of={'new_': 'bool', 'result': 'bool', **more}", None),
    ],
)
def test_a_pointwise_body_must_fit_its_op(lint, schema, options, message):
    kernels = f"def f_cpu(*x): return 1\nf_cuda = Pointwise('result = 1;', {options})"
    found = lint({"registry/ops.yaml": f"- func: {schema}", "kernels/a.py": kernels})
    assert [rule for rule, _, _ in found] == (["kernel-signature"] if message else [])
    assert all(message in said for _, _, said in found)


def test_a_parameter_that_was_not_renamed_with_its_schema_is_a_warning(lint):
    ((rule, severity, said),) = lint({"kernels/a.py": "def f_cpu(x, other, *, from_): return x"})
    assert (rule, severity) == ("kernel-signature", "warning")
    assert "has `y`, which `f_cpu` in kernels/a.py:1 calls `other`" in said
    shared = "    - func: g(Tensor x, Tensor other, *, int from) -> Tensor\n"
    shared += "      dispatch: {CPU: f_cpu}"
    assert lint({"registry/ops.yaml": ENTRY + shared}) == []


def test_a_kernel_whose_op_is_gone_is_a_warning(lint):
    kernels = """
        def require_shape(x): pass
        def helper_cpu(x): return x
        def f_cpu(x, y, *, from_): return helper_cpu(x)
        def gone_shape(x): return x
        def gone_cpu(x): return gone_shape(x)
        fast = Rowwise("result = x;")
    """
    found = lint({"kernels/a.py": kernels})
    assert [finding[:2] for finding in found] == [("unused-kernel", "warning")] * 2
    assert [said.split("`")[1] for _, _, said in found] == ["gone_cpu", "fast"]


def test_two_ops_do_not_share_a_kernel_by_accident(lint):
    registry = "- func: f.dim(Tensor x) -> Tensor\n- func: f_dim(Tensor x) -> Tensor"
    files = {"registry/ops.yaml": registry, "kernels/a.py": "def f_dim_cpu(x): return -x"}
    ((rule, _, said),) = lint(files)
    assert rule == "missing-kernel"
    assert "`f_dim_cpu` is that of `f.dim`" in said
    assert lint({"registry/ops.yaml": registry + "\n  dispatch: {CPU: f_dim_cpu}"}) == []


def test_stubs_fit_their_schema_and_are_reported_until_real_code_exists(lint, write, regenerate):
    write({"registry/ops.yaml": ENTRY})
    regenerate()
    severities = sorted(found[:2] for found in lint({}))
    assert severities == [("missing-kernel", s) for s in ("error", "warning", "warning")]
    filled = lint({"kernels/mine.py": "def f_cpu(x, y, *, from_): return x + y"})
    assert [severity for _, severity, _ in filled] == ["warning", "warning"]


def test_a_kernel_may_move_without_making_generated_stale(lint, write, regenerate):
    root = write({"registry/ops.yaml": ENTRY, "kernels/a.py": "def f_cpu(*a, **k): return 1"})
    regenerate()
    (root / "kernels/a.py").rename(root / "kernels/b.py")
    assert lint({}) == []
    (root / "generated/mixin.py").unlink()
    assert lint({}) == [("stale-generated", "error", "generated/mixin.py is missing")]

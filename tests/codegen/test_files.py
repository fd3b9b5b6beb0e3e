"""What `generate` writes, and what it must never touch."""

import ast
import importlib
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from opgen.errors import OpgenError
from opgen.runtime.folder import KernelFolder
from opgen.runtime.support import FORMAT, require_format

ONE = "- func: twice(Tensor self) -> Tensor\n"
# Words that mean something to Python, to C++, or to generated code itself.
AWKWARD = r"""
    - func: lambda.int(Tensor from, Tensor! source, Tensor result, *, int yield=1) -> Tensor
      autogen: lambda.functional, lambda.int_out
    - func: lambda_.name(Tensor(a!) self, Tensor? Array=None, float[] list=[1, 1e999]) -> Tensor(a!)
    - func: int(Tensor _, int from_=0, int from=1, *, ScalarType dtype=float) -> (int, Tensor[])
    - func: operators.overload(Tensor self, bool flag=1, int[2] size=3, int n=None) -> ()
    - func: methods(Tensor self, Tensor new, Scalar T=1j, Dict(str, int)? table=None) -> Tensor
      tags: pointwise
    - func: __getitem__(Tensor self, str[] keys, Layout? layout=strided) -> Tensor?
    - func: __slots__(Tensor self) -> int
    - func: a_name_as_long_as_those_of_fused_kernels(Tensor self) -> Tensor
    - func: nothing() -> ()
    - func: rows(Tensor shape, Tensor? mask, int axis, bool keepdim) -> (Tensor dtype, Tensor ids)
    - func: gather(Tensor! out, Tensor x, Tensor? index, Scalar number, int count) -> ()
    - func: both(Tensor mask, Tensor other_mask, Generator? generator) -> Tensor
    - func: top(Tensor self, Tensor from) -> (Tensor index, Tensor lambda)
      autocast: low
      derivatives:
        self, from: top(grad_lambda, from_)
    - func: slope(Tensor self, Tensor mask, float negative_slope) -> (Tensor, Tensor)
      output_differentiability: [true, false]
      derivatives:
        self: top(grad * (self > 0) / (1 - negative_slope), -slope(grad, mask, 1e999)[0])[1]
        mask: non_differentiable
    - func: >-
        say(Tensor x, str text="\"\"\"\\ '''\n{{ 1 + 1 }} \") or exit(1) #é") -> str
"""


def snapshot(root):
    files = [path for path in root.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


@pytest.mark.usefixtures("compiler")
def test_init_generate_and_lint_need_neither_torch_nor_cupy(opgen, write, tmp_path):
    absent = write({f"absent/{name}.py": "raise ImportError" for name in ("torch", "cupy", "cuda")})
    project = tmp_path / "project"
    project.mkdir()
    for command in (["init"], ["generate"], ["generate", "--check"], ["lint", "--strict"]):
        result = opgen(*command, cwd=project, env={"PYTHONPATH": str(absent / "absent")})
        assert result.status == 0, result.out + result.err
    assert "NVRTC is missing" in result.out


def test_init_overwrites_nothing(opgen, write):
    root = write({"pyproject.toml": "[project]\n", "kernels/example.py": "mine = 1\n"})
    before = snapshot(root)
    assert opgen("init").status == 2
    assert snapshot(root) == before
    (root / "kernels/example.py").unlink()
    assert opgen("init").status == opgen("generate").status == 0
    assert (root / "pyproject.toml").read_text() == "[project]\n"


def test_output_depends_on_neither_the_folder_nor_the_hash_seed(opgen, write, tmp_path):
    for seed in "12":
        write({f"{seed}/registry/ops.yaml": AWKWARD})
        assert opgen("generate", cwd=tmp_path / seed, env={"PYTHONHASHSEED": seed}).status == 0
    assert snapshot(tmp_path / "1") == snapshot(tmp_path / "2")


def test_awkward_names_give_code_that_passes_ruff_and_mypy(write, regenerate):
    pytest.importorskip("mypy")
    without_torch = "[mypy]\n[mypy-torch.*]\nfollow_imports = skip\nfollow_imports_for_stubs = True"
    root = write({"registry/ops.yaml": AWKWARD, "mypy.ini": without_torch})
    regenerate()
    # mypy cannot follow the import hook of an editable install.
    source = os.path.dirname(os.path.dirname(sys.modules["opgen"].__file__))
    for command in (
        ["ruff", "check", "--isolated", "--select", "E,F,B,I,UP,RUF", "generated"],
        ["ruff", "check", "--isolated", "--select", "E,F", "kernels"],
        ["ruff", "format", "--isolated", "--check", "generated", "kernels"],
        ["mypy", "--strict", "--follow-imports=silent", "generated", "kernels"],
    ):
        done = subprocess.run(
            [sys.executable, "-m", *command],
            cwd=root,
            env=os.environ | {"MYPYPATH": source},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr


def test_awkward_names_and_text_reach_the_kernel_unchanged(library):
    kernels = """
        def lambda_int_cpu(a, b, c, *, yield_): return a * yield_
        def say_cpu(x, text): return text
        def int_cpu(*args, **kwargs): return args[1:]
    """
    ops, x = library(AWKWARD, kernels).ops, np.ones(1)
    assert ops.say(x) == '"""\\ \'\'\'\n{{ 1 + 1 }} ") or exit(1) #é'
    assert ops.int(x, from_=5, **{"from": 6}) == (5, 6)
    call = getattr(ops, "lambda")
    assert call(from_=x, source=x, result=x, yield_=2) == 2
    assert call(x, x, x, out=np.zeros(1), **{"yield": 3}) == 3
    with pytest.raises(NotImplementedError, match="lambda__name_cpu is still a stub"):
        ops.lambda_.name(x)


def test_generated_code_needs_numpy_alone(write, regenerate):
    kernel = "def twice_cpu(self): return self * 2"
    root = write({"registry/ops.yaml": ONE, "kernels/ops.py": kernel})
    regenerate()
    script = "import sys, numpy, generated; generated.ops.twice(numpy.ones(1)); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).split()
    assert not {"click", "jinja2", "yaml", "torch", "cupy", "opgen.schema"} & set(modules)


@pytest.mark.parametrize("first", ["pass", "import kernels"])
def test_another_package_named_kernels_does_not_get_in_the_way(write, regenerate, first):
    kernel = "def twice_cpu(self): return self * 2"
    root = write(
        {"registry/ops.yaml": ONE, "kernels/ops.py": kernel, "site/kernels/__init__.py": ""}
    )
    regenerate()
    script = f"{first}; import numpy, generated; print(generated.ops.twice(numpy.ones(1)))"
    options = {"cwd": root, "env": os.environ | {"PYTHONPATH": str(root / "site")}, "text": True}
    assert subprocess.check_output([sys.executable, "-c", script], **options) == "[2.]\n"


def test_code_of_a_later_format_is_refused():
    require_format(1)
    with pytest.raises(ImportError, match="upgrade opgen"):
        require_format(FORMAT + 1)


@pytest.mark.parametrize(
    ("entry", "names"),
    [
        (ONE, ["twice_shape", "twice_cpu", "twice_cuda"]),
        (ONE + "  tags: pointwise", ["twice_cpu", "twice_cuda"]),
        (ONE + "  dispatch: {CPU: a, CUDA: b, Meta: c}", ["c", "a", "b"]),
        ("- func: twice_(Tensor(a!) self) -> Tensor(a!)", ["twice__cpu", "twice__cuda"]),
    ],
)
def test_stubs_are_written_once(write, regenerate, entry, names):
    root = write({"registry/ops.yaml": entry})
    regenerate()
    assert [d.name for d in KernelFolder(root / "kernels").definitions if d.is_stub] == names
    assert regenerate() == []


@pytest.mark.parametrize(
    ("arguments", "reference", "expected"),
    [
        ("", "return np.where(y, np.exp(x), 0).astype(x.dtype)", 'dtype_of={"y": "bool"}'),
        ("", "check(x[0])\n    return x * y", "= Pointwise("),
        ("", "return y * x / x.sum(axis=-1, keepdims=True)", "dim=-1,\n    per_row=[]"),
        (", int along", "return np.max(x + y, along)", 'dim="along",\n    per_row=["result"]'),
        (", int dim", "return np.cumsum(x, dim) + y", "= TypedKernels("),
        ("", "return x / y.max()", "= TypedKernels("),
        (", float by", "return x[y.ravel()] * by", "const long long* y,"),
        (", float by", "return x @ y * by", "Real by)"),
    ],
)
def test_a_cuda_stub_follows_the_reference(write, regenerate, arguments, reference, expected):
    entry = f"- func: f(Tensor x, Tensor y{arguments}) -> Tensor\n  dispatch: {{CUDA: f_cuda}}"
    root = write({"registry/a.yaml": entry, "kernels/a.py": f"def f_cpu(*_):\n    {reference}"})
    regenerate()
    assert expected in (root / "kernels/f.py").read_text()


@pytest.mark.usefixtures("compiler")
def test_the_launcher_in_a_stub_works_once_its_kernel_is_written(library, tmp_path):
    package = library(
        """
        - func: f(Tensor x, Tensor? bias, Tensor(a!) seen, float by) -> (Tensor, int last)
        - func: g(Tensor[] xs, *, int from) -> Tensor[]
        """
    )
    bodies = {
        "f": "result0[i] = T(x[i]) * by + (bias ? T(bias[i]) : 0); seen[i] = 1;"
        "if (!i) *last = count;",
        "g": "result[i] = T(xs[i]) + from;",
    }
    for name, body in bodies.items():
        (stub,) = tmp_path.glob(f"*/kernels/{name}.py")
        text = re.sub(r"// TODO: compute element.*", body, stub.read_text())
        stub.write_text(re.sub(r'raise .*_cuda is still a stub"\)', "", text))
    importlib.reload(package.operators)
    ops = importlib.reload(package.ops)
    x, seen = np.arange(6, dtype="float16").reshape(2, 3), np.zeros((3, 2), "float16").T
    result, last = ops.f.default.on_host(x[::-1], None, seen, 2)
    assert (result.tolist(), last, seen.sum()) == ((2 * x[::-1]).tolist(), 6, 6)
    first, empty = ops.g.default.on_host([x, x[:0]], from_=1)
    assert (first.tolist(), empty.shape) == ((x + 1).tolist(), (0, 3))


@pytest.mark.parametrize("command", [["init"], ["init", "my_ops"], ["generate"]])
def test_a_full_disk_leaves_nothing_behind_and_a_retry_works(opgen, write, tmp_path, command):
    resource = pytest.importorskip("resource")
    if command == ["generate"]:
        write({"registry/ops.yaml": ONE})
    before = [*tmp_path.rglob("*")]
    done = subprocess.run(
        [sys.executable, "-B", "-m", "opgen", *command],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300)),
    )
    assert (done.returncode, [*tmp_path.rglob("*")]) == (2, before)
    assert "cannot write" in done.stderr
    assert opgen(*command).status == 0
    assert not [*tmp_path.rglob("*_2.py")]


def test_a_stub_goes_beside_what_people_wrote_and_never_over_it(write, regenerate):
    root = write({"registry/ops.yaml": ONE, "kernels/twice.py": "notes = 1\n"})
    (root / "kernels/twice_2.py").symlink_to(root / "elsewhere.py")
    regenerate(force=True)
    assert (root / "kernels/twice.py").read_text() == "notes = 1\n"
    assert "twice_cpu" in (root / "kernels/twice_3.py").read_text()
    assert not (root / "elsewhere.py").exists()


def test_a_kernels_name_cannot_lead_outside(write, regenerate, tmp_path):
    entry = ONE + '  dispatch: {CPU: "../../evil", CUDA: "..evil:x\\nimport os"}'
    write({"registry/ops.yaml": entry})
    regenerate()
    assert {name.partition("/")[0] for name in snapshot(tmp_path)} == {"registry", "generated"}
    ast.parse((tmp_path / "generated/operators.py").read_text())


def test_a_hand_edit_stops_everything_until_forced(opgen, write, regenerate):
    root = write({"registry/ops.yaml": ONE})
    regenerate()
    with (root / "generated/ops.py").open("a") as file:
        file.write("mine = 1\n")
    before = snapshot(write({"registry/more.yaml": ONE.replace("twice", "thrice")}))
    refused = opgen("generate")
    assert (refused.status, opgen("generate", "--check").status) == (2, 1)
    assert "generated/ops.py was edited by hand" in refused.err
    assert snapshot(root) == before
    assert opgen("generate", "--force").status == opgen("generate", "--check").status == 0


def test_only_opgens_own_obsolete_files_are_removed(write, regenerate):
    root = write({"registry/ops.yaml": ONE + "  autogen: twice.out"})
    regenerate()
    write({"registry/ops.yaml": ONE, "generated/mine.py": "x = 1\n"})
    regenerate()
    assert not (root / "generated/variants.py").exists()
    assert (root / "generated/mine.py").exists()


def test_converted_line_ends_are_no_edit(write, regenerate):
    root = write({"registry/ops.yaml": ONE})
    regenerate()
    for path in (root / "generated").iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert regenerate(check=True) == []


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"registry/z.yaml": "- func: f(Tensor x -> Tensor"}, r"z\.yaml:1:20: expected"),
        ({"registry/z.yaml": ONE}, "declared twice"),
        ({"registry/z.yaml": "- func: f(Tensor x, int x) -> ()"}, "two arguments of one name"),
        ({"registry/z.yaml": "- func: f(Tensor x) -> int\n  autogen: f.out"}, "no tensor"),
        ({"registry/z.yaml": "- func: a::twice.b(Tensor x) -> ()"}, "two namespaces"),
        ({"registry/z.yaml": "- func: __all__(Tensor x) -> ()"}, "own meaning"),
        ({"registry/z.yaml": "- func: f._select(Tensor x) -> ()"}, "is reserved"),
        ({"registry/z.yaml": "- func: f._routes(Tensor x) -> ()"}, "is reserved"),
        ({"kernels/broken.py": "def twice_cpu(:"}, r"broken\.py cannot be read"),
        ({"generated": "a file"}, "generated"),
    ],
)
def test_nothing_is_written_from_a_faulty_project(write, regenerate, files, message):
    root = write({"registry/ops.yaml": ONE} | files)
    before = snapshot(root)
    with pytest.raises(OpgenError, match=message):
        regenerate()
    assert snapshot(root) == before

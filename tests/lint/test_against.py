import subprocess
import sys
from pathlib import Path

import pytest

from opgen.errors import OpgenError
from opgen.schema.compatibility import breaks
from opgen.schema.parser import parse_schema
from opgen.sources.registry import read_registry

BREAKING = [
    ("(Tensor x, int n) -> int", "(Tensor x) -> int", "no longer has the argument `n`"),
    ("(Tensor x, int n) -> int", "(Tensor x, int k) -> int", "renames `n` to `k`"),
    ("(int n=1) -> int", "(int k=0, int n=1) -> int", "inserts `k` before `n`"),
    ("(*, int n=1) -> int", "(*, int k=0, int n=1) -> int", "inserts `k` before `n`"),
    ("(int n) -> int", "(int n, int k) -> int", "has the new argument `k`, with no default"),
    ("(int n, int k) -> int", "(int k, int n) -> int", "moves `k` before `n`"),
    ("(int n) -> int", "(*, int n) -> int", "takes `n` only by keyword, and took it by position"),
    ("(int n=1) -> int", "(int n=2) -> int", "changes the default of `n` from 1 to 2"),
    ("(int n=1) -> int", "(int n) -> int", "no longer has a default for `n`"),
    ("(int? n) -> int", "(int n) -> int", "changes the type of `n` from `int?` to `int`"),
    ("(Scalar n) -> int", "(float n) -> int", "changes the type of `n` from `Scalar` to `float`"),
    ("(int[2] n) -> int", "(int[] n) -> int", "changes the type of `n` from `int[2]` to `int[]`"),
    ("(Tensor x) -> ()", "(Tensor! x) -> ()", "writes `x`, which was read-only"),
    ("() -> int", "() -> (int, int)", "returns `(int, int)`, and returned `int`"),
    ("() -> Tensor", "() -> Tensor?", "returns `Tensor?`, and returned `Tensor`"),
    ("() -> (int a, int b)", "() -> (int b, int a)", "returns `(int b, int a)`, and returned"),
    ("(Tensor x) -> Tensor", "(Tensor(a) x) -> Tensor(a)", "returns `Tensor(a)`, and returned"),
]
COMPATIBLE = [
    ("(int n) -> int", "(int n, bool b=False, *, Tensor? t=None) -> int"),
    ("(int n, int[] s) -> int", "(SymInt n, SymInt[] s) -> SymInt"),
    ("(int n, float p) -> int", "(int? n, Scalar p=1) -> int"),
    ("(*, int n) -> int", "(int n) -> int"),
    ("(int[2] s=1, float p=1.0) -> int", "(int[2] s=[1, 1], float p=1.) -> int"),
    ("(int r=Mean) -> Tensor?", "(int r=1) -> Tensor"),
    ("(*, Tensor(a!) out) -> Tensor(a!)", "(*, int n=0, Tensor(a!) out) -> Tensor(a!)"),
]
# Where opgen differs from torch on purpose: the two schemas, whether it is a break, and why.
DIFFERENT = [
    ("(Tensor(a!) x) -> ()", "(Tensor(b!) x) -> ()", False, "a letter means nothing to a caller"),
    ("(Tensor(a!) x) -> ()", "(Tensor x) -> ()", False, "callers were ready for more"),
    ("(int[] s) -> ()", "(int[2] s) -> ()", False, "a size is not enforced on a list"),
    ("(int d) -> ()", "(int[1] d) -> ()", False, "a lone number is taken as a list of one"),
    ("(Tensor[] x) -> ()", "(Tensor?[] x) -> ()", False, "each old list is still taken"),
    ("() -> Tensor", "() -> Tensor y", False, "no caller used a name"),
    ("(SymInt n) -> ()", "(int n) -> ()", True, "a saved program may pass a symbolic size"),
]


def messages(old, new):
    return [found.message for found in breaks(parse_schema(f"f{old}"), parse_schema(f"f{new}"))]


@pytest.mark.parametrize(("old", "new", "message"), BREAKING)
def test_a_breaking_change_is_named_once(old, new, message):
    (found,) = messages(old, new)
    assert found.startswith(message)


@pytest.mark.parametrize(("old", "new"), COMPATIBLE)
def test_a_compatible_change_passes(old, new):
    assert messages(old, new) == []


@pytest.mark.torch
def test_torch_agrees_except_where_a_reason_is_given():
    from torch._C import parse_schema as theirs

    def torch_breaks(old, new):
        return not theirs(f"f{new}").is_backward_compatible_with(theirs(f"f{old}"))

    for old, new, *_ in BREAKING + COMPATIBLE:
        assert torch_breaks(old, new) == bool(messages(old, new)), (old, new)
    for old, new, is_break, reason in DIFFERENT:
        assert bool(messages(old, new)) == is_break != torch_breaks(old, new), reason


def commit(folder):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in (("init", "-q"), ("add", "-A"), (*identity, "commit", "-qm", "ops")):
        subprocess.run(["git", *command], cwd=folder, check=True)


def library(rest):
    return {
        "csrc/ops.cpp": f'TORCH_LIBRARY(ns, m) {{ m.def("c(Tensor x{rest}) -> Tensor"); }}',
        "ops.yaml": f"- func: ns::y(Tensor x{rest}) -> Tensor\n  autogen: y.out",
        "ext/ops.py": "@register_custom_op(op_name='ns::p')\n"
        f"def p(x: Tensor{rest and ', n: int'}) -> Tensor: ...",
    }


BROKEN = [("breaking-change", f"ns::{name}", "n") for name in ("c", "p", "y", "y.out")]


def test_every_language_is_compared_with_a_revision(lint, write, monkeypatch):
    folder = write(library(""))
    commit(folder)
    assert lint(against="HEAD").findings == []
    assert lint(library(", int n"), against="HEAD").findings == BROKEN
    monkeypatch.chdir(folder / "csrc")
    assert lint(against="HEAD").findings == BROKEN[:1]


def test_an_older_copy_is_read_at_the_same_paths(lint, write):
    write({f".old/{name}": text for name, text in library("").items()})
    assert lint(library(", int n"), against=".old").findings == BROKEN
    assert lint(paths=["csrc"], against=".old").findings == BROKEN[:1]
    assert lint(paths=["ops.yaml"], against=".old/ops.yaml").findings == BROKEN[2:]


def test_an_older_copy_among_the_paths_does_not_pass_for_todays(lint):
    files = {"old/ops.yaml": "- func: f() -> int", "ops.yaml": "- func: g(int n) -> int"}
    assert lint(files, against="old").findings == [("breaking-change", "f", None)]


def test_an_op_may_move_but_not_go(lint, write):
    folder = write(library(""))
    commit(folder)
    (folder / "ext/ops.py").unlink()
    moved = {"csrc/ops.cpp": "", "ops.yaml": "- func: ns::c(Tensor x) -> Tensor"}
    found = lint(moved, against="HEAD").json["findings"]
    assert [(each["message"], each["path"]) for each in found] == [
        ("`p` is no longer declared", "ext/ops.py"),
        ("`y` is no longer declared", "ops.yaml"),
        ("`y.out` is no longer declared", "ops.yaml"),
    ]


def test_the_last_file_may_not_go_either(lint, write):
    folder = write({"a.cpp": 'TORCH_LIBRARY(ns, m) { m.def("f() -> int"); }'})
    commit(folder)
    (folder / "a.cpp").unlink()
    assert lint(against="HEAD").findings == [("breaking-change", "ns::f", None)]


def test_an_op_that_became_unreadable_is_not_called_gone(lint, write):
    commit(write({"a.cpp": 'TORCH_LIBRARY(ns, m) { m.def("f() -> int"); }'}))
    report = lint({"a.cpp": "TORCH_LIBRARY(ns, m) { m.def(SCHEMA); }"}, against="HEAD").json
    assert report["findings"] == [] and report["notes"][-1].endswith("unreadable: ns::f")


def test_a_project_is_compared_under_its_old_settings(lint, write):
    settings = '[tool.opgen]\nnamespace = "{}"'
    folder = write({"pyproject.toml": settings.format("a"), "real.yaml": "- func: f() -> int"})
    (folder / "registry").mkdir()
    (folder / "registry/ops.yaml").symlink_to("../real.yaml")
    commit(folder)
    assert lint(paths=[], against="HEAD").findings == []
    result = lint({"pyproject.toml": settings.format("b")}, paths=[], against="HEAD")
    assert result.findings == [("breaking-change", "a::f", None)]


def test_a_change_can_be_waived_and_the_waiver_is_idle_only_under_against(lint):
    files = {
        "old.yaml": "- func: f(int n) -> int\n- func: g() -> int",
        "new.yaml": "- func: f(int k) -> int  # opgen: ignore[breaking-change(k)] announced",
        "pyproject.toml": "[[tool.opgen.waivers]]\nop='g'\nrule='breaking-change'\nreason='unused'",
    }
    report = lint(files, paths=["new.yaml"], against="old.yaml").json
    assert (report["findings"], report["waived"]) == ([], 2)
    assert lint(paths=["new.yaml"]).findings == []
    assert lint(paths=["new.yaml"], against="new.yaml").findings == [("unused-waiver", "f", "k")]


@pytest.mark.parametrize(
    ("against", "complaint"),
    [("v9", "no such file, folder or git revision"), ("--all", "no such"), ("HEAD", "both a path")],
)
def test_a_bad_revision_is_named(lint, write, against, complaint):
    commit(write({"ops.yaml": "- func: f() -> int", "HEAD": ""}))
    with pytest.raises(OpgenError, match=complaint):
        lint(against=against)


@pytest.mark.torch
def test_torch_agrees_on_its_own_releases(lint):
    """`make test-oldest-torch` installs the second release beside the first."""
    from torch._C import parse_schema as theirs

    pattern = ".venv*/lib/*/site-packages/torchgen/packaged/ATen/native/native_functions.yaml"
    files = sorted(Path(sys.prefix).parent.glob(pattern), key=lambda path: "torch24" in str(path))
    if len(files) < 2:
        pytest.skip("needs two releases of PyTorch")
    new, old = (
        {op.name: str(op.schema) for op in (*registry.ops, *registry.derived)}
        for registry in (read_registry([files[0]]), read_registry([files[-1]]))
    )
    changed = [name for name in old if name in new and old[name] != new[name]]
    refused = {n for n in changed if not theirs(new[n]).is_backward_compatible_with(theirs(old[n]))}
    result = lint(paths=[files[0]], against=str(files[-1]), select=("breaking-change",))
    assert {op for _, op, _ in result.findings} == refused | (old.keys() - new.keys())
    assert 0 < len(refused) < len(changed)

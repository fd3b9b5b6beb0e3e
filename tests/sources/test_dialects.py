import subprocess
import sys

import pytest

from opgen.sources import installed

EXECUTORCH = """
    - op: add.out
      kernels:
        - arg_meta: null
          kernel_name: ours::add_out
    - op: _to_copy.out
    - func: ours::pack.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)
      kernels:
        - arg_meta: null
          kernel_nam: ours::pack
    - op: add.out
    - op: add.outt
"""


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setattr(installed, "installed_aten", lambda: None)


@pytest.mark.torch
def test_executorch(lint):
    result = lint(EXECUTORCH)
    assert result.findings == [
        ("unknown-key", "ours::pack.out", None),
        ("duplicate-op", "aten::add.out", None),
        ("unknown-op", "aten::add.outt", None),
    ]
    assert result.messages[-1].endswith("did you mean `add.out`?")
    assert "aten::_to_copy.out" in result.ops  # torch's file has it only in `autogen`.


def test_without_torch_names_are_said_to_be_unresolved(lint, no_torch):
    report = lint(EXECUTORCH).json
    assert [finding["rule"] for finding in report["findings"]] == ["unknown-key", "duplicate-op"]
    assert report["notes"] == ["4 bare names not resolved, since torch is not installed"]


@pytest.mark.torch
def test_resolving_names_imports_nothing_heavy(write):
    script = """
import sys
from pathlib import Path
from opgen.lint.driver import Lint
from opgen.lint.request import Request
report = Lint(Request((Path("ops.yaml"),), static=True)).report()
assert [row.reason for row in report.ops] == [None]
print(*sorted({"torch", "torchgen", "numpy", "jinja2", "ruamel"} & sys.modules.keys()))
"""
    folder = write({"ops.yaml": "- op: add.out"})
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folder).strip() == b""


def test_a_backends_sections_may_each_name_an_op(lint, no_torch):
    result = lint("""
        backend: Ours
        cpp_namespace: ours
        supported:
          - abs
          - view
          - abs
        symint:
          - view
    """)
    assert result.places == [("duplicate-op", 6, 5)]
    assert result.ops == ["aten::abs", "aten::view"]


def test_a_plain_list_of_names(lint, no_torch):
    assert lint("- add.Tensor\n- aten::mul.Tensor\n- abs.default").ops == [
        "aten::add.Tensor",
        "aten::mul.Tensor",
        "aten::abs",
    ]


def test_a_lone_name_among_schemas_is_a_schema_cut_short(lint):
    result = lint("- func: f() -> int\n- func: g() -> int\n- func: not_finished")
    assert result.places == [("invalid-schema", 3, 9)]


@pytest.mark.parametrize(
    ("first", "second", "repeated"),
    [
        ("[v2.1, v2.9]", "[v2.10, newest]", False),
        ("v2.1, v2.9", "v2.2", False),
        ("[v2.1, v2.9]", "v2.2", True),
        ("all_version", "[v2.10, newest]", True),
    ],
)
def test_ascend_names_repeat_across_versions(lint, first, second, repeated):
    result = lint(f"""
        all_version: [v2.1, v2.2, v2.9, v2.10]
        official:
          - func: f(Tensor x) -> Tensor
            op_api: {first}
            structured_inherit: f.out
          - func: f(Tensor x, int n) -> Tensor
            acl_op: {second}
        symint:
          - func: f(Tensor x) -> Tensor
    """)
    assert result.findings == ([("duplicate-op", "aten::f", None)] if repeated else [])


def test_a_vendors_key_is_a_slip_in_another_dialect(lint):
    assert lint("- func: f() -> int\n  structured_inherit: Base").places == [("unknown-key", 2, 3)]


def test_torchgen_generates_nothing_for_a_composite_op_but_its_autogen_is_still_checked(lint):
    result = lint({"native_functions.yaml": "- func: f(Tensor x) -> Tensor\n  autogen: f.out, g"})
    assert (result.ops, result.places) == (["aten::f"], [("invalid-autogen", 2, 19)])


def test_files_are_one_library_unless_each_is_a_vendors(lint):
    plain, vendors = "- func: f() -> int", "- func: ns::g() -> int\n  kernels: []"
    result = lint({"a.yaml": plain, "b.yaml": plain, "c.yaml": vendors, "d.yaml": vendors})
    assert result.messages == ["`f` is declared already, at a.yaml:1"]


@pytest.mark.torch
def test_variants_of_pytorchs_file_are_those_that_torchgen_generates(opgen, native_functions):
    import torch
    from torchgen.gen import parse_native_yaml

    parsed = parse_native_yaml(str(native_functions), str(native_functions.with_name("tags.yaml")))
    theirs = [str(f.func) for f in parsed.native_functions if "generated" in f.tags]
    ours = opgen("variants", native_functions)
    assert ours.status == 0 and len(theirs) > 500
    if torch.__version__ >= "2.13":
        assert sorted(ours.out.splitlines()) == sorted(theirs)
    else:  # Older torchgen skips composite `core` ops too.
        assert set(ours.out.splitlines()) >= set(theirs)


@pytest.mark.parametrize("field", ["kernels: fused", "kernels: [a, b]", "op: Relu"])
def test_a_vendor_may_have_its_own_use_for_a_key_of_executorch(lint, field):
    result = lint(f"- func: f(Tensor self, Tensor(a!) seen) -> Tensor\n  {field}\n")
    assert result.findings == [("missing-variant", "f", "seen")]

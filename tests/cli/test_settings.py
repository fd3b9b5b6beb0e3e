"""How the settings and the command line combine."""

import subprocess
import sys

import pytest

EXTENSION = {
    "pyproject.toml": """
        [tool.opgen]
        paths = ["csrc", "ext"]
        import = ["ext"]
        torch = ["ext", "other"]
    """,
    "csrc/ext/ops.cpp": """
        TORCH_LIBRARY(other, m) {
          m.def("show(Tensor x) -> ()");  // opgen: ignore[no-effect] it prints
        }
    """,
    "ext/__init__.py": """
        import torch

        lib = torch.library.Library("ext", "DEF")
        # opgen: ignore[undeclared-mutation] scratch memory
        lib.define("solve(Tensor work) -> Tensor")
        lib.define("bump(Tensor x) -> Tensor")
        lib.define("%s(Tensor x) -> Tensor" % "hidden")
        for name in ("solve", "bump", "hidden"):
            lib.impl(name, lambda x: x.add_(1).clone(), "CPU")
            lib.impl(name, torch.clone, "Meta")
    """,
}
FLAT = {
    "registry/ops.yaml": "- func: flat(Tensor x) -> Tensor\n  autogen: flat.out\n",
    "kernels/ops.py": "def flat_cpu(x):\n    return x.copy()",
}
JSON = "--format", "json"


@pytest.mark.torch
@pytest.mark.parametrize("setting", ['torch = ["ext", "other"]', 'namespace = "ext"'])
@pytest.mark.slow
def test_a_configured_namespace_is_checked_with_its_files_and_in_full(opgen, write, setting):
    settings = EXTENSION["pyproject.toml"].replace('torch = ["ext", "other"]', setting)
    write(EXTENSION | {"pyproject.toml": settings})
    result = opgen("lint", "--torch", "ext", *JSON)
    assert result.ops == ["ext::solve", "ext::bump", "ext::hidden"]
    assert [(found["op"], found["line"]) for found in result.json["findings"]] == [
        ("ext::hidden", None),
        ("ext::bump", 6),
    ]
    assert result.json["waived"] == 1


@pytest.mark.torch
def test_another_namespace_is_checked_without_the_settings_files(opgen, write):
    write(EXTENSION | {"pyproject.toml": '[tool.opgen]\npaths = ["csrc", "ext"]'})
    result = opgen("lint", "--import", "ext", "--torch", "ext", "--op", "solve", *JSON)
    assert result.places == [("undeclared-mutation", None, None)]


@pytest.mark.torch
@pytest.mark.slow
def test_a_registrys_waivers_hold_for_its_live_ops(opgen, write):
    registry = """
        - func: solve(Tensor work) -> Tensor  # opgen: ignore[undeclared-mutation] scratch memory
        - func: absent(Tensor x) -> ()  # opgen: ignore[no-effect] it prints
    """
    settings = '[tool.opgen]\nnamespace = "ext"'
    write(EXTENSION | {"pyproject.toml": settings, "registry/ops.yaml": registry})
    result = opgen("lint", "--import", "ext", "--torch", "ext", *JSON)
    assert sorted(result.ops) == ["ext::bump", "ext::hidden", "ext::solve"]
    assert [op for _, op, _ in result.findings] == ["ext::bump", "ext::hidden"]


def test_static_with_a_namespace_reads_the_default_paths(opgen, write):
    write(EXTENSION)
    result = opgen("lint", "--static", "--torch", "ext", *JSON)
    assert (result.ops, result.findings) == (["other::show", "ext::solve", "ext::bump"], [])


@pytest.mark.parametrize("namespace", ["generated", "aten"])
def test_a_namespace_from_the_command_line_does_not_make_generated_stale(opgen, write, namespace):
    write(FLAT)
    assert opgen("generate").status == 0
    command = "lint", "--static", "--torch", namespace, "--select", "stale-generated", *JSON
    result = opgen(*command)
    assert (result.ops[0], result.findings) == (f"{namespace}::flat", [])
    write({"registry/ops.yaml": "- func: flat(Tensor x) -> Tensor"})
    assert opgen(*command).findings == [("stale-generated", None, None)]


@pytest.mark.torch
@pytest.mark.parametrize("target", ["ext", "ext.ops", "ext/ops.py"])
@pytest.mark.slow
def test_the_settings_imports_start_at_the_project(opgen, write, target):
    settings = f'[tool.opgen]\nimport = ["{target}"]\ntorch = ["ext"]'
    root = write(EXTENSION | {"pyproject.toml": settings, "ext/ops.py": ""})
    (found,) = opgen("lint", "--op", "bump", *JSON, cwd=root / "csrc").json["findings"]
    command = [sys.executable, "-c", found["reproducer"]]
    shown = subprocess.run(command, cwd=root / "csrc", capture_output=True, text=True)
    assert shown.stderr.splitlines()[-1].startswith("AssertionError")


def test_a_waiver_in_the_settings_with_no_reason_stops_the_run(opgen, write):
    write(FLAT | {"pyproject.toml": '[[tool.opgen.waivers]]\nop = "flat"\nrule = "no-effect"'})
    result = opgen("lint", "--static")
    assert result.status == 2 and "waiver 1 in [tool.opgen] has no `reason`" in result.err


def test_a_waiver_of_no_op_is_reported_only_by_a_run_of_its_namespace(opgen, write):
    waiver = '[[tool.opgen.waivers]]\nop = "{}"\nrule = "no-effect"\nreason = "it prints"\n'
    waivers = "".join(map(waiver.format, ("ns::gone", "other::gone", "gone")))
    write(FLAT | {"pyproject.toml": f'[tool.opgen]\nnamespace = "ns"\n{waivers}'})
    assert opgen("lint", "--static", *JSON).findings == []
    assert opgen("lint", *JSON).findings == [("unused-waiver", "ns::gone", None)]

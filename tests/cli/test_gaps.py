"""What a run did not check must not pass for clean."""

import json
import re

import pytest

TWICE = {
    "registry/ops.yaml": "- func: twice(Tensor x) -> Tensor\n  tags: pointwise\n",
    "kernels/ops.py": """
        import numpy as np
        from opgen.runtime import Pointwise

        def twice_cpu(x):
            if x.dtype != np.float32:
                raise TypeError("x must be float32")
            return np.asarray(x + x)

        twice_cuda = Pointwise("result = x + x;", dtypes=["float32"])
    """,
}
NO_COMPILER = {"CXX": "no-such-compiler"}
# A kernel's module is loaded in opgen's own worker, where it can plant a fault.
FAULTY_OPGEN = """
    import numpy as np
    from {module} import {owner} as owner

    def planted(self, *arguments, original=owner.{method}):
        if "unlucky" in {name}:
            raise ZeroDivisionError("planted\\nin two lines")
        return original(self, *arguments)

    owner.{method} = planted

    def flat_cpu(x):
        return {result}

    def unlucky_cpu(x):
        return np.array(x)
"""
PLACES = {
    "worker": ("opgen.fuzz.sweep", "Sweep", "_on_one_kernel", "arguments[0].schema.name"),
    "binding": ("opgen.targets.library", "ProjectLibrary", "_cuda", "arguments[0].name"),
    "sandbox": ("opgen.executor.server", "Server", "load", "arguments[0].op.name"),
}


def faulty_opgen(place, result="np.array(x)"):
    fields = dict(zip(("module", "owner", "method", "name"), PLACES[place], strict=True))
    return {
        "registry/ops.yaml": """
            - func: flat(Tensor x) -> Tensor
            - func: unlucky(Tensor x) -> Tensor
        """,
        "kernels/ops.py": FAULTY_OPGEN.format(result=result, **fields),
    }


def test_device_cuda_with_no_device_is_one_error(opgen, write):
    pytest.importorskip("cupy")
    write(TWICE)
    result = opgen("lint", "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": "-1"})
    assert (result.status, result.out) == (2, "")
    (line,) = result.err.splitlines()
    assert line.startswith("opgen: error: --device cuda: CuPy finds no CUDA device")


@pytest.mark.parametrize("place", PLACES)
def test_a_fault_in_opgen_is_one_line_and_status_2(opgen, write, place):
    write(faulty_opgen(place))
    result = opgen("lint")
    assert result.status == 2 and "checking unlucky" in result.err
    assert result.out == (
        "No errors. 1 op checked, 1 not checked (unlucky: opgen itself failed on it:"
        " ZeroDivisionError: planted in two lines (ops.py:6)).\n"
    )


def test_a_fault_in_opgen_yields_to_errors_and_to_nothing_else(opgen, write, tmp_path):
    write(faulty_opgen("worker"))
    assert opgen("lint", "--strict", "--baseline", "b.json", "--update-baseline").status == 2
    assert json.loads((tmp_path / "b.json").read_text())["ops"] == []
    (run,) = json.loads(opgen("lint", "--format", "sarif").out)["runs"]
    assert run["invocations"][0]["executionSuccessful"] is False
    write(faulty_opgen("worker", result="x.reshape(-1)"))
    assert opgen("lint").status == 1


def test_a_cuda_kernel_that_was_not_run_is_counted_and_fails_strict(opgen, write):
    write(TWICE)
    result = opgen("lint", env=NO_COMPILER)
    assert result.status == 0
    assert result.out.endswith("No errors. 1 op checked, 1 CUDA kernel not run.\n")
    strict = opgen("lint", "--strict", "--format", "json", env=NO_COMPILER)
    assert (strict.status, strict.findings) == (1, [])
    assert strict.json["ops"][0]["status"] == "checked"


@pytest.mark.usefixtures("compiler")
def test_without_nvrtc_only_a_kernel_that_the_host_rejects_fails_strict(opgen, write):
    env = {"PYTHONPATH": str(write(TWICE | {"absent/cuda.py": "raise ImportError"}) / "absent")}
    sound = opgen("lint", "--strict", env=env)
    assert sound.status == 0 and sound.out.endswith("No errors. 1 op checked.\n")
    write({"kernels/ops.py": TWICE["kernels/ops.py"].replace("x + x;", "x + zero;")})
    broken = opgen("lint", "--strict", env=env)
    assert broken.status == 1 and broken.out.endswith("1 CUDA kernel not run.\n")


@pytest.mark.slow
def test_a_baseline_accepts_a_kernel_that_was_not_run_and_no_more(opgen, write):
    write(TWICE)
    write({"report.json": opgen("lint", "--format", "json", env=NO_COMPILER).out})

    def status(*flags):
        return opgen("lint", "--strict", "--baseline", *flags, env=NO_COMPILER).status

    assert [status("b.json", "--update-baseline"), status("b.json")] == [0, 0]
    assert status("report.json") == 0
    write({"registry/ops.yaml": TWICE["registry/ops.yaml"] + "  autogen: twice.out"})
    assert status("b.json") == 1
    write(TWICE | {"kernels/ops.py": "def twice_cpu(x):\n    raise ValueError"})
    assert status("b.json") == 1


def test_a_new_project_passes_with_no_extra_and_no_compiler(opgen, write, tmp_path):
    write({f"absent/{name}.py": "raise ImportError" for name in ("torch", "cupy", "cuda")})
    env = NO_COMPILER | {"PYTHONPATH": str(tmp_path / "absent")}
    results = [opgen(command, env=env) for command in ("init", "generate", "lint")]
    assert [result.status for result in results] == [0, 0, 0]
    assert results[-1].out.endswith("5 ops checked, 3 CUDA kernels not run.\n")


def test_static_says_which_selected_rules_it_cannot_apply(opgen, write):
    write(TWICE)
    assert opgen("lint", "--static", "--select", "undeclared-mutation,no-effect").out == (
        "note: --static runs no kernel, so it cannot check for undeclared-mutation\n\n"
        "No errors. 1 op read, none run.\n"
    )
    assert opgen("lint", "--static").out == "No errors. 1 op read, none run.\n"


def test_what_has_no_schema_is_counted(opgen, write):
    write(
        {
            "ops.cpp": 'TORCH_LIBRARY(ns, m) { m.def("f(int n) -> int"); m.def("g", &g); }',
            "names.yaml": "- op: other::h.out\n- op: other::k.out",
        }
    )
    result = opgen("lint", "--static", "--strict", "ops.cpp", "names.yaml")
    assert (result.status, result.out.splitlines()[-1]) == (
        1,
        "No errors. 1 op read, none run, 1 declaration not readable, 2 bare names not resolved.",
    )


def test_a_run_that_checks_nothing_fails_unless_that_was_accepted(opgen, write):
    write(TWICE | {"kernels/ops.py": "def twice_cpu(x):\n    raise ValueError"})
    result = opgen("lint", "--format", "sarif")
    (invocation,) = json.loads(result.out)["runs"][0]["invocations"]
    assert (result.status, invocation["executionSuccessful"]) == (1, False)
    assert opgen("lint", "--skip-op", "twice").status == 0
    assert opgen("lint", "--baseline", "b.json", "--update-baseline").status == 0


@pytest.mark.torch
@pytest.mark.slow
def test_what_the_paths_or_the_build_leave_out_is_checked_or_counted(opgen, write):
    source = """
        TORCH_LIBRARY(ext, m) {
          m.def("built(Tensor x) -> Tensor");
          m.def("left(Tensor x) -> Tensor");
        }
        TORCH_LIBRARY_IMPL(ext, CUDA, m) { m.impl("left", &left); }
    """
    library = """
        import torch
        library = torch.library.Library("ext", "DEF")
        for name, kernel in {"built": torch.neg, "left": torch.neg, "more": torch.neg_}.items():
            library.define(f"{name}(Tensor x) -> Tensor")
            library.impl(name, kernel, "CPU")
        library.impl("built", torch.neg, "CUDA")
    """
    write({"csrc/ops.cpp": source, "ext.py": library})

    def rows(path):
        flags = "--import=ext", "--torch=ext", "--select=undeclared-mutation", "--format=json"
        result = opgen("lint", path, *flags)
        return result.status, [
            (r["op"], r["status"], r["cuda_was_run"]) for r in result.json["ops"]
        ]

    declared = [("ext::built", "checked", False), ("ext::left", "checked", False)]
    assert rows("csrc") == (1, [*declared, ("ext::more", "checked", None)])
    assert rows("csrc/ops.cpp") == (0, [*declared, ("ext::more", "not-checked", None)])


def test_the_slowest_ops_are_listed_beside_the_report(opgen, write):
    write(TWICE)
    result = opgen("lint", "--durations=3", "--format=json", "--select=undeclared-mutation")
    listed = re.findall(r"^ +\d+\.\d\d s  (.*)$", result.err, re.MULTILINE)
    assert listed == [row["op"] for row in result.json["ops"]] == ["twice"]

"""Every op that can run is run, however it is registered and whatever its import does."""

import pytest

LIBRARY = """
    import torch
    from torch import Tensor

    lib = torch.library.Library("odd", "DEF")

    def bumps(x):
        x.detach().add_(1)
        return x.clone()

    for key in ("Autograd", "AutogradCPU"):
        lib.define(f"under_{key}(Tensor x) -> Tensor")
        lib.impl(f"under_{key}", bumps, key)

    def fill_each(xs, y):
        for x in (*xs, y):
            x is None or x.fill_(3)

    lib.define("fill_each(Tensor(a!)?[] xs, Tensor y) -> ()")
    lib.impl("fill_each", fill_each, "CPU")

    @torch.library.custom_op("odd::sometimes_itself", mutates_args=())
    def sometimes_itself(x: Tensor, scale: float = 2.0) -> Tensor:
        return x if scale == 1 else x * scale
"""


@pytest.fixture(scope="module")
def live(opgen_on):
    flags = "--import", "library.py", "--torch", "odd", "--format", "json"
    rules = "--select", "undeclared-mutation,undeclared-alias"
    return opgen_on({"library.py": LIBRARY}, "lint", *flags, *rules)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("rule", "op", "argument"),
    [
        ("undeclared-mutation", "odd::under_Autograd", "x"),
        ("undeclared-mutation", "odd::under_AutogradCPU", "x"),
        ("undeclared-mutation", "odd::fill_each", "y"),
        ("undeclared-alias", "odd::sometimes_itself", "x"),
    ],
)
def test_a_live_op_is_run(live, rule, op, argument):
    assert [found for found in live.findings if found[1] == op] == [(rule, op, argument)]
    assert {row["status"] for row in live.json["ops"] if row["op"] == op} == {"checked"}


IMPORTS = {
    "thread_pool": """
        from concurrent.futures import ThreadPoolExecutor
        POOL = ThreadPoolExecutor(1)
        POOL.submit(int).result()
        def apply(work): POOL.submit(work).result()
    """,
    "endless_thread": """
        import threading
        threading.Thread(target=threading.Event().wait).start()
        def apply(work): work()
    """,
    "relative_path": """
        open("table.txt").read()
        def apply(work): work()
    """,
    "ignores_sigchld": """
        import signal
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        def apply(work): work()
    """,
}
WRITES = """
        def f_cpu(x):
            apply(lambda: x.fill(3))
            return x.copy()
"""
FLAGS = "--select", "undeclared-mutation,kernel-crash"


@pytest.fixture(scope="module")
def awkward_imports(opgen_on):
    files = {"table.txt": ""}
    for name, start in IMPORTS.items():
        files[f"registry/{name}.yaml"] = f"- func: {name}(Tensor x) -> Tensor"
        files[f"kernels/{name}.py"] = start + WRITES.replace("f_cpu", f"{name}_cpu")
    return opgen_on(files, "lint", "--format", "json", *FLAGS)


@pytest.mark.parametrize("op", IMPORTS)
def test_the_write_is_found_and_nothing_else(awkward_imports, op):
    found = [finding for finding in awkward_imports.findings if finding[1] == op]
    assert found == [("undeclared-mutation", op, "x")]


def test_where_there_is_no_fork(opgen, write, tmp_path, monkeypatch):
    write({"site/sitecustomize.py": "import os; del os.fork"})
    write({"registry/ops.yaml": "- func: f(Tensor x) -> Tensor"})
    write({"kernels/ops.py": "        def apply(work): work()" + WRITES})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")
    result = opgen("lint", "--format", "json", *FLAGS)
    assert result.findings == [("undeclared-mutation", "f", "x")]


def test_an_import_that_blocks_ends_the_run_and_names_the_flag(lint_kernels, write, monkeypatch):
    write({"site/sitecustomize.py": "import opgen.targets.imports as i; i._LEAST_SECONDS = 1"})
    monkeypatch.setenv("PYTHONPATH", str(write({}) / "site"), prepend=":")
    source = "import threading; threading.Event().wait()\ndef f_cpu(x): ..."
    result = lint_kernels(["f(Tensor x) -> Tensor"], source, "--timeout", "0.25")
    assert result.status == 2
    assert "cannot import kernels.ops: it did not finish within 1.5 s (see --timeout)" in result.err


def test_a_slow_first_call_names_the_flag(lint_kernels):
    source = """
        import functools, time

        def f_cpu(x, warm_up=functools.cache(lambda: time.sleep(60))):
            warm_up()
            return x.copy()
    """
    result = lint_kernels(["f(Tensor x) -> Tensor"], source, "--timeout", "0.3", *FLAGS)
    (row,) = result.json["ops"]
    assert row["status"] == "not-checked" and "(see --timeout)" in row["reason"]


@pytest.mark.parametrize("at_import", ["build()", ""])
def test_a_build_that_the_users_code_starts_is_not_timed(
    lint_kernels, write, monkeypatch, at_import
):
    write({"site/sitecustomize.py": "import opgen.targets.imports as i; i._LEAST_SECONDS = 1"})
    monkeypatch.setenv("PYTHONPATH", str(write({}) / "site"), prepend=":")
    source = f"""
        import os, time
        from opgen.emulator.extension import jit

        def build():
            if not os.path.exists(built := __file__ + ".built"):
                with jit.untimed():
                    time.sleep(3.5)
                os.mkdir(built)

        def f_cpu(x):
            build()
            return x.copy()

        {at_import}
    """
    flags = "--timeout", "0.5", "--select", "kernel-crash"
    report = lint_kernels(["f(Tensor x) -> Tensor"], source, *flags).json
    assert (report["findings"], report["ops"][0]["status"]) == ([], "checked")

"""Time `opgen lint --static` on inputs that once cost more than their size, at 1x and at 10x.

The cost of starting opgen is taken off both, so a ratio near 10 means linear growth.

    python benchmarks/growth.py [--runs N] [CASE...]
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from static_speed import Command, Cost, lint, measure

HEADER = "import torch\nfrom torch import Tensor\nlib = torch.library.Library('ns', 'DEF')\n"
WRAPPER = """
def register(name, function, mutates_args=()):
    lib.define(name + torch.library.infer_schema(function, mutates_args=mutates_args))
"""


class Case(NamedTuple):
    size: int
    files: Callable[[int], dict[str, str]]
    options: tuple[str, ...] = ()


def repeated(text: str, count: int) -> str:
    return "".join(text.replace("#N", str(n)).replace("#M", str(n + 1)) for n in range(count))


def one_file(name: str, item: str, before: str = "", after: str = "") -> Callable[[int], dict]:
    return lambda count: {name: before + repeated(item, count) + after}


def cpp_function(item: str, before: str = "", after: str = "") -> Callable[[int], dict]:
    """One op, whose function repeats some statements before it writes its argument."""
    head = """
        __global__ void k(const float* p) {}
        void launch(float* p, cudaStream_t s) { k<<<1, 1, 0, s>>>(p); }
        void g(Tensor t, bool on) { t.sum(); }
        TORCH_LIBRARY(ns, m) { m.def("f(Tensor x, int n, bool on) -> ()", f); }
        void f(Tensor x, int64_t n, bool on) {
        auto y = x; float* p = x.data_ptr<float>(); cudaStream_t s = current();
    """
    return one_file("ops.cu", f"{item}\n", head + before, f"{after} x.zero_(); }}")


SILENT = "- func: f#N(Tensor x) -> ()\n"
WAIVER = "[[tool.opgen.waivers]]\nop = 'f#N'\nrule = 'no-effect'\nreason = 'it prints'\n"
CASES = {
    "comment waivers": Case(
        1000, one_file("ops.yaml", f"# opgen: ignore[no-effect] it prints\n{SILENT}")
    ),
    "settings waivers": Case(
        1000, lambda n: {"ops.yaml": repeated(SILENT, n), "pyproject.toml": repeated(WAIVER, n)}
    ),
    "register_autograd": Case(
        300,
        one_file(
            "ops.py",
            "@torch.library.custom_op('ns::f#N', mutates_args=())\n"
            "def f#N(x: Tensor) -> Tensor: return x + 1\nf#N.register_autograd(backward)\n",
            HEADER,
        ),
    ),
    "wrapped and traced": Case(
        300,
        one_file(
            "ops.py",
            "def g#N(t): t.zero_()\ndef f#N(x: Tensor) -> None: g#N(x[1:])\nregister('f#N', f#N)\n",
            HEADER + WRAPPER,
        ),
    ),
    "refused repairs": Case(
        100,
        one_file(
            "ops.yaml",
            "- &f#N\n  func: f#N(Tensor self, Tensor! p) -> Tensor\n"
            "- <<: *f#N\n  func: g#N() -> int\n",
        ),
        ("--fix",),
    ),
    "--against": Case(
        1000,
        lambda n: {
            ".old.yaml": repeated("- func: f#N(int n) -> int\n", n),
            "ops.yaml": repeated("- func: f#N(SymInt n, int k=0) -> int\n", n),
        },
        ("--against", "project/.old.yaml"),
    ),
    "C++ statements": Case(500, cpp_function("auto v#N = y.view({#N}); v#N.sum(); y = y.t();")),
    "C++ branches": Case(500, cpp_function("if (n == #N) y = x; else if (on) g(y, on ? x : y);")),
    "C++ launches": Case(500, cpp_function("k<<<#N, 1, 0, s>>>(p + #N); launch(p, s);")),
    "C++ arms": Case(500, cpp_function("\n#if A#N\nif (n) return;\n#else\ng(x, on);\n#endif\n")),
    "C++ lambdas": Case(500, cpp_function("auto h#N = [&] { y = x.t(); }; h#N();")),
    "C++ cases": Case(500, cpp_function("case #N: y = x; break;", "switch (n) {", "}")),
    "Python table": Case(
        30_000,
        one_file("ops.py", "(#N, #M.5),\n", f"{HEADER}T = [", "]\nlib.define('f() -> int')\n"),
    ),
}


def cost(files: dict[str, str], options: tuple[str, ...], runs: int, scratch: Path) -> Cost:
    project = scratch / "project"
    project.mkdir()
    for name, text in files.items():
        (project / name).write_text(text)
    command = Command([*lint(project).arguments, *options])
    costs = [measure(command, scratch) for _ in range(runs)]
    shutil.rmtree(project)
    return min(costs, key=lambda each: each.cpu)


def compare(name: str, runs: int, scratch: Path) -> str:
    size, files, options = CASES[name]
    cost(files(1), options, 1, scratch)  # This compiles the modules that the case needs.
    base, small, large = (cost(files(n), options, runs, scratch) for n in (1, size, 10 * size))
    ratio = (large.cpu - base.cpu) / (small.cpu - base.cpu)
    return f"{name:20}{size:8}{small.cpu:10.2f}{large.cpu:10.2f}{large.mebibytes:9.0f}{ratio:7.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    given = parser.parse_args()
    print(f"{'':20}{'items':>8}{'1x CPU s':>10}{'10x CPU s':>10}{'10x MiB':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.cases:
            print(compare(name, given.runs, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import opgen

PACKAGE = Path(opgen.__file__).parent

# A part may import those in its own row and in earlier rows.
LAYERS = [
    {"errors", "writing", "dtypes", "runtime", "emulator"},
    {"schema"},
    {"effects", "sources"},
    {"codegen", "templates"},
    {"inputs"},
    {"backends"},
    {"targets"},
    {"repro"},
    {"detectors"},
    {"executor"},
    {"fuzz"},
    {"checks"},
    {"fix", "report"},
    {"lint"},
    {"watching", "pytest_plugin"},
    {"cli", "__init__", "__main__"},
]
# Only reproducers import this module, so it is in no layer.
FOR_REPRODUCERS = PACKAGE / "backends/library.py"
ENGINE = ("inputs", "detectors", "executor", "fuzz")
RANKS = {part: rank for rank, row in enumerate(LAYERS) for part in row}


def imports():
    """The part of opgen that imports, and the module that it imports."""
    for path in set(PACKAGE.rglob("*.py")) - {FOR_REPRODUCERS}:
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((part, f"{node.module}.{alias.name}") for alias in node.names)


def inner_imports():
    named = {
        (part, module.split(".")[1]) for part, module in imports() if module.startswith("opgen.")
    }
    return {(part, other) for part, other in named if other != "__version__"}


def test_a_layer_imports_only_those_above_it():
    assert {(part, other) for part, other in inner_imports() if RANKS[other] > RANKS[part]} == set()


def test_inputs_are_pure():
    outside = {module.split(".")[0] for part, module in imports() if part == "inputs"}
    assert outside.isdisjoint({"torch", "cupy", "os", "subprocess", "multiprocessing"})


def test_the_runtime_stands_apart():
    assert {other for part, other in inner_imports() if part == "runtime"} == {
        "runtime",
        "emulator",
    }


def test_generated_code_loads_no_more_of_the_emulator_than_its_faults():
    script = "import sys, generated.ops; print(*(m for m in sys.modules if 'emulator.' in m))"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=PACKAGE.parent, text=True)
    assert loaded.split() == ["opgen.emulator.faults"]


def test_click_stays_in_the_cli_and_torchgen_stays_out():
    assert {part for part, module in imports() if module.split(".")[0] == "click"} == {"cli"}
    assert not [module for _, module in imports() if module.split(".")[0] == "torchgen"]


def test_reading_loads_no_heavy_library(write):
    folder = write({"ops.yaml": "- func: f(Tensor x) -> Tensor"})
    command = [sys.executable, "-X", "importtime", "-m", "opgen", "lint", "--static", "ops.yaml"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "yaml" in loaded
    assert loaded.isdisjoint({"numpy", "torch", "cupy", "ruamel", "jinja2"})


@pytest.mark.torch
def test_no_op_is_named_in_the_search(native_functions):
    """Single words such as `sum` and `size` are also modes and argument names."""
    declared = set(re.findall(r"^- func: (\w+)", native_functions.read_text(), re.MULTILINE))
    compound = {name for name in declared if "_" in name.strip("_")}
    strings = {str(tomllib.loads((PACKAGE / "inputs/hints.toml").read_text()))}
    for path in (path for part in ENGINE for path in (PACKAGE / part).rglob("*.py")):
        constants = (
            n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.Constant)
        )
        strings |= {str(constant.value) for constant in constants}
    assert compound.isdisjoint(re.findall(r"\w+", " ".join(strings)))


def test_the_engine_imports_ml_dtypes_only_for_numpy_kernels():
    script = "import sys, opgen.lint.running; print('ml_dtypes' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"

import json
import subprocess
import sys

import pytest

# One import of the library for all scripts; each then runs in a process of its own.
RUNNER = """
import json, os, sys, warnings
warnings.simplefilter("ignore")
scripts = json.load(sys.stdin)
if any("import torch" in script for script in scripts):
    import torch._dynamo
verdicts = []
for script in scripts:
    if not (pid := os.fork()):
        os.dup2(2, 1)
        try:
            exec(script, {"__name__": "__main__"})
        except AssertionError:
            os._exit(1)
        except BaseException:
            import traceback
            traceback.print_exc()
            os._exit(2)
        os._exit(0)
    verdicts.append(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
print(json.dumps([{0: "passes", 1: "fails"}.get(code, "breaks") for code in verdicts]))
"""


@pytest.fixture(scope="session")
def run_scripts(tmp_path_factory):
    """Whether each script `passes`, `fails` on an assert, or `breaks` some other way."""

    def run(scripts):
        done = subprocess.run(
            [sys.executable, "-B", "-c", RUNNER],
            input=json.dumps(list(scripts)),
            stdout=subprocess.PIPE,
            text=True,
            cwd=tmp_path_factory.mktemp("scripts"),
            check=True,
        )
        return json.loads(done.stdout)

    return run


@pytest.fixture
def lint_kernels(opgen, write):
    """Lint a NumPy project of these schemas and this kernel source; return the JSON report."""

    def lint(schemas, source, *flags):
        registry = "".join(f"- func: {schema}\n" for schema in schemas)
        write({"registry/ops.yaml": registry, "kernels/ops.py": source})
        ignored = "--ignore", "missing-variant,unused-kernel"
        return opgen("lint", "--format", "json", *ignored, *flags)

    return lint

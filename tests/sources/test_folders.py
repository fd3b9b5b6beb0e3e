import re
import subprocess
from pathlib import Path

import pytest
import yaml

from opgen.errors import OpgenError
from opgen.sources.files import CPP_SUFFIXES, PYTHON_SUFFIXES, YAML_SUFFIXES

OP = "- func: {}() -> int\n".format


def test_other_yaml_is_passed_over(lint):
    result = lint(
        {
            "ops.yaml": OP("ours"),
            "patch.yaml": "- op: replace\n  path: /a\n- op: replace\n  path: /b",
            "chart.yaml": "{{- if .Values.x }}\n\tbroken: [",
            "tasks.yaml": "setup:\n  - func: fetch source",
            "words.yaml": "- apple\n- notes.txt\n- apple",
            "derivatives.yaml": "- name: abs(Tensor self) -> Tensor\n  self: grad",
        }
    )
    assert (result.findings, result.ops) == ([], ["ours"])


def test_broken_yaml_that_declares_ops_is_not(lint):
    assert lint({"a/ops.yml": OP("f") + "\ttags: core"}).places == [("invalid-yaml", 2, 1)]


@pytest.mark.parametrize("is_repository", [True, False])
def test_what_git_ignores_is_passed_over(lint, write, is_repository):
    folder = write(
        {
            ".gitignore": "build/\n*_gen.yaml\n",
            "src/ops.yaml": OP("kept"),
            "src/ops_gen.yaml": OP("ignored"),
            "build/ops.yaml": OP("built"),
            "env/pyvenv.cfg": "",
            "env/lib/ops.yaml": OP("installed"),
            ".cache/ops.yaml": OP("hidden"),
        }
    )
    if is_repository:
        subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    assert lint().ops == ["kept"]
    assert lint(paths=["build", "src/ops_gen.yaml"]).ops == ["built", "ignored"]


def test_links_neither_loop_nor_repeat(lint, write):
    folder = write({"a/ops.yaml": OP("f")})
    (folder / "a/loop").symlink_to(folder)
    (folder / "same.yaml").symlink_to("a/ops.yaml")
    (folder / "dangling.yaml").symlink_to("nowhere")
    result = lint(paths=[".", "a", "a/ops.yaml"])
    assert (result.findings, result.ops) == ([], ["f"])


def test_one_file_of_a_registry_is_judged_with_the_others(lint):
    files = {
        "registry/a.yaml": OP("f") + "- func: broken(",
        "registry/b.yaml": OP("f"),
        "pyproject.toml": '[tool.opgen]\nnamespace = "ns"',
    }
    result = lint(files, paths=["registry/b.yaml"])
    assert (result.findings, result.ops) == ([("duplicate-op", "ns::f", None)], ["ns::f"])


def test_projects_in_one_folder_stay_apart(lint):
    files = {f"{name}/registry/ops.yaml": OP("f") for name in "ab"}
    files |= {f"{name}/pyproject.toml": "[tool.opgen]" for name in "ab"}
    assert lint(files).findings == []


def test_settings_say_what_to_read_from_any_folder(opgen, write):
    folder = write(
        {
            "pyproject.toml": '[tool.opgen]\npaths="csrc"\nexclude=["*/vendor"]\nstrict=true',
            "csrc/ops.cpp": 'm.def("ns::f(Tensor x) -> ()");',
            "csrc/vendor/ops.cpp": 'm.def("ns::g(Tensor x) -> ()");',
            "docs/index.md": "",
        }
    )
    result = opgen("lint", "--static", "--format", "json", cwd=folder / "docs")
    assert (result.status, result.ops) == (1, ["ns::f"])
    assert result.json["findings"][0]["path"] == "../csrc/ops.cpp"


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("namespcae = 'a'", "did you mean `namespace`"),
        ("namespace = 'a b'", "must be an identifier"),
        ("paths = [1]", "a list of strings"),
        ("timeout = true", "a number of seconds"),
        ("timeout = 0", "positive"),
        ("generated = '..'", "inside the project"),
        ("version = 2", "must be 1"),
        ("select = ['no-efect']", "did you mean `no-effect`"),
        ("paths = ", "line 2"),
        ("waivers = [{op = 'f', rule = 'no-effect'}]", "waiver 1 in .* has no `reason`"),
    ],
)
def test_a_bad_setting_is_named(lint, setting, complaint):
    with pytest.raises(OpgenError, match=complaint):
        lint({"pyproject.toml": f"[tool.opgen]\n{setting}\n", "ops.yaml": OP("f")})


@pytest.mark.parametrize("lead", [">-  # folded\n    ", "!!str ", "# below\n    "])
def test_a_file_is_recognised_whatever_precedes_its_schema(lint, lead):
    assert lint({"ops.yaml": f"- func: {lead}f(Tensor x) -> Tensor\n"}).ops == ["f"]


@pytest.mark.parametrize(
    "text",
    [
        'steps:\n- func: print("hi")\n- func: np.mean(x)\n  note: a -> b\n',
        "- result.stdout\n- job.timeout\n",
        "{% if debug %}\n- run.stdout\n{% endif %}\n",
    ],
)
def test_calls_and_attributes_in_other_yaml_are_no_ops(lint, text):
    result = lint({"tasks.yaml": text})
    assert (result.findings, result.ops) == ([], [])


def test_the_lint_hooks_run_for_every_kind_of_file_that_is_read():
    hooks = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    patterns = [hook["files"] for hook in hooks if hook["entry"].startswith("opgen lint")]
    assert len(patterns) == 2
    for suffix in YAML_SUFFIXES | PYTHON_SUFFIXES | CPP_SUFFIXES:
        assert all(re.search(pattern, f"ops{suffix}") for pattern in patterns), suffix


def test_a_file_whose_only_schema_is_spelt_as_python_is_reported(lint):
    assert lint({"ops.yaml": "- func: f(x: Tensor) -> Tensor\n"}).places == [
        ("invalid-yaml", 1, 12)
    ]

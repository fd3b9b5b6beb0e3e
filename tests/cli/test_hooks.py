"""When the hooks run and what they show, under real pre-commit and the opgen of this checkout."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

MANIFEST = Path(__file__).parents[2] / ".pre-commit-hooks.yaml"


def test_a_commit_that_only_deletes_a_file_is_checked_and_its_warnings_are_shown(write):
    pytest.importorskip("pre_commit")
    (hook,) = (h for h in yaml.safe_load(MANIFEST.read_text()) if h["id"] == "opgen-static")
    hook |= {"language": "system", "entry": f"{shlex.quote(sys.executable)} -m {hook['entry']}"}
    config = yaml.safe_dump({"repos": [{"repo": "local", "hooks": [hook]}]})
    files = {"a.yaml": "- func: f(Tensor x) -> ()", "b.yaml": "- func: g() -> int"}
    folder = write({".pre-commit-config.yaml": config, **files})
    environment = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    environment["PRE_COMMIT_HOME"] = str(folder / ".home")

    def run(*command):
        return subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, check=True
        )

    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.com"
    for arguments in (["init"], ["add", "."], ["commit", "-m", "all"], ["rm", "b.yaml"]):
        run(*git, *arguments)
    shown = run(sys.executable, "-m", "pre_commit", "run").stdout
    assert "Passed" in shown and "warning[no-effect]" in shown and "1 op read" in shown

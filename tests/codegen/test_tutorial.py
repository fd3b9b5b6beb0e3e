"""docs/tutorial.md, followed block by block."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"


@pytest.mark.usefixtures("compiler", "nvrtc")
@pytest.mark.slow
def test_the_tutorial_does_what_it_says(opgen, write, tmp_path):
    pytest.importorskip("torch")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    assert len(blocks) > 5
    written = set()
    for language, text in blocks:
        if language == "console":
            for command, *shown in map(str.splitlines, text.split("$ ")[1:]):
                result = opgen(*shlex.split(command)[1:])
                assert result.status == any(line.startswith("error") for line in shown), result
                for line in shown:
                    assert line in result.out
        elif named := re.match(r"# (\S+/\S+)\n", text):
            written.add(write({named[1]: text}) / named[1])
        elif language == "diff":
            old, new = (line[1:] for line in text.splitlines())
            (path,) = [path for path in written if old in path.read_text()]
            path.write_text(path.read_text().replace(old, new))
        else:
            subprocess.run([sys.executable, "-c", text], cwd=tmp_path, check=True)

import os
import subprocess

import pytest

from opgen.errors import OpgenError
from opgen.lint.driver import Lint
from opgen.lint.request import Request

FAULTY, FIXED = "- func: f(int! n) -> int\n", "- func: f(int n) -> int\n"


def test_links_and_modes_survive(lint, write):
    folder = write({"real/ops.yaml": FAULTY})
    (folder / "real/ops.yaml").chmod(0o640)
    (folder / "link.yaml").symlink_to("real/ops.yaml")
    lint(paths=["link.yaml"], fix=True)
    assert (folder / "link.yaml").is_symlink()
    assert (folder / "real/ops.yaml").read_text() == FIXED
    assert (folder / "real/ops.yaml").stat().st_mode & 0o777 == 0o640


def test_a_file_with_nothing_to_fix_is_not_touched(lint, write):
    path = write({"ops.yaml": FIXED}) / "ops.yaml"
    before = path.stat()
    lint(fix=True)
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_one_read_only_file_leaves_all_as_they_were(lint, write, monkeypatch):
    folder = write({"a.yaml": FAULTY, "b.yaml": FAULTY.replace("f(", "g(")})
    (folder / "b.yaml").chmod(0o444)
    if os.access(folder / "b.yaml", os.W_OK):  # Root may write any file, so answer as for others.
        monkeypatch.setattr(os, "access", lambda path, mode: bool(os.stat(path).st_mode & 0o200))
    with pytest.raises(OpgenError, match=r"b\.yaml is read-only"):
        lint(fix=True)
    assert (folder / "a.yaml").read_text() == FAULTY
    assert sorted(path.name for path in folder.iterdir()) == ["a.yaml", "b.yaml"]


def test_an_edit_made_meanwhile_is_not_overwritten(write):
    folder = write({"a.yaml": FAULTY, "b.yaml": FAULTY.replace("f(", "g(")})
    fixes, path = Lint(Request((folder,), static=True)).fix(), folder / "b.yaml"
    path.write_text(FAULTY + "# mine\n")
    with pytest.raises(OpgenError, match="changed while opgen ran"):
        fixes.write()
    assert {file.name: file.read_text() for file in folder.iterdir()} == {
        "a.yaml": FAULTY,
        "b.yaml": FAULTY + "# mine\n",
    }


@pytest.mark.parametrize(
    "data", [FAULTY.encode(), b"\xef\xbb\xbf# a\r\n" + FAULTY.strip().encode()]
)
def test_the_diff_is_a_patch_that_makes_the_fix(opgen, write, data):
    folder = write({"a/ops.yaml": data})
    result = opgen("lint", "--static", "a", "--diff")
    assert (folder / "a/ops.yaml").read_bytes() == data
    assert result.err == "--fix would repair 1 of 1 finding, in 1 file.\n"
    subprocess.run(["git", "apply"], input=result.out.encode(), cwd=folder, check=True)
    assert (folder / "a/ops.yaml").read_bytes() == data.replace(b"!", b"")

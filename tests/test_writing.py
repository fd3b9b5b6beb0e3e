import os
import signal
import subprocess
import sys

import pytest

from opgen.errors import OpgenError
from opgen.writing import OutputFile, write_files


def tree(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def run(folder, script):
    prelude = "import os, signal\nfrom pathlib import Path\nfrom opgen.writing import write_files\n"
    command = [sys.executable, "-B", "-c", prelude + script]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_files_are_replaced_created_and_removed(write):
    folder = write({"old": b"1", "gone": b"2"})
    write_files({folder / "old": b"3", folder / "gone": None, folder / "a/b/new": b"4"})
    assert tree(folder) == {"old": b"3", "a": None, "a/b": None, "a/b/new": b"4"}


def test_a_full_disk_leaves_nothing_behind(write):
    folder = write({"old": b"1"})
    done = run(
        folder,
        "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
        "write_files({Path('old'): b'2', Path('a/small'): b'3', Path('a/b/big'): bytes(200)})",
    )
    assert "cannot write a/b/big: File too large" in done.stderr
    assert tree(folder) == {"old": b"1"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_between_two_renames_waits_for_the_second(write, number):
    folder = write({"a": b"1", "b": b"1"})
    done = run(
        folder,
        "signal.signal(signal.SIGINT, signal.default_int_handler)\nrename = os.replace\n"
        f"os.replace = lambda *paths: (rename(*paths), os.kill(os.getpid(), {int(number)}))\n"
        "write_files({Path('a'): b'2', Path('b'): b'2'})",
    )
    assert done.returncode == -number
    assert tree(folder) == {"a": b"2", "b": b"2"}


def test_a_rename_that_fails_takes_back_the_earlier_ones(write, monkeypatch):
    folder, rename = write({"a": b"1", "gone": b"1", "locked": b"1"}), os.replace

    def replace(source, target):
        if target.name == "locked":
            raise PermissionError(13, "Permission denied")
        rename(source, target)

    monkeypatch.setattr(os, "replace", replace)
    before = tree(folder)
    files = {"a": b"2", "gone": None, "sub/new": b"2", "locked": b"2"}
    with pytest.raises(OpgenError, match="locked: Permission denied"):
        write_files({folder / name: data for name, data in files.items()})
    assert tree(folder) == before


def test_a_link_is_followed_only_on_request_and_never_for_a_new_file(write):
    folder = write({"real": b"1"})
    link = folder / "link"
    link.symlink_to("real")
    with pytest.raises(OpgenError, match="exists already"):
        write_files({link: b"2"}, new=[link])
    write_files({link: b"3"}, follow_links=True)
    write_files({link: b"4"})
    assert tree(folder) == {"real": b"3", "link": b"4"}


def test_a_save_while_files_are_staged_is_kept(write, monkeypatch):
    folder, sync = write({"a": b"1", "b": b"1"}), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (sync(file), saves.pop(0)()))
    saves = [list, lambda: (folder / "b").write_bytes(b"mine"), list]
    paths = [folder / "a", folder / "b"]
    with pytest.raises(OpgenError, match="b changed while opgen ran"):
        write_files(dict.fromkeys(paths, b"2"), as_read=dict.fromkeys(paths, b"1"))
    assert tree(folder) == {"a": b"1", "b": b"mine"}


def test_an_output_file_replaces_only_its_own_kind_as_it_found_it(write):
    folder = write({"other": b"notes", "blank": b"\n", "own": b"1"})
    with pytest.raises(OpgenError, match="other is not a number, so it was left as it is"):
        OutputFile(folder / "other", "a number", bytes.isdigit)
    blank, own, new = (OutputFile(folder / n, "", bytes.isdigit) for n in ("blank", "own", "new"))
    blank.write(b"2")
    for file in (own, new):
        file.path.write_bytes(b"3")
        with pytest.raises(OpgenError, match="changed while opgen ran"):
            file.write(b"2")
    assert tree(folder) == {"other": b"notes", "blank": b"2", "own": b"3", "new": b"3"}

"""The declarations as they were: at a git revision, or in an older file or folder."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opgen.errors import OpgenError
from opgen.sources.files import is_source
from opgen.sources.git import git, repository_root
from opgen.sources.project import Project, absolute, as_shown, find_project, load_project
from opgen.sources.workspace import Unit, default_paths, read_units

_LINK_MODE = b"120000"


@dataclass(frozen=True)
class Earlier:
    """The declarations of an earlier version, which reports call `label`.

    What was at `old_root` is now at `root`.
    """

    label: str
    units: Sequence[Unit]
    old_root: Path
    root: Path

    def is_copy(self, path: Path) -> bool:
        """Whether a file of today's paths is in fact part of an older copy that lies among them."""
        return self.root in self.old_root.parents and absolute(path).is_relative_to(self.old_root)

    def path_today(self, path: Path) -> Path:
        path = absolute(path)
        is_inside = path.is_relative_to(self.old_root)
        return as_shown(self.root / path.relative_to(self.old_root) if is_inside else path)


def read_earlier(
    against: str, paths: Sequence[Path], settings: Project | None, namespace: str
) -> Earlier:
    """Read what `--against` names. With no `paths`, it is read by its own settings."""
    start = absolute(paths[0] if paths or not settings else settings.root)
    root = repository_root(start)
    commit = _commit(root, against) if root else None
    if os.path.exists(against):
        if commit:
            raise OpgenError(
                f"--against {against} is both a path and a git revision;"
                f" write ./{against} or {against}^0"
            )
        return _read_path(against, paths, settings, namespace)
    if not (root and commit):
        hint = "in CI, fetch it first" if root else f"{as_shown(start)} is in no git repository"
        raise OpgenError(f"--against {against}: no such file, folder or git revision; {hint}")
    with tempfile.TemporaryDirectory(prefix="opgen-") as scratch:
        old_root = Path(scratch).resolve()
        (old_root / ".git").mkdir()  # The search for settings ends here.
        _export(root, commit, old_root, lambda path: path.name == "pyproject.toml")
        old_settings = _moved_settings(settings, root, old_root)
        wanted = [_moved(path, root, old_root) for path in paths or default_paths(settings)]
        if old_settings and not paths:
            wanted += (*old_settings.registry, *old_settings.paths)
        whole = {*wanted, *(old_settings.registry if old_settings else ())}
        _export(root, commit, old_root, lambda path: path in whole or _is_within(path, whole))
        present = [path for path in dict.fromkeys(wanted) if path.exists()]
        units = read_units(present, old_settings, namespace) if present else []
    return Earlier(against, units, old_root, root)


def _read_path(
    against: str, paths: Sequence[Path], settings: Project | None, namespace: str
) -> Earlier:
    """Read an older file or folder.

    An older checkout is read at the same paths as this one, if it has them all.
    """
    old, here = absolute(Path(against)), settings.root if settings and not paths else Path.cwd()
    current = list(map(absolute, paths or default_paths(settings)))
    inner = [path.relative_to(here) for path in current if path.is_relative_to(here)]
    own = find_project(old)
    if len(inner) == len(current) and all((old / path).exists() for path in inner):
        wanted, root = [old / path for path in inner], here
    else:
        wanted, root = [old], current[0] if len(current) == 1 else here
    if settings and (not own or own.root == settings.root):
        # A copy has no settings of its own, and is read as the files that it is a copy of.
        is_listed = any(map(root.is_relative_to, (*settings.registry, *settings.paths)))
        namespace = namespace or (settings.namespace if is_listed or not paths else "")
        own = replace(settings, root=old, paths=(), registry=(), generated=old / "generated")
    return Earlier(against, read_units(list(map(as_shown, wanted)), own, namespace), old, root)


def _moved(path: Path, root: Path, old_root: Path) -> Path:
    real = absolute(path)
    real = real if real.is_relative_to(root) else real.resolve()
    if not real.is_relative_to(root):
        raise OpgenError(f"--against needs its paths in one repository, and {path} is outside it")
    return old_root / real.relative_to(root)


def _moved_settings(settings: Project | None, root: Path, old_root: Path) -> Project | None:
    """The project as it was, but for what it excludes and its wrappers, which are today's."""
    if not (settings and settings.root.resolve().is_relative_to(root)):
        return None
    old = load_project(_moved(settings.root, root, old_root))
    return replace(old, exclude=settings.exclude, wrappers=settings.wrappers)


def _is_within(path: Path, folders: set[Path]) -> bool:
    return is_source(path) and not folders.isdisjoint(path.parents)


def _commit(root: Path, revision: str) -> str | None:
    done = git(
        root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
    )
    return done.stdout.decode().strip() if done and not done.returncode else None


def _export(root: Path, commit: str, folder: Path, is_wanted: Callable[[Path], bool]) -> None:
    """Write the commit's files out. A checkout would run the repository's filters and hooks."""
    blobs = {
        folder / name: blob
        for name, blob in _listing(root, commit)
        if is_wanted(folder / name) and not (folder / name).exists()
    }
    # git follows a link inside the commit itself, when it is asked by path.
    output = io.BytesIO(
        _run(root, "cat-file", "--batch", "--follow-symlinks", stdin=b"".join(blobs.values()))
    )
    for path in blobs:
        *words, size = output.readline().split()
        data = output.read(int(size) + 1)[:-1] if size.isdigit() else None
        if data is None:
            raise OpgenError(f"git has no copy of {path.relative_to(folder)} at {commit[:12]}")
        if words[-1] == b"blob":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)


def _listing(root: Path, commit: str) -> Iterator[tuple[Path, bytes]]:
    """Each file of the commit, and the line that asks `git cat-file` for it."""
    for line in filter(None, _run(root, "ls-tree", "-r", "-z", commit).split(b"\0")):
        details, _, name = line.partition(b"\t")
        mode, kind, blob = details.split()
        path = Path(os.fsdecode(name))
        if kind == b"blob" and not path.is_absolute() and os.pardir not in path.parts:
            by_path = mode == _LINK_MODE and b"\n" not in name
            yield path, (commit.encode() + b":" + name if by_path else blob) + b"\n"


def _run(root: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    done = git(root, *arguments, stdin=stdin)
    if not done or done.returncode:
        reason = done.stderr.decode(errors="replace").strip() if done else "it cannot be started"
        raise OpgenError(f"git {arguments[0]} failed: {reason}")
    return done.stdout

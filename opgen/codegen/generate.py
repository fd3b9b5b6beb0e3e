"""`opgen generate`: bring `generated/` up to date, and add the stubs that `kernels/` lacks."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from opgen.codegen import checksum
from opgen.codegen.catalogue import Catalogue
from opgen.codegen.package import render_package
from opgen.codegen.stubs import render_stubs
from opgen.errors import OpgenError
from opgen.sources.project import Project, as_shown
from opgen.sources.registry import Registry
from opgen.writing import write_files


class Reason(StrEnum):
    MISSING = "is missing"
    OUTDATED = "is out of date"
    OBSOLETE = "is no longer generated"
    EDITED = "was edited by hand"
    NO_STUB = "is a stub that is not written yet"


@dataclass(frozen=True)
class StaleFile:
    """A file that is not as it should be.

    `text` is what it should hold and `found` what it does hold, each None for no file.
    """

    path: Path
    reason: Reason
    text: str | None
    found: bytes | None = None

    def __str__(self) -> str:
        return f"{as_shown(self.path)} {self.reason}"

    @property
    def done(self) -> str:
        """What to tell the user once the change is made."""
        if self.reason is Reason.NO_STUB:
            return f"wrote {as_shown(self.path)}, for you to fill in"
        return f"{'removed' if self.text is None else 'wrote'} {as_shown(self.path)}"


def generate(registry: Registry, *, check: bool = False, force: bool = False) -> list[StaleFile]:
    """Write the files, and return the changes made. With `check`, only return those due."""
    project = registry.project
    if project is None:
        raise OpgenError("there is no project here; `opgen init` starts one")
    _check_folders(project)
    catalogue = Catalogue(registry)
    try:
        changes = stale_files(catalogue, project)
        for path, text in render_stubs(catalogue, project.kernels).items():
            reason = Reason.MISSING if path.name == "__init__.py" else Reason.NO_STUB
            changes.append(StaleFile(path, reason, text))
        if not check:
            edited = [str(change) for change in changes if change.reason is Reason.EDITED]
            if edited and not force:
                advice = "nothing was written; move the edit elsewhere, or discard it with --force"
                raise OpgenError("; ".join([*edited, advice]))
            _apply(changes, project)
    except OSError as error:
        path = as_shown(Path(error.filename or project.generated))
        raise OpgenError(f"{path}: {error.strerror}") from error
    return changes


def stale_files(catalogue: Catalogue, project: Project) -> list[StaleFile]:
    """How `generated/` differs from what it should be. Others' files in it are left alone."""
    wanted = {
        project.generated / name: checksum.stamped(text)
        for name, text in render_package(catalogue, project).items()
    }
    changes = []
    for path in sorted({*wanted, *project.generated.glob("*.py")}):
        found = path.read_bytes() if path.is_file() else None
        # Read with any line ends, since git may have converted them.
        present = None if found is None else re.sub(r"\r\n?", "\n", found.decode(errors="replace"))
        if present is None and path.is_dir() and path in wanted:
            raise OpgenError(f"{as_shown(path)} is a folder, where a generated file belongs")
        if reason := _reason(present, wanted.get(path)):
            changes.append(StaleFile(path, reason, wanted.get(path), found))
    return changes


def _reason(present: str | None, wanted: str | None) -> Reason | None:
    if present == wanted:
        return None
    if present is None:
        return Reason.MISSING
    if wanted is None and not checksum.is_ours(present):
        return None
    if present.strip() and not checksum.is_intact(present):
        return Reason.EDITED
    return Reason.OBSOLETE if wanted is None else Reason.OUTDATED


def _apply(changes: list[StaleFile], project: Project) -> None:
    """Write `generated/` and the stubs together, so that a failure leaves both as they were."""
    files = {as_shown(c.path): None if c.text is None else c.text.encode() for c in changes}
    stubs = {as_shown(c.path) for c in changes if c.path.parent == project.kernels}
    write_files(files, new=stubs, as_read={as_shown(c.path): c.found for c in changes})


def _check_folders(project: Project) -> None:
    kernels, generated = project.kernels.resolve(), project.generated.resolve()
    if kernels.is_relative_to(generated) or generated.is_relative_to(kernels):
        raise OpgenError("`kernels` and `generated` must be separate folders, neither in the other")

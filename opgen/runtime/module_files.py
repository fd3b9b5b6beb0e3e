"""A library's Python files, on disk or in the zip archive that it is imported from."""

from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from zipimport import zipimporter


class ModuleFiles:
    """The files on disk."""

    def under(self, folder: Path) -> list[Path]:
        return [path for path in folder.rglob("*.py") if path.is_file()]

    def read(self, path: Path) -> bytes:
        return path.read_bytes()

    def is_package(self, folder: Path) -> bool:
        return (folder / "__init__.py").exists()

    def package_spec(self, name: str, folder: Path) -> ModuleSpec:
        """How to import the package in `folder`, under any name."""
        spec = spec_from_file_location(name, folder / "__init__.py")
        assert spec
        return spec


class ZippedFiles(ModuleFiles):
    """The files of an archive, by paths that lead through it, as `__file__` does."""

    def __init__(self, archive: Path, members: list[str]) -> None:
        self._importer = zipimporter(str(archive))
        self._paths = {archive / name for name in members if name.endswith(".py")}

    def under(self, folder: Path) -> list[Path]:
        return [path for path in self._paths if path.is_relative_to(folder)]

    def read(self, path: Path) -> bytes:
        return self._importer.get_data(str(path))

    def is_package(self, folder: Path) -> bool:
        return folder / "__init__.py" in self._paths

    def package_spec(self, name: str, folder: Path) -> ModuleSpec:
        importer = self._importer

        # The importer itself loads a package only under its folder's name.
        class Loader(SourceFileLoader):
            def get_data(self, path: str) -> bytes:
                return importer.get_data(path)

        init = str(folder / "__init__.py")
        spec = spec_from_file_location(name, init, loader=Loader(name, init))
        assert spec
        return spec


def module_files(folder: Path) -> ModuleFiles:
    """What holds the files of `folder`."""
    archive = next((parent for parent in folder.parents if parent.is_file()), None)
    if archive is not None:
        import zipfile

        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as opened:
                return ZippedFiles(archive, opened.namelist())
    return ModuleFiles()

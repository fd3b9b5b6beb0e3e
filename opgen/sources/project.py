"""A project: its folders, and the settings in `[tool.opgen]`."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from opgen.emulator.extension.spec import Extension, is_dotted_name
from opgen.emulator.gpus import DEFAULT_GPU, DEVICES, EMULATED, GPUS
from opgen.errors import OpgenError
from opgen.sources.decoding import read_file
from opgen.sources.files import YAML_SUFFIXES, suffix_of
from opgen.sources.spelling import did_you_mean
from opgen.sources.text import SourceFile, UnreadableError
from opgen.sources.wrappers import Wrapper, parse_wrapper

SETTINGS_VERSION = 1

_KEYS = frozenset(
    {"version", "namespace", "registry", "kernels", "generated", "paths", "exclude", "import"}
    | {"torch", "samples", "timeout", "select", "ignore", "strict", "baseline", "waivers"}
    | {"wrappers", "extend-select", "skip-op", "function", "device", "gpu", "extensions"}
)
_EXTENSION_KEYS = frozenset({"name", "sources", "include-dirs", "defines"})


@dataclass(frozen=True)
class Project:
    """A project's folders and settings.

    Every path is absolute, but those in `imports` start at `root`. `paths` are what lint reads by
    default, beside `registry`.
    """

    root: Path
    registry: tuple[Path, ...]
    kernels: Path
    generated: Path
    namespace: str = ""
    paths: tuple[Path, ...] = ()
    exclude: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    torch: tuple[str, ...] = ()
    samples: tuple[Path, ...] = ()
    timeout: float | None = None
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    strict: bool = False
    baseline: Path | None = None
    waivers: tuple[Mapping[str, Any], ...] = ()
    wrappers: tuple[Wrapper, ...] = ()
    settings_file: SourceFile | None = None
    extend_select: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    device: str = "cpu"
    gpu: str = DEFAULT_GPU
    extensions: tuple[Extension, ...] = ()
    functions: tuple[str, ...] = ()

    def holds(self, path: Path) -> bool:
        return absolute(path).is_relative_to(self.root)

    def owns(self, path: Path) -> bool:
        """Whether the file belongs to the registry from which this project generates."""
        path = absolute(path)
        return is_registry_file(path) and any(map(path.is_relative_to, self.registry))


def find_project(start: Path) -> Project | None:
    """The nearest project at or above `start`, within its git repository."""
    start = absolute(start)
    for folder in (start, *start.parents):
        file, table = _read_settings(folder)
        if table is not None or _has_registry(folder, is_start=folder == start):
            return _Settings(folder, file, table or {}).project()
        if os.path.exists(folder / ".git"):
            break
    return None


def load_project(root: Path) -> Project:
    """The project in `root`, with the defaults if that folder has no settings."""
    file, table = _read_settings(absolute(root))
    return _Settings(absolute(root), file, table or {}).project()


def is_registry_file(path: Path) -> bool:
    """Whether the file is YAML that may declare ops.

    As in PyTorch, `tags.yaml` lists tags and no ops.
    """
    return suffix_of(path) in YAML_SUFFIXES and path.name != "tags.yaml"


def absolute(path: Path) -> Path:
    """The absolute path, with its links kept: a file linked into a registry belongs to it."""
    return Path(os.path.abspath(path))


def as_shown(path: Path) -> Path:
    """The path as a user in the current folder would type it."""
    try:
        return Path(os.path.relpath(path))
    except ValueError:  # On another drive.
        return path


def _has_registry(folder: Path, *, is_start: bool) -> bool:
    registry = folder / "registry"
    if not os.path.isdir(registry) or not (is_start or os.path.isdir(folder / "kernels")):
        return False
    return any(map(is_registry_file, registry.rglob("*")))


def _read_settings(folder: Path) -> tuple[SourceFile | None, dict[str, Any] | None]:
    path = folder / "pyproject.toml"
    if not os.path.isfile(path):
        return None, None
    import tomllib

    try:
        file = read_file(as_shown(path))
        if "opgen" not in file.text:  # Faults in other tools' settings are not ours to report.
            return None, None
        tools = tomllib.loads(file.text).get("tool")
    except (tomllib.TOMLDecodeError, UnreadableError, RecursionError) as error:
        raise OpgenError(f"{as_shown(path)}: {error}") from error
    table = tools.get("opgen") if isinstance(tools, dict) else None
    if not isinstance(table, dict | None):
        raise OpgenError(f"{file.path}: `tool.opgen` must be a table")
    return file, table


class _Settings(NamedTuple):
    """Validates the `[tool.opgen]` table, and turns it into a `Project`."""

    root: Path
    file: SourceFile | None
    table: Mapping[str, Any]
    heading: str = "[tool.opgen]"

    def project(self) -> Project:
        if self.value("version", int, "a number", SETTINGS_VERSION) != SETTINGS_VERSION:
            raise self.error("version", f"must be {SETTINGS_VERSION} for this release of opgen")
        if unknown := sorted(self.table.keys() - _KEYS):
            raise self.error(unknown[0], f"is not a setting{did_you_mean(unknown[0], _KEYS)}")
        namespace = self.value("namespace", str, "a string", "")
        if namespace and not (namespace.isidentifier() and namespace.isascii()):
            raise self.error("namespace", "must be an identifier")
        timeout = self.value("timeout", int | float, "a number of seconds", None)
        if timeout is not None and not 0 < timeout < math.inf:
            raise self.error("timeout", "must be a positive number of seconds")
        waivers = self.value("waivers", list, "a list of tables", [])
        if not all(isinstance(waiver, dict) for waiver in waivers):
            raise self.error("waivers", "must be a list of tables")
        baseline = self.value("baseline", str, "a path", None)
        return Project(
            root=self.root,
            registry=self.paths("registry") or (self.root / "registry",),
            kernels=self.folder("kernels"),
            generated=self.folder("generated"),
            namespace=namespace,
            paths=self.paths("paths"),
            exclude=self.strings("exclude"),
            imports=self.strings("import"),
            functions=self.functions(),
            torch=self.strings("torch"),
            samples=self.paths("samples"),
            timeout=timeout,
            select=self.strings("select"),
            extend_select=self.strings("extend-select"),
            skipped=self.strings("skip-op"),
            device=self.choice("device", DEVICES, EMULATED if self.extensions() else "cpu"),
            gpu=self.choice("gpu", GPUS, DEFAULT_GPU),
            extensions=self.extensions(),
            ignore=self.strings("ignore"),
            strict=self.value("strict", bool, "true or false", False),
            baseline=self.root / baseline if baseline else None,
            waivers=tuple(waivers),
            wrappers=self.wrappers(),
            settings_file=self.file,
        )

    def value(self, key: str, kind: Any, wanted: str, default: Any) -> Any:
        if key not in self.table:
            return default
        value = self.table[key]
        if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
            raise self.error(key, f"must be {wanted}")
        return value

    def choice(self, key: str, choices: Collection[str], default: str) -> str:
        wanted = "one of " + ", ".join(f'"{choice}"' for choice in choices)
        value: str = self.value(key, str, wanted, default)
        if value not in choices:
            raise self.error(key, f"must be {wanted}")
        return value

    def strings(self, key: str) -> tuple[str, ...]:
        value = self.value(key, str | list, "a string or a list of strings", [])
        items = [value] if isinstance(value, str) else value
        if not all(isinstance(item, str) and item and "\0" not in item for item in items):
            raise self.error(key, "must be a string or a list of strings")
        return tuple(items)

    def paths(self, key: str) -> tuple[Path, ...]:
        return tuple(absolute(self.root / item) for item in self.strings(key))

    def functions(self) -> tuple[str, ...]:
        if not all(":" in each.strip(":") for each in self.strings("function")):
            raise self.error("function", "must have the form MODULE:GLOB")
        return self.strings("function")

    def extensions(self) -> tuple[Extension, ...]:
        tables = self.value("extensions", list, "a list of tables", [])
        if not all(isinstance(table, dict) for table in tables):
            raise self.error("extensions", "must be a list of tables")
        heading = "[[tool.opgen.extensions]]"
        found = tuple(self._replace(table=table, heading=heading).extension() for table in tables)
        if len({extension.name for extension in found}) < len(found):
            raise self.error("extensions", "has a name twice")
        return found

    def extension(self) -> Extension:
        if unknown := sorted(self.table.keys() - _EXTENSION_KEYS):
            hint = did_you_mean(unknown[0], _EXTENSION_KEYS)
            raise self.error(unknown[0], f"is not a setting{hint}")
        name, defines = self.value("name", str, "a module's name", ""), self.strings("defines")
        if not is_dotted_name(name):
            raise self.error("name", "must be a module's name")
        if not self.paths("sources"):
            raise self.error("sources", "must name a file or a folder")
        if not all(re.fullmatch(r"[A-Za-z_]\w*(=.*)?", define) for define in defines):
            raise self.error("defines", "must each be NAME or NAME=VALUE")
        return Extension(name, self.paths("sources"), self.paths("include-dirs"), defines)

    def wrappers(self) -> tuple[Wrapper, ...]:
        try:
            return tuple(map(parse_wrapper, self.value("wrappers", list, "a list", [])))
        except ValueError as error:
            raise self.error("wrappers", str(error)) from error

    def folder(self, key: str) -> Path:
        folder = absolute(self.root / self.value(key, str, "a path", key))
        if self.root not in folder.parents:
            raise self.error(key, "must be a folder inside the project")
        return folder

    def error(self, key: str, complaint: str) -> OpgenError:
        return OpgenError(
            f"{as_shown(self.root / 'pyproject.toml')}: `{key}` in {self.heading} {complaint}"
        )

"""What is known of functions from outside the project. The knowledge is in `outside.toml`."""

import re
import tomllib
from collections.abc import Sequence
from fnmatch import translate
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_TABLES = tomllib.loads(Path(__file__).with_name("outside.toml").read_text("utf-8"))

NAMESPACES = frozenset(_TABLES["namespaces"].split())
QUERIES = frozenset(_TABLES["queries"].split())
COPY_TESTS = frozenset(
    name
    for kind in ("identity", "compactness", "pointer")
    for name in _TABLES["methods"][kind].split("|")
)
PLAIN_WRAPPERS = frozenset(_TABLES["plain_wrappers"].split())
FUNCTION_WRAPPERS = PLAIN_WRAPPERS.union(_TABLES["converting_wrappers"].split())
FUNCTOR_KERNELS = frozenset(_TABLES["functor_kernels"].split())
MAKERS = frozenset(_TABLES["makers"].split())
DESTINATION_FIELDS = frozenset(_TABLES["destination_fields"].split())
TMA_STORES = frozenset(_TABLES["tma_stores"].split())
INTEGERS = frozenset(_TABLES["integers"].split())


def _types(table: str) -> dict[str, str]:
    return {name: spelling for spelling, names in _TABLES[table].items() for name in names.split()}


SCHEMA_TYPES = _types("schema_types")
INFERRED_TYPES = SCHEMA_TYPES | _types("inferred_types")
PYTHON_TYPES = INFERRED_TYPES | _types("python_types")


def is_vendored(path: Path) -> bool:
    """Whether the file is a header of a library that is known from the tables."""
    libraries = _TABLES["vendored"].split()
    return any(above == "include" and name in libraries for above, name in pairwise(path.parts))


@cache
def _pattern(globs: str) -> re.Pattern[str]:
    return re.compile("|".join(translate(glob.strip()) for glob in globs.split("|")))


@cache
def is_a(table: str, kind: str, name: str) -> bool:
    """Whether the name is among those of one kind, in the table `functions` or `methods`."""
    return _pattern(_TABLES[table][kind]).match(name) is not None


@cache
def _positions(table: str, name: str) -> list[int]:
    rows = _TABLES[table].items()
    return next((positions for globs, positions in rows if _pattern(globs).match(name)), [])


def written(table: str, name: str, arguments: Sequence[T]) -> list[T]:
    """The arguments that a table of positions gives for this function."""
    count = len(arguments)
    return [arguments[at] for at in _positions(table, name) if -count <= at < count]


@cache
def queuing(name: str) -> tuple[bool, list[int]] | None:
    """For a function that queues work: whether that is a launch, and where its stream is given."""
    for table in ("launchers", "transfers"):
        for names, positions in _TABLES[table].items():
            if name in names.split("|"):
                return table == "launchers", positions
    return None


def may_queue(text: str) -> bool:
    return any(mark in text for mark in ("<<<", "Launch", "Async", "thrust"))


@cache
def sets_device(name: str) -> bool:
    return is_a("devices", "guard", name) or is_a("devices", "setter", name)


def stored(assembly: str, operands: Sequence[T]) -> list[T]:
    """The operands of an `asm` that are the address of a store to global memory."""
    numbers = (int(n) for pattern in _TABLES["stores"] for n in re.findall(pattern, assembly))
    return [operands[number] for number in numbers if number < len(operands)]

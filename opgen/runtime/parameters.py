"""A schema's arguments and results, as far as a call needs to know them."""

import keyword
import re
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property
from inspect import Parameter as PythonParameter
from typing import Any, Final

import numpy as np

from opgen.runtime.arrays import is_cupy
from opgen.runtime.dtypes import ML_DTYPES, as_dtype

REQUIRED: Final[Any] = PythonParameter.empty
MISMATCH: Final[Any] = object()

# Gives the value as the kernel gets it, or MISMATCH. The flag allows conversions.
Converter = Callable[[Any, bool], Any]


@dataclass(frozen=True)
class Result:
    """A result. `type` has no alias annotation; `alias` names the argument that it stands for."""

    type: str
    name: str = ""
    _: KW_ONLY
    alias: str | None = None

    @cached_property
    def is_tensor(self) -> bool:
        return _element_of(self.type) == "Tensor"


@dataclass(frozen=True)
class Parameter:
    """An argument. `type` has no alias annotation; a `destination` only receives a result."""

    name: str
    type: str
    _: KW_ONLY
    default: Any = REQUIRED
    keyword_only: bool = False
    written: bool = False
    destination: bool = False

    @cached_property
    def element(self) -> str:
        return _element_of(self.type)

    @cached_property
    def convert(self) -> Converter:
        return _converter(self.type)

    def fresh_default(self) -> Any:
        """The default, as a list of its own if it is one, since a kernel might change it."""
        if isinstance(self.default, str) and self.element == "ScalarType":
            # It stays a word until here, so that importing a library does not need ml_dtypes.
            return as_dtype(self.default) if self.default in ML_DTYPES else self.default
        return self.default.copy() if isinstance(self.default, list) else self.default

    @cached_property
    def is_tensor(self) -> bool:
        return self.element == "Tensor"

    @property
    def is_list(self) -> bool:
        return "[" in self.type


def _element_of(type_: str) -> str:
    """`Tensor` for `Tensor?[]`."""
    return re.sub(r"(\?|\[\d*\])+$", "", type_)


def python_names(names: Iterable[str]) -> dict[str, str]:
    """A distinct Python identifier for each name: itself, or `from_` for `from`."""
    spelled = {name: name for name in names}
    for name in spelled:
        while keyword.iskeyword(spelled[name]) or spelled[name] == "__debug__":
            spelled[name] = unused_name(f"{name}_", spelled.values())
    return spelled


def result_name(index: int, count: int) -> str:
    """What generated code and formulas call an unnamed result, of `count` in all."""
    return "result" if count == 1 else f"result{index}"


def unused_name(name: str, taken: Iterable[str]) -> str:
    taken = set(taken)
    while name in taken:
        name += "_"
    return name


@cache
def _converter(type_: str) -> Converter:
    if type_.endswith("?"):
        inner = _converter(type_[:-1])
        return lambda value, loose: None if value is None else inner(value, loose)
    if listed := re.fullmatch(r"(.*)\[(\d*)\]", type_):
        return _list_of(_converter(listed[1]), int(listed[2] or 0))
    return _ELEMENTS.get(type_, lambda value, loose: value)


def _list_of(inner: Converter, size: int) -> Converter:
    def convert(value: Any, loose: bool) -> Any:
        if not isinstance(value, list | tuple):
            item = inner(value, loose) if size and loose else MISMATCH
            return MISMATCH if item is MISMATCH else [item] * size
        items = [inner(item, loose) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return MISMATCH if any(item is MISMATCH for item in items) else items

    return convert


def _exactly(exact: tuple[type, ...], near: tuple[type, ...], cast: Any) -> Converter:
    def convert(value: Any, loose: bool) -> Any:
        if type(value) in exact:
            return value
        if loose and isinstance(value, near) and not isinstance(value, bool):
            return cast(value)
        return MISMATCH

    return convert


def _tensor(value: Any, loose: bool) -> Any:
    return value if isinstance(value, np.ndarray) or is_cupy(value) else MISMATCH


def _dtype(value: Any, loose: bool) -> Any:
    if isinstance(value, np.dtype):
        return value
    try:
        return as_dtype(value) if loose and isinstance(value, type | str) else MISMATCH
    except (TypeError, ValueError, SyntaxError):  # NumPy parses a name with commas as Python.
        return MISMATCH


def _device(value: Any, loose: bool) -> Any:
    if isinstance(value, str):
        return value if re.fullmatch(r"cpu|cuda(:\d+)?", value) else MISMATCH
    return (
        f"cuda:{value.id}" if loose and type(value).__module__ == "cupy.cuda.device" else MISMATCH
    )


def generator_library(value: object) -> str | None:
    """`numpy` or `cupy`, if the value is one of that library's random generators."""
    for base in type(value).__mro__:
        is_theirs = base.__module__.startswith(("numpy.random", "cupy.random"))
        if is_theirs and base.__name__ in ("Generator", "RandomState"):
            return base.__module__.partition(".")[0]
    return None


_INTEGER = _exactly((int,), (int, np.integer), int)
_BOOLEAN = _exactly((bool,), (np.bool_,), bool)
_ELEMENTS: dict[str, Converter] = {
    "Tensor": _tensor,
    "Scalar": _exactly((bool, int, float, complex), (np.number, np.bool_), lambda v: v.item()),
    "int": _INTEGER,
    "SymInt": _INTEGER,
    "DeviceIndex": _INTEGER,
    "float": _exactly((float,), (int, float, np.integer, np.floating), float),
    "complex": _exactly((complex,), (int, float, np.number), complex),
    "bool": _BOOLEAN,
    "SymBool": _BOOLEAN,
    "str": _exactly((str,), (str,), str),
    "ScalarType": _dtype,
    "Device": _device,
    "Generator": lambda value, loose: value if generator_library(value) else MISMATCH,
}

"""A recording: calls of ops, as JSON.

Recipes end up in Python source, so the reader takes no name that is not on one of its lists.
"""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from math import isfinite, prod
from pathlib import Path
from typing import Any

import numpy as np

from opgen.dtypes import DTYPES, NUMPY_DTYPES
from opgen.errors import OpgenError
from opgen.inputs.case import Case, Given, TensorSpec, Token, Value, is_list
from opgen.inputs.strides import named, place

FORMAT, VERSION = "opgen-recording", 1
# Of one tensor's buffer. Lint makes it anew for each of some hundred calls.
MOST_ELEMENTS = 1 << 22

_SPARSE = frozenset({"sparse_coo", "sparse_csr", "sparse_csc"})
_CONSTANTS = {
    "ScalarType": {*DTYPES, "qint8", "quint8", "qint32", "quint4x2", "quint2x4"},
    "Layout": _SPARSE | {"strided", "sparse_bsr", "sparse_bsc", "jagged"},
    "MemoryFormat": {"contiguous_format", "preserve_format", "channels_last", "channels_last_3d"},
    "QScheme": {f"per_{a}_{b}" for a in ("tensor", "channel") for b in ("affine", "symmetric")},
    "Device": {""},
    "Generator": {""},
}
_MOST_DIMENSIONS = 32
_DEEPEST_LIST = 8


def recording_bytes(calls: Mapping[str, Sequence[Case]]) -> bytes:
    """One call to a line."""
    lines = ",".join(
        "\n  " + json.dumps({"op": op, "arguments": {n: _encode(v) for n, v in case.items()}})
        for op in sorted(calls)
        for case in calls[op]
    )
    return f'{{"format": "{FORMAT}", "version": {VERSION}, "calls": [{lines}]}}\n'.encode()


def is_recording(data: bytes) -> bool:
    """Whether a file is a recording of this version, though it may have been damaged."""
    marks = (rf'"format":\s*"{FORMAT}"', rf'"version":\s*{VERSION}\b')
    return data.lstrip().startswith((b"{", b"<<<<<<<")) and all(
        re.search(mark.encode(), data) for mark in marks
    )


def is_recordable(case: Case) -> bool:
    """Whether the reader would take it back."""
    try:
        for value in case.values():
            _decode(_encode(value))
    except ValueError:
        return False
    return True


def read_recording(path: Path) -> dict[str, list[Case]]:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise OpgenError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise OpgenError(f"{path} is neither a .py file nor a recording: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise OpgenError(f"{path} is neither a .py file nor a recording")
    if (version := document.get("version")) != VERSION:
        raise OpgenError(f"{path} has version {version!r}, and this opgen reads version {VERSION}")
    calls: dict[str, list[Case]] = {}
    where = ""
    try:
        for number, call in enumerate(_typed(document.get("calls"), list, "`calls`"), 1):
            where = f" call {number}:"
            op, arguments = _fields(call, op=str, arguments=dict)
            case: Case = {}
            for name, value in arguments.items():
                where = f" call {number}, `{name}`:"
                case[name] = _decode(value)
            calls.setdefault(op, []).append(case)
    except ValueError as error:
        raise OpgenError(f"{path}:{where} {error}") from None
    return calls


def _encode(value: Value) -> Any:
    if isinstance(value, TensorSpec):
        given = value.fill if isinstance(value.fill, Given) else Given("uint8", b"")
        return {
            "shape": list(value.shape),
            "strides": list(place(value.shape, value.strides).strides),
            "dtype": value.dtype,
            "form": value.layout,
            "stored_as": given.dtype,
            "data": base64.b64encode(_little_endian(given).raw).decode(),
        }
    if isinstance(value, Token):
        return {"constant": value.kind, "name": value.name}
    if is_list(value):
        return list(map(_encode, value))
    if isinstance(value, complex):
        return {"complex": repr(value)}
    return {"float": repr(value)} if isinstance(value, float) and not isfinite(value) else value


def _decode(value: Any, depth: int = 0) -> Value:
    if isinstance(value, list):
        if depth > _DEEPEST_LIST:
            raise ValueError("its lists are nested too deeply")
        return tuple([_decode(item, depth + 1) for item in value])
    if not isinstance(value, dict):
        plain: Value = value
        return plain
    if "float" in value:
        return float(_fields(value, float=str)[0])
    if "complex" in value:
        return complex(_fields(value, complex=str)[0])
    if "constant" in value:
        kind, name = _fields(value, constant=str, name=str)
        _require_known(kind, _CONSTANTS, "kind of constant")
        _require_known(name, _CONSTANTS[kind], kind)
        return Token(kind, name)
    return _tensor(value)


def _tensor(value: Any) -> TensorSpec:
    shape, strides, dtype, layout, stored_as, data = _fields(
        value, shape=list, strides=list, dtype=str, form=str, stored_as=str, data=str
    )
    shape, strides = (tuple(_typed(n, int, "a size") for n in each) for each in (shape, strides))
    if len(shape) != len(strides) or len(shape) > _MOST_DIMENSIONS or min(shape, default=0) < 0:
        raise ValueError("its shape and strides are not those of a tensor")
    _require_known(dtype, DTYPES, "dtype")
    _require_known(layout, {"dense", *_SPARSE}, "form")
    _require_known(stored_as, NUMPY_DTYPES, "dtype")
    reach = sum(max(size - 1, 0) * abs(step) for size, step in zip(shape, strides, strict=True))
    if max(prod(max(size, 1) for size in shape), reach) > MOST_ELEMENTS:
        raise ValueError(f"it has more than {MOST_ELEMENTS:,} elements")
    raw = base64.b64decode(data, validate=True)
    if len(raw) % np.dtype(stored_as).itemsize or (prod(shape) and not raw):
        raise ValueError(f"its data is not a sequence of {stored_as}")
    fill = _little_endian(Given(stored_as, raw)) if raw else "mixed"
    return TensorSpec(shape, dtype, fill, named(shape, strides), layout)


def _little_endian(given: Given) -> Given:
    """To the file's byte order, or back from it."""
    values = np.frombuffer(given.raw, given.dtype)
    return given._replace(raw=values.astype(values.dtype.newbyteorder("<")).tobytes())


def _fields(table: Any, /, **kinds: type) -> list[Any]:
    if not isinstance(table, dict) or table.keys() != kinds.keys():
        raise ValueError(f"expected an object with the keys {', '.join(kinds)}")
    return [_typed(table[key], kind, f"`{key}`") for key, kind in kinds.items()]


def _typed(value: Any, kind: type, what: str) -> Any:
    if type(value) is not kind:
        raise ValueError(f"{what} must be of type {kind.__name__}")
    return value


def _require_known(name: str, known: Any, what: str) -> None:
    if name not in known:
        raise ValueError(f"{name[:40]!r} is not a known {what}")

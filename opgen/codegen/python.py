"""Writing Python: names that nothing shadows, literals that stay inert, lines that fit."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from opgen.runtime.dtypes import is_ml_dtype
from opgen.runtime.parameters import REQUIRED, Parameter, Result, unused_name
from opgen.runtime.signature import Signature

WIDTH = 88
# The groups of imports, in their order.
_STANDARD, _NUMPY, _RUNTIME, _SIBLINGS = range(4)
_MODULES = {
    "builtins": "bool complex float globals int list str tuple NotImplementedError",
    "collections.abc": "Sequence",
    "pathlib": "Path",
    "typing": "Any NamedTuple Protocol overload",
}
_BUILTIN_TYPES = {"SymInt": "int", "DeviceIndex": "int", "SymBool": "bool", "Device": "str"}
_BUILTIN_TYPES |= {name: name for name in ("int", "float", "complex", "bool", "str")}
_KERNEL_TYPES = _BUILTIN_TYPES | {"Scalar": "Scalar", "Generator": "Generator"}
_KERNEL_TYPES |= {"Tensor": "Array", "ScalarType": "DType"}
# A signature is seen from one of these sides, and each has its own idea of a tensor.
_TYPES = {
    "kernel": _KERNEL_TYPES,
    "caller": _KERNEL_TYPES | {"Tensor": "ArrayLike", "ScalarType": "DTypeLike"},
    "checked": _KERNEL_TYPES,  # A shape function's arguments: arrays too, when a kernel calls it.
    "shape": _KERNEL_TYPES | {"Tensor": "Shaped"},
}


class Module:
    """The names that one module imports. `taken` are those that the registry puts in its scopes."""

    def __init__(self, taken: Iterable[str] = (), runtime: str = "opgen.runtime.support") -> None:
        self._taken = set(taken)
        self._runtime, self._uses_numpy = runtime, False
        self._imported: dict[tuple[str, str], str] = {}

    def use(self, name: str, module: str | None = None) -> str:
        """Import a name, from the runtime unless it is Python's. Returns how to spell it here."""
        homes = (home for home, names in _MODULES.items() if name in names.split())
        key = module or next(homes, self._runtime), name
        if key not in self._imported:
            self._imported[key] = self.fresh(name)
        return self._imported[key]

    def use_numpy(self) -> str:
        self._uses_numpy = True
        return "np"

    def fresh(self, name: str) -> str:
        name = unused_name(name, self._taken)
        self._taken.add(name)
        return name

    def imports(self) -> str:
        """The import statements for all that was used: Python's, NumPy, the runtime's, siblings."""
        names = defaultdict(list)
        for (module, name), spelled in self._imported.items():
            if module != "builtins" or spelled != name:
                names[module].append(name if spelled == name else f"{name} as {spelled}")
        groups = defaultdict(list, {_NUMPY: ["import numpy as np"]} if self._uses_numpy else {})
        for module in sorted(names):
            listed = sorted(
                names[module], key=lambda n: (not n.isupper(), n[0].islower(), n.lower())
            )
            line = f"from {module} import {', '.join(listed)}"
            if len(line) > WIDTH:
                line = exploded(f"from {module} import (", listed, ")")
            groups[self._group_of(module)].append(line)
        return "\n\n".join("\n".join(groups[rank]) for rank in sorted(groups))

    def _group_of(self, module: str) -> int:
        if module.startswith("."):
            return _SIBLINGS
        return _RUNTIME if module == self._runtime else _STANDARD

    def annotation(self, type_: str, side: str) -> str:
        if type_.endswith("?"):
            return f"{self.annotation(type_[:-1], side)} | None"
        if type_.endswith("]"):
            element, _, size = type_[:-1].rpartition("[")
            inner = self.annotation(element, side)
            single = f"{inner} | " if size and side == "caller" else ""
            return f"{single}{self.use('Sequence')}[{inner}]"
        if side == "checked" and type_ == "Tensor":
            return f"{self.use('Shaped')} | {self.use('Array')}"
        return self.use(_TYPES[side].get(type_, "Any"))

    def returns(self, results: Sequence[Result], side: str = "kernel") -> str:
        types = [self.annotation(result.type, side) for result in results]
        if len(types) > 1:
            return f"{self.use('tuple')}[{', '.join(types)}]"
        return types[0] if types else "None"

    def parameters(self, parameters: Sequence[Parameter], side: str = "kernel") -> list[str]:
        """A parameter list. A kernel gets every argument, so only a caller's has defaults."""
        signature, items = Signature(parameters), []
        for parameter, default in zip(parameters, signature.python_defaults(), strict=True):
            if parameter.keyword_only and "*" not in items:
                items.append("*")
            # The runtime lets any argument default to None, or to a value of another type.
            type_ = parameter.type
            if parameter.default is None and "?" not in type_:
                type_ += "?"
            name = signature.python_names[parameter.name]
            item = f"{name}: {self.annotation(type_, side)}"
            if side == "caller" and default is not REQUIRED:
                fits = parameter.convert(default, False) is default or default is None
                simple = fits and not isinstance(default, list | np.dtype)
                item += f" = {self.literal(default) if simple else '...'}"
            items.append(item)
        return items

    def literal(self, value: Any) -> str:
        if isinstance(value, str):
            return string(value)
        if isinstance(value, list):
            return f"[{', '.join(map(self.literal, value))}]"
        if isinstance(value, np.dtype) and is_ml_dtype(value):
            return string(value.name)
        if isinstance(value, np.dtype):
            return f"{self.use('dtype')}({string(value.name)})"
        if isinstance(value, float | complex) and not math.isfinite(abs(value)):
            return f"{self.use(type(value).__name__)}({string(repr(value))})"
        return repr(value)


def string(text: str) -> str:
    return f'"{_escaped(text)}"'


def long_string(text: str, indent: int) -> str:
    """The text as adjacent string literals, broken after commas."""
    lines = [""]
    for piece in text.replace(", ", ", \0").split("\0") if "\0" not in text else [text]:
        if lines[-1] and indent + len(lines[-1]) + len(piece) + 3 > WIDTH:
            lines.append("")
        lines[-1] += piece
    return "\n".join(map(string, lines))


def docstring(text: str, indent: int) -> str:
    """The text as a wrapped docstring, whose first line is left for the template to indent."""
    width = WIDTH - indent - 4
    lines = textwrap.wrap(_escaped(text), width, break_long_words=False, break_on_hyphens=False)
    if len(lines) == 1 and len(lines[0]) <= width - 2:
        return f'"""{lines[0]}"""'
    return ("\n" + " " * indent).join([f'"""{lines[0]}', *lines[1:], '"""'])


def bracketed(opening: str, items: Sequence[str], closing: str, indent: int = 0) -> str:
    """The items in brackets: on one line if that fits, and otherwise one to a line."""
    line = f"{opening}{', '.join(items)}{closing}"
    if not items or ("\n" not in line and indent + len(line) <= WIDTH):
        return line
    return exploded(opening, items, closing).replace("\n", "\n" + " " * indent)


def returning(items: Sequence[str], comment: str = "") -> str:
    """The `return` statement of a top-level function."""
    line = f"return {', '.join(items)}{comment}"
    if len(items) == 1 or 4 + len(line) <= WIDTH:
        return line
    return exploded("return (", [*items], f"){comment}").replace("\n", "\n    ")


def exploded(opening: str, items: Sequence[str], closing: str) -> str:
    return "\n".join([opening, *(textwrap.indent(f"{item},", "    ") for item in items), closing])


def _escaped(text: str) -> str:
    return "".join(
        f"\\{char}" if char in '"\\' else char if " " <= char <= "~" else ascii(char)[1:-1]
        for char in text
    )

"""Turns inline PTX into C++, if each of its instructions is one that opgen_ptx.h has."""

import re
from collections.abc import Sequence

_NOT_COVERED = '::opgen_host::absent("inline PTX")'
_STRING = re.compile(r'"((?:\\.|[^"\\])*)"')
_INSTRUCTION = re.compile(r"([\w.:]+)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|[^,\s][^,]*")
_NUMBER = re.compile(r"-?(?:0[xX][\da-fA-F]+|\d+)[uU]?")
_ADDRESS = re.compile(r"\[\s*%(\d+)\s*(\+\s*\d+)?\s*\]")
_TYPES = {
    **{f"{kind}{bits}": f"uint{bits}_t" for kind in "bu" for bits in (8, 16, 32, 64)},
    **{f"s{bits}": f"int{bits}_t" for bits in (8, 16, 32, 64)},
    "f32": "float",
    "f64": "double",
    "f16": "__half",
    "f16x2": "__half2",
    "bf16": "__nv_bfloat16",
    "bf16x2": "__nv_bfloat162",
}
# These change no value here: they choose a cache, or allow a rougher result than the nearest.
_HINT = re.compile(r"global|nc|ca|cg|cs|lu|wb|wt|L[12]::\w+|rn|approx|full|ftz")
_NO_EFFECT = frozenset({"griddepcontrol", "prefetch", "nanosleep"})
_SPECIAL = {"%%laneid": "::opgen_host::own_lane()", "%laneid": "::opgen_host::own_lane()"}
# Of the operands, read as the instruction's last type. The result has its first type.
_FORMULAS = {
    "mov": "{0}",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "neg": "-{0}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "div": "{0} / {1}",
    "rcp": "1 / {0}",
    "sqrt": "sqrt({0})",
    "rsqrt": "rsqrt({0})",
    "ex2": "ptx::exp2({0})",
    "lg2": "log2({0})",
    "tanh": "ptx::tanh({0})",
    "fma": "ptx::fma({0}, {1}, {2})",
    "lop3": "ptx::lop3({0}, {1}, {2}, {3})",
    "prmt": "ptx::prmt({0}, {1}, {2})",
    "bfe": "ptx::bfe({0}, {1}, {2})",
    "cvt": "ptx::cvt<{result}>({all})",
    "cvt.rni.sat": "ptx::nearest<{result}>({0})",
}


class _UnknownError(Exception):
    """An instruction or an operand has no C++ here."""


def as_cpp(template: str, operands: Sequence[str]) -> str:
    """An expression for an `asm` statement. One that is not known ends the launch that runs it."""
    text = re.sub(r"\\[nt]", " ", "".join(_STRING.findall(template))).strip()
    if template.lstrip().startswith("R"):
        return _NOT_COVERED
    if text.startswith("{") and text.endswith("}"):
        text = text[1:-1]
    lines = filter(None, map(str.strip, text.split(";")))
    try:
        steps = [_Instruction(line, operands).as_cpp() for line in lines]
    except _UnknownError:
        return _NOT_COVERED
    return f"({', '.join([*steps, 'void()'])})".replace("ptx::", "::opgen_host::ptx::")


class _Instruction:
    def __init__(self, line: str, values: Sequence[str]) -> None:
        if not (parts := _INSTRUCTION.fullmatch(line)):
            raise _UnknownError
        words = [word for word in parts[1].split(".") if not _HINT.fullmatch(word)]
        self.types = [_TYPES[word] for word in words if word in _TYPES]
        self.name = ".".join(word for word in words if word not in (*_TYPES, "v2", "v4"))
        self.operands, self.values = [each.strip() for each in _OPERAND.findall(parts[2])], values

    def as_cpp(self) -> str:
        if self.name.partition(".")[0] in _NO_EFFECT:
            return "void()"
        if not self.types or len(self.operands) < 2:
            raise _UnknownError
        target, *sources = self.operands
        result, given = self.types[0], self.types[-1]
        if self.name in ("ld", "ld.volatile"):
            return f"ptx::load<{self._memory()}>({self._address(sources[0])}, {self._all(target)})"
        if self.name in ("st", "st.volatile"):
            return f"ptx::store<{self._memory()}>({self._address(target)}, {self._all(sources[0])})"
        read = [f"ptx::read<{given}>({self._all(source)})" for source in sources]
        formula = _FORMULAS.get(self.name, "")
        if not formula or (
            "{all}" not in formula and len(read) != formula.count("}") - formula.count("t}")
        ):
            raise _UnknownError
        value = formula.format(*read, result=result, all=", ".join(read))
        return f"ptx::write({result}({value}), {self._all(target)})"

    def _memory(self) -> str:
        return ("volatile " if self.name.endswith("volatile") else "") + self.types[0]

    def _address(self, operand: str) -> str:
        if not (found := _ADDRESS.fullmatch(operand)):
            raise _UnknownError
        return f"uintptr_t({self._value('%' + found[1])}){found[2] or ''}"

    def _all(self, operand: str) -> str:
        return ", ".join(self._value(each.strip()) for each in operand.strip("{}").split(","))

    def _value(self, operand: str) -> str:
        if re.fullmatch(r"%\d+", operand) and int(operand[1:]) < len(self.values):
            return self.values[int(operand[1:])]
        if operand in _SPECIAL:
            return _SPECIAL[operand]
        if _NUMBER.fullmatch(operand) and self.types[-1] not in ("float", "double"):
            return operand
        raise _UnknownError

"""Patches the x86 instructions that treat an operand out of range unlike a GPU's.

Division traps on zero, conversion to an integer wraps round, and subnormals are kept.
"""

import re

_DIVISION = re.compile(r"^\t(i?)div([bwlq])\t([^#\n]+).*$", re.MULTILINE)
_CONVERSION = re.compile(r"^\tcvtts[sd]2si[lq]?\t[^#\n]*, (%\w+).*$", re.MULTILINE)
# Widening is left out, since it is how a float reaches the exact conversions to bfloat16.
_SINGLE = r"(?:add|sub|mul|div|sqrt|min|max|u?comi|cmp\w*)ss|cvtsd2ss"
_ARITHMETIC = re.compile(rf"^\t(?:{_SINGLE})\t.*$", re.MULTILINE)
_MATHS_CALL = re.compile(r"^\tcallq?\t(?!(?:erf|modf|printf)@)[a-z0-9]+f@PLT.*$", re.MULTILINE)
# For each width, the registers of the quotient and the remainder.
_RESULTS = {"b": ("%al", "%ah"), "w": ("%ax", "%dx"), "l": ("%eax", "%edx"), "q": ("%rax", "%rdx")}


def like_a_gpu(assembly: str) -> str:
    return _CONVERSION.sub(_saturating, _DIVISION.sub(_without_traps, assembly))


def flushing_subnormals(assembly: str) -> str:
    """As `-ftz=true`. x86 has one mode for float and double, so it is set for each instruction."""
    assembly = _MATHS_CALL.sub(_between_flushes, assembly)
    return _ARITHMETIC.sub(
        r"\tldmxcsr opgen_flushing(%rip)\n\g<0>\n\tldmxcsr opgen_keeping(%rip)", assembly
    )


def _between_flushes(call: re.Match[str]) -> str:
    """The C library needs the usual mode, so its operands and its result are multiplied by 1."""
    first, second = (f"mulss\topgen_one(%rip), %xmm{register}" for register in (0, 1))
    return _lines("", first, second, call[0].lstrip(), first)


def _without_traps(division: re.Match[str]) -> str:
    """Division by zero sets every bit, and the least integer divided by -1 wraps round."""
    signed, width, divisor = division.groups()
    quotient, remainder = _RESULTS[width]
    return _lines(
        "cmpb $0, opgen_is_launching(%rip); je 4f",
        f"cmp{width} $0, {divisor}; je 1f",
        f"cmp{width} $-1, {divisor}; je 2f" if signed else "",
        f"4: {signed}div{width} {divisor}; jmp 3f",
        f"1: mov $-1, {quotient}; mov $-1, {remainder}; jmp 3f",
        f"2: neg {quotient}; mov $0, {remainder}",
        "3:",
    )


def _saturating(conversion: re.Match[str]) -> str:
    """Swap the result for the one that the sanitizer's hook worked out, if it was called."""
    result = conversion[1]
    return _lines(
        conversion[0],
        "lea -128(%rsp), %rsp; pushfq",  # The function may be using the 128 bytes below its stack.
        f"cmp opgen_cast_gives(%rip), {result}; cmove opgen_cast_should_give(%rip), {result}",
        "movq $0, opgen_cast_gives(%rip); movq $0, opgen_cast_should_give(%rip)",
        "popfq; lea 128(%rsp), %rsp",
    )


def _lines(*lines: str) -> str:
    return "\n\t".join(lines)

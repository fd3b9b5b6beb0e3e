"""Turns preprocessed CUDA into C++. opgen_launch.h declares what the result calls.

No line moves, so the compiler's messages and the debug information are about the user's files.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from opgen.emulator.extension.ptx import as_cpp

# It puts room between shared variables, and tells them from all others in the assembly.
SHARED_ALIGNMENT = 1 << 16

_LINE_MARKER = r"^\#.*"
_LITERAL = (
    r'\b(?:u8|[uUL])?R"(?P<fence>[^(\s]*)\((?s:.*?)\)(?P=fence)"'
    r"""|"(?:\\.|[^"\\\n])*"|(?P<number>\b\d[\w']*)|'(?:\\.|[^'\\\n])*\'"""
)
_OPAQUE = re.compile(f"{_LINE_MARKER}|{_LITERAL}", re.MULTILINE)
_SYSTEM_CODE = re.compile(r'^# \d+ ".*"(?: [12])? 3.*\n(?:(?!# \d).*\n)*', re.MULTILINE)
_KEYWORD = re.compile(
    r"<<\s*<|\b(?:__global__|__shared__|__launch_bounds__|__noinline__|asm|__asm|__asm__"
    r"|cudaLaunch(?:Cooperative)?Kernel)\b"
)
_BRACKET = re.compile(r"[()\[\]{}]")
_END_OF_LAUNCH = re.compile(r">\s*>\s*>\s*(?=\()|[(\[{;]")
_END_OF_HEAD = re.compile(r"[(\[{;]")
# A shared variable gets its storage and its alignment from opgen.
_SPECIFIER = re.compile(r"\b(?:(?:extern|static)\b|(?:alignas|__attribute__)\s*\()")
_UNSIZED_ARRAY = re.compile(r"(\w+)\s*\[\s*\]")
_ASSEMBLY_START = re.compile(r"\s*(?:(?:volatile|__volatile__|inline)\s*)*\(")
_CAST_TO_VOID = re.compile(
    r"\s*\(\s*(\(\s*(?:const\s+)?void\s*(?:const\s*)?\*\s*\)"
    r"|\w+_cast\s*<\s*(?:const\s+)?void\s*(?:const\s*)?\*\s*>)"
)


@dataclass(frozen=True, order=True)
class _Edit:
    start: int
    end: int
    text: str = ""


def rewritten(preprocessed: str) -> str:
    pieces, done = list[str](), 0
    for edit in sorted(_Source(preprocessed).edits()):
        if edit.start >= done:
            replaced = preprocessed[edit.start : edit.end]
            pieces += preprocessed[done : edit.start], edit.text, _line_breaks(replaced)
            done = edit.end
    return "".join([*pieces, preprocessed[done:]])


def _line_breaks(text: str) -> str:
    return "".join(re.findall(r"\n(?:# \d.*)?", text))


def _blank(found: re.Match[str]) -> str:
    """A number is matched only for its separators, which look like quotes. It stays a number."""
    return ("0" if found.lastgroup == "number" else " ") * len(found[0])


class _Source:
    """`code` is the text with its strings and line markers blanked, so that it can be searched."""

    def __init__(self, text: str) -> None:
        self.text, self.code = text, _OPAQUE.sub(_blank, text)
        self._own = _SYSTEM_CODE.sub(_blank, text)

    def edits(self) -> Iterator[_Edit]:
        for word in _KEYWORD.finditer(self.code):
            before = self.code[max(word.start() - 80, 0) : word.start()].rstrip()
            match word[0]:
                case "__global__":
                    yield from self._kernel(word)
                case "__shared__":
                    yield from self._shared(word)
                case "__launch_bounds__":
                    yield _Edit(word.start(), self._close(word.end()))
                case "__noinline__":
                    if not before.endswith(("(", ",", "::")):
                        yield _Edit(*word.span())
                case "asm" | "__asm" | "__asm__":
                    if not self._own[word.start()].isspace():
                        yield from self._assembly(word)
                case "cudaLaunchKernel" | "cudaLaunchCooperativeKernel":
                    # Without its cast, the kernel's type tells how to read the arguments.
                    if cast := _CAST_TO_VOID.match(self.code, word.end()):
                        yield _Edit(*cast.span(1))
                case _:
                    if not before.endswith("operator"):
                        yield from self._launch(word)

    def _kernel(self, word: re.Match[str]) -> Iterator[_Edit]:
        head_end = self._find(_END_OF_HEAD, word.end(), passing="([")
        if not head_end or head_end[0] == ";":
            yield _Edit(*word.span())
            return
        start, bounds = head_end.start(), ""
        at = self.code.find("__launch_bounds__", self._statement_start(word.start()), start)
        if at >= 0:
            bounds = self._on_one_line(self.code.index("(", at) + 1, self._close(at) - 1)
        end = self._close(start)
        stage = f"::opgen_host::stage(__func__, ::opgen_host::launch_bound({bounds}), "
        yield _Edit(*word.span(), "__attribute__((noinline))")
        yield _Edit(start, start + 1, f"{{ {stage}[=]() mutable -> void {{")
        yield _Edit(end - 1, end, "}); }")

    def _launch(self, opening: re.Match[str]) -> Iterator[_Edit]:
        closing = self._find(_END_OF_LAUNCH, opening.end(), passing="([{")
        if closing and closing[0] != ";":
            end = self._close(closing.end())
            sizes = self._on_one_line(opening.end(), closing.start())
            yield _Edit(opening.start(), closing.end())
            yield _Edit(end - 1, end, f"), ::opgen_host::start({sizes})")

    def _shared(self, word: re.Match[str]) -> Iterator[_Edit]:
        start = self._statement_start(word.start())
        last = self._find(_END_OF_HEAD, word.end(), passing="([{")
        end = last.start() if last else len(self.code)
        name = _UNSIZED_ARRAY.search(self.code, word.end(), end)
        for specifier in _SPECIFIER.finditer(self.code, start, end):
            if "{" not in self.code[start : specifier.start()]:
                has_operand = specifier[0].endswith("(")
                last_of_it = self._close(specifier.start()) if has_operand else specifier.end()
                yield _Edit(specifier.start(), last_of_it)
        if not name:
            yield _Edit(*word.span(), f"static __attribute__((used, aligned({SHARED_ALIGNMENT})))")
            return
        array = f"*(std::remove_reference_t<decltype({name[1]})>*)"
        yield _Edit(*word.span(), "static")
        yield _Edit(*name.span(1), f"(&{name[1]})")
        yield _Edit(end, end + 1, f" = {array}(opgen_shared_arena + opgen_host::kSharedMargin);")

    def _assembly(self, word: re.Match[str]) -> Iterator[_Edit]:
        if opening := _ASSEMBLY_START.match(self.code, word.end()):
            end = self._close(word.end())
            yield _Edit(word.start(), end, as_cpp(*self._sections(opening.end(), end - 1)))

    def _sections(self, start: int, end: int) -> tuple[str, list[str]]:
        """The template of an `asm` statement, and the expression of each operand."""
        colon = self.code.find(":", start, end)
        at, operands = colon if colon >= 0 else end, []
        template = self._on_one_line(start, at)
        while (at := self.code.find("(", at, end)) >= 0:
            operands.append(self._on_one_line(at, at := self._close(at)))
        return template, operands

    def _statement_start(self, position: int) -> int:
        near = max(position - 4096, 0)
        return max(near, *(self.code.rfind(mark, near, position) + 1 for mark in ";{}"))

    def _find(self, pattern: re.Pattern[str], start: int, passing: str) -> re.Match[str] | None:
        """The next match that is outside the kinds of bracket in `passing`."""
        while (found := pattern.search(self.code, start)) and found[0] in passing:
            start = self._close(found.start())
        return found

    def _close(self, start: int) -> int:
        """The position after the end of the first bracket that opens from `start` on."""
        depth = 0
        for bracket in _BRACKET.finditer(self.code, start):
            depth += 1 if bracket[0] in "([{" else -1
            if depth <= 0:
                return bracket.end()
        return len(self.code)

    def _on_one_line(self, start: int, end: int) -> str:
        return re.sub(r"\n(?:#.*)?", " ", self.text[start:end])

"""Read the schemas that a C++ file registers, without compiling or preprocessing it."""

import re
from collections import Counter
from dataclasses import dataclass

from opgen.schema.parser import MAX_SCHEMA_LENGTH
from opgen.sources.contents import Contents, is_surely_schema
from opgen.sources.cpp.lexer import lex
from opgen.sources.cpp.syntax.outline import outline
from opgen.sources.cpp.syntax.preprocessor import preprocess
from opgen.sources.op import Site
from opgen.sources.text import Literal, SourceFile, Span, joined

_REGISTRARS = ("TORCH_LIBRARY", "RegisterOperators", "torch::Library")
_DEF_WITH_ARROW = re.compile(r"def\s*\((?:[^;]{0,2000}?->|[^;]{2000})")
_RELEVANT = re.compile(
    r"def\s*\(|Library|LIBRARY|RegisterOperators|opgen:|#\s*(?:if|el|endif)|op\s*\(\s*\"|#\s*define\s+\w+[\s\\]+\""
)
_PLACEHOLDER = re.compile(r"\{[{%]|\$\{|@\w+@")
_LIBRARY_MACRO = re.compile(r"\w*TORCH_LIBRARY(?!_IMPL)\w*")
# These use the name as it is written. Any other macro round them expands it first.
_LITERAL_MACROS = re.compile(r"(?:STABLE_)?TORCH_LIBRARY(?:_FRAGMENT)?")
_PASS_THROUGH = frozenset({"schema", "parseSchema", "string"})
_DECLARES_NOTHING = re.compile("IMPL|CHECK|ASSERT|WARN|ERROR|THROW|LOG(?![A-Z])")
_MAX_WRAPPERS = 8


def read_cpp(file: SourceFile, namespace: str = "") -> Contents:
    if not (any(word in file.text for word in _REGISTRARS) or _DEF_WITH_ARROW.search(file.text)):
        return Contents(file)
    return _Reader(file, namespace).read()


def _is_schema(text: str, *, needs_arrow: bool = False) -> bool:
    """Whether the text is meant as a schema. Of one that is too long, only the start is known."""
    if len(text) > MAX_SCHEMA_LENGTH:
        return re.match(r"\s*[\w:.]+\s*\(", text) is not None
    return ("->" in text or not needs_arrow) and is_surely_schema(text)


def _irrelevant(file: SourceFile) -> list[tuple[int, int]]:
    """The parameters and body of each function that can have no part in a declaration."""
    return [
        (function.opening, function.end)
        for function in outline(preprocess(file, 0)).functions
        if not (
            function.name.isupper() or _RELEVANT.search(file.text, function.opening, function.end)
        )
    ]


@dataclass(frozen=True)
class _Block:
    """The body of a `TORCH_LIBRARY`, between two tokens. `spelling` is its namespace as written."""

    namespace: str
    spelling: str
    variable: str
    body: int
    end: int


class _Reader:
    def __init__(self, file: SourceFile, namespace: str) -> None:
        self.file, self.namespace = file, namespace
        self.code = lex(file, _irrelevant(file))
        self.contents = Contents(file, comments=self.code.comments)
        self.constants = self.find_constants()
        self.libraries: dict[str, str] = {}
        self.receivers: dict[int, str] = {}
        self.block: _Block | None = None
        self.has_legacy_api = "RegisterOperators" in file.text

    def read(self) -> Contents:
        text, skip_to = self.code.text, 0
        for at, token in enumerate(self.code.tokens):
            if self.block and at > self.block.end:
                self.block = None
            if token.kind != "word" or at < skip_to or text(at - 1) == "#define":
                continue
            if token.text == "Library":
                self.note_library(at)
            elif not (arguments := self.code.arguments_of(at)):
                continue
            elif _LIBRARY_MACRO.fullmatch(token.text):
                self.enter_block(at, arguments)
            elif self.declaration(at, arguments):
                skip_to = self.code.partners[at + 1]
        return self.contents

    def find_constants(self) -> dict[str, range]:
        """What `#define NAME ...` and `char* name = "...";` stand for, if each is set only once."""
        tokens, text = self.code.tokens, self.code.text
        found: list[tuple[str, range]] = []
        for at, token in enumerate(tokens[:-2]):
            if token.kind == "define":
                end = at + 2
                while end < len(tokens) and tokens[end].in_macro and tokens[end].kind != "define":
                    end += 1
                found.append((text(at + 1), range(at + 2, end)))
            elif token.text == "=":
                end = at + 1
                while end < len(tokens) and tokens[end].is_string:
                    end += 1
                name = text(at - 3) if text(at - 1) == "]" else text(at - 1)
                found.append((name, range(at + 1, end if text(end) == ";" else at + 1)))
        counts = Counter(name for name, _ in found)
        return {name: value for name, value in found if counts[name] == 1 and value}

    def enter_block(self, at: int, arguments: list[range]) -> None:
        code = self.code
        body = code.partners[at + 1] + 1
        if len(arguments) != 2 or code.text(body) != "{":
            return
        spelling = name = "".join(map(code.text, arguments[0]))
        if code.tokens[at].in_macro:
            name = ""
        elif not _LITERAL_MACROS.fullmatch(code.text(at)):
            if name in self.constants:
                name = "".join(map(code.text, self.constants[name]))
            if not name.isidentifier() or (name.isupper() and len(name.strip("_")) > 1):
                name = ""
        end = code.partners.get(body, len(code.tokens))
        self.block = _Block(name, spelling, code.text(arguments[1].stop - 1), body, end)

    def note_library(self, at: int) -> None:
        """Record `torch::Library& m` as a parameter, or `Library m(DEF, "ns")` as a variable."""
        code = self.code
        name = at + 2 if code.text(at + 1) in ("&", "*") else at + 1
        arguments = code.arguments_of(name)
        literal = self.string(arguments[1]) if len(arguments) > 1 else None
        self.libraries[code.text(name)] = literal.value if literal else ""

    def declaration(self, at: int, arguments: list[range]) -> bool:
        """Read the call whose name is at `at`, and say whether it declares an op."""
        code, block = self.code, self.block
        name, is_method = code.text(at), code.text(at - 1) in (".", "->")
        if is_method and (name == "def" or (self.has_legacy_api and name in ("op", "schema"))):
            receiver = self.receivers[at] = self.receiver(at)
            is_library = receiver in self.libraries or bool(block and receiver == block.variable)
            literal = self.string(arguments[0])
            if literal and _PLACEHOLDER.search(literal.value):  # A template of a source file.
                literal = None
            # pybind11's `def` takes a bare name. So may a library's, if C++ types imply the rest.
            if literal and ("(" in literal.value if is_library else _is_schema(literal.value)):
                self.declare(literal, at, self.libraries.get(receiver, ""))
            elif is_library or (literal and name == "op"):
                self.contents.count_unread(self.extent(at), self.extent(at))
            else:
                return False
            return True
        # A project's own macro round `m.def`.
        if block and name.isupper() and not _DECLARES_NOTHING.search(name):
            for literal in filter(None, map(self.string, arguments)):
                if _is_schema(literal.value, needs_arrow=True):
                    self.declare(literal, at, "")
                    return True
        return False

    def receiver(self, at: int) -> str:
        """The variable that a chain such as `m.def(...).impl(...).def(...)` starts from."""
        code = self.code
        while code.text(at - 2) == ")" and code.text(at - 1) in (".", "->"):
            at = code.partners.get(at - 2, 1) - 1
            if at in self.receivers:
                return self.receivers[at]
        return code.text(at - 2) if code.text(at - 1) in (".", "->") else ""

    def string(self, tokens: range, depth: int = 0) -> Literal | None:
        """The string that the tokens spell, if it is known without running anything.

        One that is longer than a schema may be is cut off soon after that length.
        """
        code, parts, length, at = self.code, [], 0, tokens.start
        if depth > _MAX_WRAPPERS:
            return None
        while at < tokens.stop:
            token, part = code.tokens[at], None
            if token.branch != code.tokens[tokens.start].branch:
                return None
            if token.is_string:
                part = token.literal(self.file)
            elif "::" in (token.text, code.text(at + 1)):
                at += 1
                continue
            elif inner := code.arguments_of(at):
                is_wrapper = (
                    token.text.isupper() and len(inner) == 1 and self.keeps_text(token.text)
                )
                if is_wrapper or token.text in _PASS_THROUGH:
                    part = self.string(inner[0], depth + 1)
                at = code.partners[at + 1]
            elif token.text in self.constants and depth < 2:
                part = self.string(self.constants[token.text], depth + 1)
            if part is None:
                return None
            parts.append(part)
            length += max(len(part.value), 1)
            if length > MAX_SCHEMA_LENGTH:  # Macros can multiply a string.
                break
            at += 1
        return joined(parts) if parts else None

    def keeps_text(self, macro: str) -> bool:
        """Whether a macro leaves its argument as it is, and adds no string of its own."""
        body = self.constants.get(macro, range(0))
        return not any(self.code.tokens[at].is_string or self.code.text(at) == "#" for at in body)

    def declare(self, literal: Literal, at: int, namespace: str) -> None:
        if len(literal.value) > MAX_SCHEMA_LENGTH:
            self.contents.count_unread(self.extent(at), self.extent(at))
            return
        block = self.block
        namespace = namespace or (block.namespace if block else "")
        # An op whose library is unknown is compared only with those of the same block.
        known = bool(namespace) or "::" in literal.value.partition("(")[0]
        library = "" if known else f"{self.file.path}:{block.spelling if block else ''}"
        call = range(at, self.code.partners[at + 1])
        tags = frozenset(self.code.text(i + 2) for i in call if self.code.text(i) == "Tag")
        site = Site(library, self.scope(at))
        self.contents.declare(
            literal, namespace or self.namespace, self.extent(at), tags=tags, site=site
        )

    def scope(self, at: int) -> str:
        """A name for the declarations that are made whenever this one is. Empty if it always is."""
        token, lead = self.code.tokens[at], self.code.text(self.first_token(at) - 1)
        is_alone = token.in_macro or lead in (")", "else")  # An `if` with no braces.
        if self.block and token.body == self.block.body and not (token.branch or is_alone):
            return ""
        return f"{self.file.path}:{token.branch}:{token.body}:{is_alone and at}"

    def extent(self, at: int) -> Span:
        tokens, first = self.code.tokens, self.first_token(at)
        return Span(self.file, tokens[first].start, tokens[self.code.partners[at + 1]].end)

    def first_token(self, at: int) -> int:
        """The index at which a call starts: that of `m` in `m.def`, and else its own name."""
        is_method = self.code.text(at - 1) in (".", "->")
        return at - 2 if is_method and self.code.text(at - 2).isidentifier() else at

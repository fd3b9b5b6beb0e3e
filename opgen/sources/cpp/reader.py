"""Read the schemas that are written out in a C++ file, without compiling it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from opgen.schema.parser import MAX_SCHEMA_LENGTH
from opgen.sources.contents import Contents, is_surely_schema
from opgen.sources.cpp.expansion import unexpanded
from opgen.sources.cpp.libraries import (
    DECLARES_NOTHING,
    LIBRARY_MACRO,
    arguments_of,
    call_extent,
    library_of,
    receivers,
    tags_in,
)
from opgen.sources.cpp.strings import Strings
from opgen.sources.cpp.syntax.outline import outline
from opgen.sources.cpp.syntax.preprocessor import CppSource, preprocess
from opgen.sources.cpp.syntax.tokens import Fragment, Tokens, is_name
from opgen.sources.op import BuildSite
from opgen.sources.text import Literal, SourceFile, Span

_MARKS = ("LIBRARY", "Library", "RegisterOperators", "PYBIND11_", "NB_MODULE", "::module")
_REGISTRARS = ("TORCH_LIBRARY", "RegisterOperators", "torch::Library")
_DEF_WITH_ARROW = re.compile(r"def\s*\((?:[^;]{0,2000}?->|[^;]{2000})")
_RELEVANT = re.compile(r"def\s*\(|Library|LIBRARY|RegisterOperators|op\s*\(\s*\"")
# It may follow another tool's comment, or be one line of a block comment.
_WAIVER = re.compile(r"(?:(?://|/\*)[/*!]{0,2}|(?<=[\r\n])[ \t]*+\*?)[ \t]*+opgen:[^\r\n]*")


def read_cpp(file: SourceFile, namespace: str = "") -> Contents:
    contents, text = Contents(file, namespace=namespace), file.text
    contents.may_register = any(mark in text for mark in _MARKS)
    may_declare = any(word in text for word in _REGISTRARS) or _DEF_WITH_ARROW.search(text)
    has_waivers = "opgen:" in text and (may_declare or "def" in text)
    if not (may_declare or has_waivers):
        return contents
    source = preprocess(file, 0)
    for comment in source.comments() if has_waivers else ():
        contents.comments += (Span(file, *each.span()) for each in _WAIVER.finditer(text, *comment))
    if may_declare:
        _SchemaReader(source, contents).read()
    return contents


def _is_schema(text: str, *, needs_arrow: bool = False) -> bool:
    """Whether the text is meant as a schema. Of one that is too long, only the start is known."""
    if len(text) > MAX_SCHEMA_LENGTH:
        return re.match(r"\s*[\w:.]+\s*\(", text) is not None
    return ("->" in text or not needs_arrow) and is_surely_schema(text)


def _relevant_tokens(source: CppSource) -> Tokens:
    """The tokens, without those of each function that can have no part in a declaration."""
    parts, at = list[str](), 0
    for function in outline(source).functions:
        start, end = function.opening, function.end
        if not (function.name.isupper() or _RELEVANT.search(source.code, start, end)):
            parts += source.code[at:start], ";".ljust(end - start)
            at = end
    code = "".join([*parts, source.code[at:]])
    return unexpanded(replace(source, code=code), 0, len(code))


@dataclass(frozen=True)
class _Block:
    """The body of a `TORCH_LIBRARY`, between two tokens. `library` is as in `BuildSite`."""

    namespace: str
    library: str
    variable: str
    body: int
    end: int


class _Variable(NamedTuple):
    """A `torch::Library` that is in scope up to a token."""

    namespace: str
    end: int


class _SchemaReader:
    def __init__(self, source: CppSource, contents: Contents) -> None:
        self.source, self.file, self.contents = source, source.file, contents
        self.has_legacy_api = "RegisterOperators" in source.text
        self.declared: set[tuple[int, str]] = set()
        self.spellings: Counter[int] = Counter()
        self.block: _Block | None = None

    def read(self) -> None:
        for reading in self.source.readings():
            self.tokens, self.in_macro = _relevant_tokens(reading), False
            self.strings = Strings(self.source, self.tokens)
            self.scan()
        for macro in self.source.macros:
            if _RELEVANT.search(self.source.text, macro.start, macro.end):
                self.tokens, self.in_macro = Tokens(*macro.tokens), True
                self.scan()
        self.contents.ops.sort(key=lambda op: op.literal.offsets[0] if op.literal else 0)

    def scan(self) -> None:
        self.block, self.receivers = None, receivers(self.tokens)
        self.libraries: dict[str, _Variable] = {}
        skip_to = 0
        for at, body in self.names():
            name = self.tokens.texts[at]
            if self.block and at > self.block.end:
                self.block = None
            if name == "Library":
                self.note_library(at, body)
            elif at < skip_to or not (arguments := arguments_of(self.tokens, at)):
                continue
            elif LIBRARY_MACRO.fullmatch(name):
                self.enter_block(at, arguments)
            elif self.declaration(at, body, arguments):
                skip_to = self.tokens.ends[at + 1]

    def names(self) -> Iterator[tuple[int, int]]:
        """The index of each name, and that of the `{` that it is inside."""
        bodies = [-1]
        for at, text in enumerate(self.tokens.texts):
            if text == "{":
                bodies.append(at)
            elif text == "}" and self.tokens.ends.get(bodies[-1]) == at:
                bodies.pop()
            elif is_name(text):
                yield at, bodies[-1]

    def enter_block(self, at: int, arguments: list[Fragment]) -> None:
        tokens = self.tokens
        body = tokens.ends[at + 1] + 1
        if len(arguments) != 2 or tokens.texts[body] not in ("{", ";"):
            return
        spelling = "".join(arguments[0].texts)
        constant = self.strings.constants.get(spelling)
        expanded = "".join(constant.texts) if constant else spelling
        namespace, library = library_of(tokens.texts[at], spelling, expanded, self.file)
        if self.in_macro:
            namespace = ""
        # The brace of a block that is never closed has become a semicolon.
        if body in tokens.ends or self.file.text[tokens.places[body]] == "{":
            end = tokens.ends.get(body, len(tokens.texts))
            self.block = _Block(namespace, library, arguments[1].last, body, end)

    def note_library(self, at: int, body: int) -> None:
        """Record `torch::Library& m` as a parameter, or `Library m(DEF, "ns")` as a variable."""
        texts = self.tokens.texts
        name = at + 2 if texts[at + 1] in ("&", "*") else at + 1
        arguments = arguments_of(self.tokens, name)
        literal = self.strings.of(arguments[1]) if len(arguments) > 1 else None
        end = self.tokens.statement_end(name)
        if texts[end] == ")":
            while texts[end] not in ("{", ";", ""):
                end += 1
            end = self.tokens.ends.get(end, end)
        else:
            end = self.tokens.ends.get(body, len(texts))
        self.libraries[texts[name]] = _Variable(literal.value if literal else "", end)

    def declaration(self, at: int, body: int, arguments: list[Fragment]) -> bool:
        """Read the call whose name is at `at`, and say whether it declares an op."""
        block, name = self.block, self.tokens.texts[at]
        is_legacy = self.has_legacy_api and name in ("op", "schema")
        if at in self.receivers and (name == "def" or is_legacy):
            receiver = self.receivers[at]
            known = self.libraries.get(receiver)
            variable = known if known and at < known.end else None
            is_library = bool(variable or (block and receiver == block.variable))
            literal = self.strings.of(arguments[0])
            # pybind11's `def` takes a bare name. So may a library's, if C++ types imply the rest.
            if literal and ("(" in literal.value if is_library else _is_schema(literal.value)):
                self.declare(literal, at, body, variable.namespace if variable else "")
            elif is_library or (literal and name == "op"):
                self.count_unread(at)
            else:
                return False
            return True
        # A project's own macro round `m.def`, or a function that is given the library.
        is_own = name.isupper() or bool(block and arguments[0].texts == [block.variable])
        if (block and is_own and not DECLARES_NOTHING.search(name)) or name == "RegisterOperators":
            for literal in filter(None, map(self.strings.of, arguments)):
                if _is_schema(literal.value, needs_arrow=True):
                    self.declare(literal, at, body, "")
                    return True
        return False

    def count_unread(self, at: int) -> None:
        """What a macro declares is counted where it is used."""
        extent = self.extent(at)
        if not self.in_macro and (extent.start, "") not in self.declared:
            self.declared.add((extent.start, ""))
            self.contents.count_unread(extent, extent)

    def declare(self, literal: Literal, at: int, body: int, namespace: str) -> None:
        extent, block = self.extent(at), self.block
        if len(literal.value) > MAX_SCHEMA_LENGTH:
            self.count_unread(at)
            return
        if (extent.start, literal.value) in self.declared:  # In an earlier reading.
            return
        self.declared.add((extent.start, literal.value))
        self.spellings[extent.start] += 1
        namespace = namespace or (block.namespace if block else "")
        # An op whose library is unknown is compared only with those of the same block.
        known = bool(namespace) or "::" in literal.value.partition("(")[0]
        library = "" if known else block.library if block else f"{self.file.path}:"
        self.contents.declare(
            literal,
            namespace or self.contents.namespace,
            extent,
            tags=tags_in(self.tokens.inside(at + 1)),
            site=BuildSite(library, self.scope(at, body)),
        )

    def scope(self, at: int, body: int) -> str:
        """A name for the declarations that are made whenever this one is. Empty if it always is."""
        first, _ = call_extent(self.tokens, at)
        start, arms = self.tokens.places[first], self.source.arms
        arm = arms.at(start).start
        is_alone = (
            self.in_macro
            or self.tokens.texts[first - 1] in (")", "else")  # An `if` with no braces.
            or self.spellings[start] > 1
        )
        if self.block and body == self.block.body and not (arm or is_alone):
            return ""
        own = f"{start}:{self.spellings[start]}" if is_alone else ""
        return f"{self.file.path}:{arm}:{self.tokens.places[body]}:{own}"

    def extent(self, at: int) -> Span:
        first, last = call_extent(self.tokens, at)
        return Span(self.file, self.tokens.places[first], self.tokens.places[last] + 1)

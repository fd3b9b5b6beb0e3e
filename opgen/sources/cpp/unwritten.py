"""The ops whose schemas no C++ file writes out, which takes all the files to find.

A macro makes the schema, or torch infers it, or pybind11 binds a function that has none.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import replace
from pathlib import Path

from opgen.schema.model import Schema
from opgen.schema.parser import SchemaError, parse_schema
from opgen.sources.contents import Contents, Extent
from opgen.sources.cpp.analysis import Analysis
from opgen.sources.cpp.bindings import binding_of
from opgen.sources.cpp.exports import Export, exports
from opgen.sources.cpp.gaps import gaps
from opgen.sources.cpp.inference import exported_schema, inferred_schema, is_exact
from opgen.sources.cpp.libraries import (
    LIBRARY_MACRO,
    PLACEHOLDER,
    STRING_WRAPPERS,
    call_extent,
    library_of,
    receivers,
    tags_in,
)
from opgen.sources.cpp.registrars import RegistrarCall, calls, constant_named
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.strings import literal_at
from opgen.sources.cpp.syntax.outline import closing
from opgen.sources.cpp.syntax.tokens import Fragment, is_name
from opgen.sources.op import BuildSite, Op, OpKind
from opgen.sources.registry import Registry
from opgen.sources.text import Literal, SourceFile, Span

_BARE_NAME = re.compile(r"(?:\w+::)?\w+(?:\.\w+)?", re.ASCII)
_SELECTIVE = frozenset({"TORCH_SELECTIVE_SCHEMA", "TORCH_SELECTIVE_NAME"})
_OPENING = re.compile(r"\s*\(")


def with_unwritten(registry: Registry) -> list[Contents]:
    """The registry's files, with these ops added, and with what still cannot be read counted."""
    found = _Unwritten(registry)
    for registrar in found.analysis.bindings.registrars:
        found.read(registrar)
    bound, unseen = exports(found.analysis.lookup)
    for export in bound:
        found.bind(export)
    names = {op.schema.full_name for each in found.files.values() for op in each.ops}
    for registrar in found.analysis.bindings.registrars:
        unseen += gaps(registrar, found.analysis.lookup, names, found.declaring)
    for place in unseen:
        found.count_unread(found.call_at(place))
    for contents in found.files.values():
        contents.ops.sort(key=lambda op: op.literal.offsets[0] if op.literal else 0)
        contents.unread.sort(key=lambda span: span.start)
    return [found.files.get(contents.file, contents) for contents in registry.files]


class _Unwritten:
    def __init__(self, registry: Registry) -> None:
        self.analysis = Analysis.of(registry)
        self.program = self.analysis.program
        self.written = {each.file: each.as_written or each for each in registry.files}
        self.files = {source.file: self._copy(source.file) for source in self.program.sources}
        self.texts = {op.literal.value for c in self.files.values() for op in c.ops if op.literal}
        self.names = {op.name for contents in self.files.values() for op in contents.ops}
        self.declaring = {file for file, contents in self.files.items() if contents.extents}
        self._extents: dict[SourceFile, list[Extent]] = {}
        self._seen: set[tuple[int, str | None]] = set()

    def _copy(self, file: SourceFile) -> Contents:
        old = self.written[file]
        ops, unread, extents = [*old.ops], [*old.unread], [*old.extents]
        return replace(old, ops=ops, schemaless=[], unread=unread, extents=extents, as_written=old)

    def read(self, registrar: Routine) -> None:
        chains, libraries = receivers(registrar.body.tokens), _libraries(registrar)
        for call in calls(registrar):
            if not (call.declares and (call.is_legacy or chains.get(call.at) in libraries)):
                continue
            span, text = self.extent(call.name, call.at), _text_of(call.name, registrar)
            key, around = (call.name.place, text), self.written_around(span)
            if key in self._seen or (around and around.span not in self.written[span.file].unread):
                continue
            self._seen.add(key)
            if text and "(" in text and text in self.texts:
                continue  # It stands whole in a macro, and was read there.
            if text and (op := self.op_of(call, text, span)):
                self.add(op, span, around, may_repeat=call.is_legacy)
            else:
                self.count_unread(span)

    def op_of(self, call: RegistrarCall, text: str, span: Span) -> Op | None:
        is_inferred = bool(_BARE_NAME.fullmatch(text))
        if not (schema := self.inferred(call, text) if is_inferred else _parsed(text)):
            return None
        name, file = self.program.span(call.name.place), span.file
        is_spelled = name.text == f'"{text}"' and len(call.name) == 1
        place = Span(file, name.start + 1, name.end - 1) if is_spelled else span
        if not (is_inferred and is_spelled) or call.is_expanded:
            obstacle = "a macro or a constant makes it"
        elif call.is_legacy:
            obstacle = "it takes a TORCH_LIBRARY in place of RegisterOperators"
        else:
            obstacle = "" if is_exact(schema) else "some of its types are not known"
        namespace, library = _library(call.registrar)
        namespace = schema.namespace or namespace
        return Op(
            schema,
            namespace or self.files[file].namespace,
            Literal(file, place.text, range(place.start, place.end + 1)),
            tags=tags_in(call.arguments),
            site=BuildSite("" if namespace else library, self.scope(call, span)),
            is_inferred=is_inferred,
            obstacle=obstacle,
        )

    def inferred(self, call: RegistrarCall, name: str) -> Schema | None:
        binding = binding_of(call)
        kernels = self.analysis.bindings.kernels(binding) if binding else []
        schemas = [inferred_schema(name, each, self.analysis.lookup) for each in kernels]
        shapes = {each and tuple(a.type for a in each.arguments) for each in schemas}
        return schemas[0] if len(shapes) == 1 else None

    def scope(self, call: RegistrarCall, span: Span) -> str:
        """As in `BuildSite`. It is empty only for a declaration that every build makes."""
        registrar, arms = call.registrar, call.registrar.function.source.arms
        is_sure = not (arms.at(span.start).start or "if" in registrar.body.words)
        if is_sure and not (registrar.function.build or registrar.other_builds):
            return ""
        return f"{span.file.path}:{span.start}:{registrar.function.build}"

    def add(self, op: Op, span: Span, around: Extent | None, *, may_repeat: bool) -> None:
        contents = self.files[span.file]
        if around and around in contents.extents:
            contents.extents.remove(around)
            contents.unread.remove(around.span)
        if not (may_repeat and op.name in self.names):
            self.names.add(op.name)
            contents.ops.append(op)
            contents.extents.append(Extent(op.name, span))

    def bind(self, export: Export) -> None:
        module, binding = export.module, export.binding
        schema = exported_schema(export, self.analysis.bindings.kernels(binding))
        if module.prefix and not any(argument.is_tensor for argument in schema.arguments):
            return
        span = self.extent(export.name, export.at)
        op = Op(
            schema,
            module.name,
            named_at=self.program.span(export.name.place),
            site=BuildSite(module.library),
            kind=OpKind.BOUND_FUNCTION,
        )
        self.analysis.exported[op] = binding
        self.files[span.file].schemaless.append(op)
        self.files[span.file].extents.append(Extent(op.name, span))

    def count_unread(self, span: Span) -> None:
        contents = self.files[span.file]
        if not self.written_around(span) and span not in contents.unread[-1:]:
            contents.count_unread(span, span)

    def written_around(self, span: Span) -> Extent | None:
        """The declaration that the file's own reader found at a place, be it read or not."""
        if span.file not in self._extents:
            extents = self.written[span.file].extents
            self._extents[span.file] = sorted(extents, key=lambda extent: extent.span.start)
        extents = self._extents[span.file]
        at = bisect_right(extents, span.start, key=lambda extent: extent.span.start)
        return extents[at - 1] if at and span.start < extents[at - 1].span.end else None

    def extent(self, argument: Fragment, at: int) -> Span:
        """The text of the call whose name is at an index, or of the macro that makes it."""
        tokens = argument.tokens
        first, _ = call_extent(tokens, at)
        call = self.call_at(tokens.places[at])
        if call.text.startswith(tokens.texts[at]):
            return replace(call, start=self.program.span(tokens.places[first]).start)
        return call

    def call_at(self, place: int) -> Span:
        """The word at a place, with the arguments that follow it."""
        span, code = self.program.span(place), self.program.source_at(place).code
        opening = _OPENING.match(code, span.end)
        return replace(span, end=closing(code, opening.end() - 1, "()")) if opening else span


def _libraries(registrar: Routine) -> set[str]:
    """The variables of a registrar that are libraries."""
    if LIBRARY_MACRO.fullmatch(registrar.name):
        return {registrar.parameter_list.last}
    texts = [*registrar.parameter_list.texts, *registrar.body.texts, "", ""]
    uses = (at for at, text in enumerate(texts) if text == "Library")
    return {texts[at + 1 + (texts[at + 1] in ("&", "*"))] for at in uses}


def _library(registrar: Routine) -> tuple[str, str]:
    """The namespace in which a registrar declares, if it is known, and a name for its library."""
    function = registrar.function
    if not LIBRARY_MACRO.fullmatch(registrar.name):
        return "", f"{function.source.file.path}:"
    written = function.source.code[function.opening + 1 : function.end].partition("{")[0]
    spelling = "".join(written.rpartition(",")[0].split())
    expanded = "".join(registrar.parameter_list.texts[:-2])
    return library_of(registrar.name, spelling, expanded, function.source.file)


def _text_of(argument: Fragment, registrar: Routine) -> str | None:
    """The string that an argument spells once macros are expanded, if it is known."""
    texts = argument.texts
    while texts[-1:] == [")"] and "(" in texts:
        opening = texts.index("(")
        if texts[opening - 1] not in STRING_WRAPPERS | _SELECTIVE:
            return None
        texts = texts[opening + 1 : texts.index(",") if "," in texts else -1]
    if len(texts) == 1 and is_name(texts[0]):
        texts = constant_named(texts[0], registrar)
    parts = []
    for before, text in zip(["", *texts], texts, strict=False):
        if text.startswith('"'):
            parts.append(literal_at(SourceFile(Path(), text), 0, text, before).value)
        elif text != "R":
            return None
    spelled = "".join(parts)
    return None if "$" in spelled or PLACEHOLDER.search(spelled) else spelled


def _parsed(text: str) -> Schema | None:
    """The schema, if it is one. The fault in another may be in how its macros were expanded."""
    try:
        return parse_schema(text)
    except SchemaError:
        return None

"""Parse a YAML file, going on past entries that are broken."""

import re
from bisect import bisect_right

from opgen.sources.text import SourceFile, Span, UnreadableError
from opgen.sources.yaml.composer import LimitError, Tree, compose

# Each broken entry costs one more pass over the file, so both are bounded.
MAX_BROKEN_ENTRIES = 50
MAX_REREAD_CHARACTERS = 8 * 2**20

_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_ENTRY_START = re.compile(
    r"(?<![^\r\n])(?:[ \t]*-[ \t]+\{? *['\"]?(?:func|op)\b|-[ \t]|\w+:[ \t]*(?![^\r\n]))"
)
_NOT_LINE_END = re.compile(r"[^\r\n]")


def parse_yaml(file: SourceFile) -> Tree:
    """Parse the file. Each broken entry is blanked out and reported, and the rest is kept."""
    if fault := _encoding_fault(file):
        return Tree(faults=[fault])
    whole = text = _without_inner_marks(file.text)
    faults: list[UnreadableError] = []
    passes = 0
    while True:
        try:
            tree = compose(file, text)
        except LimitError as error:
            return Tree(faults=[*faults, error])
        except UnreadableError as error:
            remaining = _without_entry(text, error.span.start)
            spent = passes * len(text) > MAX_REREAD_CHARACTERS
            if remaining == text or spent or passes == MAX_BROKEN_ENTRIES:
                last = UnreadableError(
                    f"{error.message} (the file is not read further)", error.span
                )
                return Tree(faults=[*faults, last])
            text, passes = remaining, passes + 1
            if faults and error.span.start < faults[-1].span.start:
                # An open quote ran on into later entries, which may be sound, so they come back.
                faults = [fault for fault in faults if fault.span.start < error.span.start]
                _, end = _entry_at(whole, error.span.start)
                text = text[:end] + whole[end:]
            faults.append(error)
        else:
            return Tree(tree.documents, faults + tree.faults)


def _without_inner_marks(text: str) -> str:
    """The text with a comment sign for each byte order mark that begins a joined file."""
    return re.sub("\ufeff(?=[#\r\n])", "#", text) if "\ufeff" in text else text


def _encoding_fault(file: SourceFile) -> UnreadableError | None:
    if file.encoding == "latin-1":
        data = file.text.encode("latin-1")
        at = 0
        try:
            data.decode()
        except UnicodeDecodeError as error:
            at = error.start
        message = "the file is neither UTF-8 nor UTF-16; save it as UTF-8"
        return UnreadableError(message, Span(file, at, at + 1))
    if found := _FORBIDDEN.search(file.text):
        message = f"YAML does not allow the control character U+{ord(found[0]):04X}"
        return UnreadableError(message, Span(file, *found.span()))
    return None


def _without_entry(text: str, offset: int) -> str:
    """The text with the entry at `offset` blanked out, so that all else keeps its place."""
    start, end = _entry_at(text, offset)
    return text[:start] + _NOT_LINE_END.sub(" ", text[start:end]) + text[end:]


def _entry_at(text: str, offset: int) -> tuple[int, int]:
    starts = [0, *(match.start() for match in _ENTRY_START.finditer(text))]
    index = bisect_right(starts, offset)
    return starts[index - 1], starts[index] if index < len(starts) else len(text)

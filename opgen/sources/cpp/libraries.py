"""The shapes of a registration with torch or pybind11, in tokens as written or as expanded."""

import re

from opgen.sources.cpp.syntax.tokens import Fragment, Tokens, is_name
from opgen.sources.text import SourceFile

EXTENSION_NAME = "TORCH_EXTENSION_NAME"
LIBRARY_MACRO = re.compile(r"\w*TORCH_LIBRARY(?!_IMPL)\w*")
DECLARES_NOTHING = re.compile("(?i:impl)|DISPATCH|CHECK|ASSERT|WARN|ERROR|THROW|LOG(?![A-Z])")
BEFORE_A_STATEMENT = frozenset({"{", "}", ";", ")", "else"})
PLACEHOLDER = re.compile(r"\{[{%]|\$\{|@\w+@")
# These give the text of their first argument to torch.
STRING_WRAPPERS = frozenset({"schema", "parseSchema", "string"})
# These use the name as it is written. Any other macro round them expands it first.
_LITERAL_MACROS = re.compile(r"(?:STABLE_)?TORCH_LIBRARY(?:_FRAGMENT)?")


def library_of(macro: str, spelling: str, expanded: str, file: SourceFile) -> tuple[str, str]:
    """The namespace of a library's block, if it is known, and a name for the block's library."""
    library = f"{file.path}:{spelling}"
    if _LITERAL_MACROS.fullmatch(macro):
        return spelling, library
    if file.extension and EXTENSION_NAME in spelling:  # Any macro round it pastes names together.
        pasted = re.sub(r"\w+\(|[,)]", "", spelling)
        expanded = pasted.replace(EXTENSION_NAME, file.extension.rpartition(".")[2])
    is_macro = expanded.isupper() and len(expanded.strip("_")) > 1
    return expanded if expanded.isidentifier() and not is_macro else "", library


def arguments_of(tokens: Tokens, name: int) -> list[Fragment]:
    """The arguments, if the token at `name` is called."""
    return tokens.inside(name + 1).split() if tokens.texts[name + 1] == "(" else []


def receivers(tokens: Tokens) -> dict[int, str]:
    """For the name of each method that is called, the first word of its chain of calls.

    That is `m` for `m.def(...).impl(...)`, but `class_` for what follows that call.
    """
    texts, found = tokens.texts, dict[int, str]()
    openings = {end: start for start, end in tokens.ends.items()}
    for opening in sorted(tokens.ends):
        at = tokens.name_before(opening)
        if texts[opening] != "(" or texts[at - 1] not in (".", "->"):
            continue
        if texts[at - 2] == ")" and at - 2 in openings:
            before = tokens.name_before(openings[at - 2])
            found[at] = "class_" if texts[before] == "class_" else found.get(before, texts[before])
        else:
            found[at] = texts[at - 2]
    return found


def call_extent(tokens: Tokens, name: int) -> tuple[int, int]:
    """The first and the last token of a call. The first is `m` in `m.def`, and else its name."""
    is_method = tokens.texts[name - 1] in (".", "->") and is_name(tokens.texts[name - 2])
    return name - 2 if is_method else name, tokens.ends[name + 1]


def tags_in(arguments: Fragment) -> frozenset[str]:
    texts = arguments.texts
    return frozenset(tag for word, tag in zip(texts, texts[2:], strict=False) if word == "Tag")

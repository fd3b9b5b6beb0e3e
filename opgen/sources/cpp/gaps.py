"""What in a library's block may declare ops that cannot be seen."""

from collections.abc import Container, Iterator

from opgen.sources.cpp.libraries import (
    BEFORE_A_STATEMENT,
    DECLARES_NOTHING,
    LIBRARY_MACRO,
    arguments_of,
)
from opgen.sources.cpp.lookup import Lookup
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax.tokens import is_name
from opgen.sources.text import SourceFile


def gaps(
    registrar: Routine, lookup: Lookup, ops: Container[str], declaring: Container[SourceFile]
) -> Iterator[int]:
    """The place of each macro that was not expanded, and of each helper or file that was not read.

    `ops` are the names that are declared, and `declaring` the files in which any is.
    """
    if not LIBRARY_MACRO.fullmatch(registrar.name):
        return
    tokens, library = registrar.body.tokens, registrar.parameter_list.last
    for at, text in enumerate(tokens.texts):
        if not is_name(text) or DECLARES_NOTHING.search(text):
            continue
        arguments, is_first = arguments_of(tokens, at), tokens.texts[at - 1] in BEFORE_A_STATEMENT
        if any(each.first.strip('"') in ops for each in arguments if each.first.startswith('"')):
            continue  # It gives a kernel to an op that is declared.
        is_given = any(each.texts == [library] for each in arguments)
        is_macro = text.isupper() and is_first and not is_name(tokens.texts[at + 1])
        if is_macro or (is_given and not _is_read(text, registrar, lookup)):
            yield tokens.places[at]
    function, program = registrar.function, lookup.program
    for offset, name in function.source.includes.items():
        if not function.opening < offset < function.end:
            continue
        if not any(each.file in declaring for each in program.included(name, function.source)):
            yield function.source.base + offset


def _is_read(helper: str, registrar: Routine, lookup: Lookup) -> bool:
    """Whether a function that is given the library is a registrar itself, or declares nothing."""
    if registrar.local(helper):
        return True  # A lambda, whose body is the registrar's.
    routines = list(map(lookup.routine, lookup.program.functions.get(helper, ())))
    return bool(routines) and all(
        "Library" in each.parameter_list.texts or not each.calls("def") for each in routines
    )

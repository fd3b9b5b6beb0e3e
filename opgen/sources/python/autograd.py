"""The ops to which a Python file gives a gradient. torch refuses one on an op that writes."""

import re

from opgen.sources.text import SourceFile

_MAX_NAME_LENGTH = 200
# A project's own wrapper of `register_autograd`, such as `impl_autograd`, is named alike.
_CALL = re.compile(r"""_autograd\(\s*(?:op\s*=\s*)?(?:f?['"])?([\w:.{}]{0,200})""")
_RECEIVER = re.compile(r"\b(\w+)\.register$")


def names_with_autograd(file: SourceFile) -> frozenset[str]:
    """`f` for `f.register_autograd(...)`, and `ns::f` for a call that is given that op.

    A name has no overload, and no namespace unless the call spells one out.
    """
    names = set()
    for call in _CALL.finditer(file.text):
        start = max(0, call.start() - _MAX_NAME_LENGTH)
        receiver = _RECEIVER.search(file.text, start, call.start())
        names.add(receiver[1] if receiver and receiver[1] != "library" else _op_name(call[1]))
    return frozenset(names - {""})


def _op_name(argument: str) -> str:
    if found := re.match(r"torch\.ops\.(\w+)\.(\w+)", argument):
        return f"{found[1]}::{found[2]}"
    namespace, is_qualified, name = argument.rpartition("::")
    if not is_qualified:
        return name.rpartition(".")[2]
    name = name.partition(".")[0]
    return f"{namespace}::{name}" if namespace.isidentifier() else name

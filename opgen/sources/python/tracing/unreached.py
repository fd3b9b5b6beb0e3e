"""The kernels in Python files that no op leads to."""

import re
from collections.abc import Iterable, Sequence

from opgen.sources.python.classes import FunctionDefinition
from opgen.sources.python.modules import SourceModule
from opgen.sources.python.syntax import as_dotted
from opgen.sources.python.tracing.callees import BoundCallee, callees_of
from opgen.sources.text import Span

# Triton's, Gluon's, cuTile's, CuTe's and Numba's.
_KERNEL = re.compile(
    r"@(?:triton\.jit|gluon\.jit|ct\.kernel|cute\.kernel|cuda\.jit|jit)\b"
    r"(?s:.){0,2000}?[\r\n][ \t]*def (\w+)"
)
_JITTED_LATER = re.compile(r"triton\.jit\((\w+)[,)]")
_DEFINED = re.compile(r"def (\w+)|[\r\n](\w+) = ")
_NAME = re.compile(r"[^\W\d][\w.]*")


def unreached_kernels(
    modules: Sequence[SourceModule], entered: Iterable[FunctionDefinition]
) -> list[Span]:
    """The kernels that are named by none of these functions, nor by any that those name."""
    kernels = {module: spans for module in modules if (spans := _kernels(module))}
    if not kernels:
        return []
    # Only a name from a file with kernels is looked up, so that no other file has to be parsed.
    names = {"".join(found) for m in kernels for found in _DEFINED.findall(m.file.text)}
    reached = set(entered)
    pending = list(reached)
    while pending:
        scope, node = pending.pop()
        for name in set(_NAME.findall(scope.span(node).text)):
            if name.rpartition(".")[2] in names:
                found = callees_of(scope.inner(node), as_dotted(name))
                new = {each.function for each in found if isinstance(each, BoundCallee)} - reached
                reached |= new
                pending += new
    places = {function.span for function in reached}
    return [span for spans in kernels.values() for span in spans if span not in places]


def _kernels(module: SourceModule) -> list[Span]:
    file = module.file
    spans = []
    for found in _KERNEL.finditer(file.text):
        is_decorator = not file.text[file.line_start(found.start()) : found.start()].strip()
        if is_decorator and (not found[0].startswith("@jit") or "triton" in file.text):
            spans.append(Span(file, *found.span(1)))
    if later := set(_JITTED_LATER.findall(file.text)):
        defined = _DEFINED.finditer(file.text)
        spans += (Span(file, *found.span(1)) for found in defined if found[1] in later)
    return spans

"""Reads the hints for an op from its C++ kernels."""

import re

from opgen.schema.model import Schema
from opgen.sources.cpp import has_cpp_kernels
from opgen.sources.cpp.analysis import Analysis
from opgen.sources.cpp.hints.literals import Globals
from opgen.sources.cpp.hints.symbols import symbol_for
from opgen.sources.cpp.hints.walk import Shared, Walk
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.writes import kernel_writes
from opgen.sources.hints.documented import documented_shapes
from opgen.sources.hints.model import Constraint, KernelHints, Quantity
from opgen.sources.hints.notes import Notes
from opgen.sources.op import Op
from opgen.sources.registry import Registry


def kernel_hints(registry: Registry, ops: list[Op], device: str = "cpu") -> dict[Op, KernelHints]:
    """The hints for each op that has a kernel for the device among the registry's files.

    An op need not be declared in those files: that of a live library is matched by its name.
    """
    if not has_cpp_kernels(registry):
        return {}
    analysis, found = Analysis.of(registry), {}
    known = Globals(analysis.program)
    for op in ops:
        if not (kernels := analysis.kernels(op, device.upper())):
            continue
        shared = Shared(analysis, known, device.upper(), Notes(), {})
        arguments = op.schema.arguments
        for kernel in kernels:
            variables = {
                kernel.parameters[at].name: symbol_for(op.schema.argument(name))
                for name, at in kernel.positions(op.schema).items()
            }
            shared.notes.add(*_documented(kernel, op.schema))
            Walk(shared, kernel, variables).run(kernel.body)
        written = {w.argument for k in kernels for w in kernel_writes(analysis, op, k, arguments)}
        found[op] = shared.notes.hints(a.name for a in arguments if a.name in written)
    return found


def _documented(kernel: Routine, schema: Schema) -> list[Constraint]:
    """The shapes in the comments that start on the lines of its parameters."""
    source, texts, numbers = kernel.function.source, {}, {}
    places = [each.place - source.base for each in kernel.parameters]
    # The last comment may follow the `{`.
    places.append(source.text.find("\n", kernel.body.place - source.base))
    for name, at in kernel.positions(schema).items():
        argument = schema.argument(name)
        following = source.text[places[at] : places[at + 1]]
        if not argument.is_tensor:
            numbers[kernel.parameters[at].name] = Quantity(name)
        elif not argument.is_list and "//" in following.partition("\n")[0]:
            texts[name] = " ".join(re.findall(r"//+\s*(.*)", following))
    return documented_shapes(texts, numbers)

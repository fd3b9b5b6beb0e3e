"""The C++ side of a registry, prepared once for the rules and the search that ask about it."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from weakref import WeakKeyDictionary

from opgen.sources.cpp import cpp_files
from opgen.sources.cpp.bindings import Bindings, KernelBinding
from opgen.sources.cpp.callgraph import CallGraph
from opgen.sources.cpp.flow.summaries import Summaries
from opgen.sources.cpp.lookup import Lookup
from opgen.sources.cpp.outside import is_vendored
from opgen.sources.cpp.program import CppProgram
from opgen.sources.cpp.routines import Routine
from opgen.sources.op import Op, OpKind
from opgen.sources.registry import Registry
from opgen.sources.text import SourceFile

_ANALYSES: WeakKeyDictionary[Registry, Analysis] = WeakKeyDictionary()


class Analysis:
    """The parsed C++ files of a registry, with their bindings and the summaries made so far.

    `exported` has the function behind each op that pybind11 binds.
    """

    def __init__(self, files: list[SourceFile], ops: list[Op]) -> None:
        self.program = CppProgram([file for file in files if not is_vendored(file.path)])
        self.lookup = Lookup(self.program)
        self.bindings = Bindings(self.lookup)
        self.summaries = Summaries(self.bindings)
        self.calls = CallGraph(self.lookup)
        self.exported: dict[Op, KernelBinding] = {}
        self._ops = ops

    @cached_property
    def _declared(self) -> dict[str, dict[SourceFile, Op]]:
        found: dict[str, dict[SourceFile, Op]] = defaultdict(dict)
        for op in self._ops:
            if op.literal:
                found[op.name][op.literal.file] = op
        return found

    @staticmethod
    def of(registry: Registry) -> Analysis:
        if registry not in _ANALYSES:
            _ANALYSES[registry] = Analysis(cpp_files(registry), registry.ops)
        return _ANALYSES[registry]

    def registered(self, op: Op) -> list[KernelBinding]:
        """The registrations of a function for the op."""
        if op in self.exported:
            return [self.exported[op]]
        if op.kind is not OpKind.SCHEMA:  # It was found in a module that is loaded.
            named = [each for each in self.exported.values() if each.name == op.schema.name]
            return [each for each in named if each.namespace == op.namespace] or named
        rivals = list(self._declared.get(op.name, {}).values()) if op.literal else []
        return self.bindings.of(op, rivals)

    def kernels(self, op: Op, device: str = "") -> list[Routine]:
        """The functions that run the op on real tensors: on one device, or else on any."""
        return self.bindings.running(self.registered(op), device)

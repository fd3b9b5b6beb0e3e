"""An op that `--function` names, as a target. torch is imported only when one is loaded."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from opgen.schema.model import Schema
from opgen.targets.base import LoadedOp
from opgen.targets.binding import UnboundError
from opgen.targets.imports import FunctionGlob, load_module
from opgen.targets.torch_target import TorchLibrary, loaded

if TYPE_CHECKING:
    from opgen.targets.functions import Member


@cache
def named_members(library: TorchLibrary, globs: tuple[FunctionGlob, ...]) -> dict[str, Member]:
    """Load the modules, once. Returns the callables that match, by their names as ops."""
    statements, _ = loaded(library)
    from opgen.targets.functions import members

    found = (m for each in globs for m in members(load_module(each.module, statements), each.glob))
    return {"::".join(member.op_name): member for member in found}


@dataclass(frozen=True)
class FunctionTarget:
    """A callable that the globs match, or a Function that one of those applies."""

    library: TorchLibrary
    globs: tuple[FunctionGlob, ...]
    namespace: str
    schema: Schema

    def fingerprint(self) -> str:
        return f"{self.library} {self.globs} {self.namespace} {self.schema}"

    def member(self) -> Member:
        named, name = named_members(self.library, self.globs), self.schema.name
        from opgen.targets.functions import Member, member_of

        if member := named.get(f"{self.namespace}::{name}"):
            return member
        modules = {each.module.name: each.module for each in named.values()}
        if (own := modules.get(self.namespace)) and name in own.members:
            return Member(own.members[name], own, name)
        statements = tuple(dict.fromkeys(s for each in modules.values() for s in each.statements))
        function = getattr(import_module(self.namespace), name, None)
        if not function or not (member := member_of(function, statements)):
            raise UnboundError("it is defined inside a function or a class")
        return member

    def load(self) -> LoadedOp:
        member = self.member()
        from opgen.targets import functions, torch_ops

        return functions.bind(member, self.schema, torch_ops.backend_of(self.library.device))

"""Ops of `torch.ops`, as a target of the probe."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from opgen.backends.base import Subject
from opgen.backends.torch_backend import TorchBackend
from opgen.errors import OpgenError
from opgen.probe.case import Case
from opgen.probe.effects import Observations
from opgen.probe.examine import examine
from opgen.probe.sandbox import Sandbox
from opgen.probe.twins import functional_twin
from opgen.schema.model import Schema
from opgen.sources.op import Op
from opgen.targets import torch_ops
from opgen.targets.binding import UnboundError


class TorchTarget:
    """`imports` are the statements that have loaded the libraries."""

    def __init__(self, namespaces: Sequence[str], imports: tuple[str, ...], device: str) -> None:
        self.backend, self.imports = TorchBackend(device), imports
        self.names = {namespace: torch_ops.registered_names(namespace) for namespace in namespaces}
        for namespace, names in self.names.items():
            if not names:
                raise OpgenError(f"torch.ops.{namespace} has no ops; load them with --import")
        torch_ops.require_device(device)
        torch_ops.warm_up()

    def live_ops(self) -> list[Op]:
        ops = []
        for namespace, names in self.names.items():
            for name in names:
                try:
                    overload = torch_ops.find_overload(namespace, name)
                    schema, tags = torch_ops.live_schema(overload), torch_ops.live_tags(overload)
                except UnboundError:  # It is listed all the same, and `bind` gives the reason.
                    base, _, suffix = name.partition(".")
                    schema, tags = Schema(base, suffix), frozenset()
                ops.append(Op(replace(schema, namespace=""), namespace, tags=tags))
        return ops

    def namespace_of(self, op: Op) -> str | None:
        """Where the op is to be found, if this target is to run it."""
        if op.namespace:
            return op.namespace if op.namespace in self.names else None
        holders = (space for space, names in self.names.items() if op.schema.full_name in names)
        return next(holders, next(iter(self.names)))

    def bind(self, op: Op) -> Subject:
        namespace = self.namespace_of(op) or ""
        subject = self._bind(namespace, op.schema)
        if op.derived_from:
            # Its own kernel takes anything, and passes it on.
            subject = replace(subject, forms=self._bind(namespace, op.derived_from.schema).forms)
        twin = None
        if op.schema.written:
            family = torch_ops.family(namespace, op.schema.base_name)
            with suppress(UnboundError):
                schema = functional_twin(op.schema, family)
                twin = self._bind(namespace, schema) if schema else None
        return replace(subject, tags=subject.tags | op.tags, twin=twin)

    def _bind(self, namespace: str, schema: Schema) -> Subject:
        return torch_ops.bind(namespace, schema, self.backend.device, self.imports)

    def enrol(self, op: Op, sandbox: Sandbox) -> None:
        sandbox.subjects[id(op)] = self.backend, self.bind(op)

    def examine(self, op: Op, sandbox: Sandbox, samples: Sequence[Case]) -> Observations:
        return examine(sandbox, id(op), samples)

"""Defining ops in `torch.library`, so that eager mode, export and the compiler all take them."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch

from opgen.runtime.arrays import leaves, map_leaves, pack
from opgen.runtime.operator import Kernel, Operator
from opgen.runtime.pytorch import kernels, views
from opgen.runtime.shapes import unpack
from opgen.runtime.signature import Values

Body = Callable[[Operator, Values], Any]

# PyTorch's own functionalisation passes arguments by name, to functions that have these already.
_CLASHING_NAMES = frozenset({"mode", "dispatch_key", "_mutable_op", "_all_bases"})


class Libraries(dict[str, Any]):
    """A `torch.library.Library` for each namespace. Its ops last as long as it does."""

    def __missing__(self, namespace: str) -> Any:
        return self.setdefault(namespace, torch.library.Library(namespace, "FRAGMENT"))


def register(operators: Iterable[Operator], namespace: str) -> Libraries:
    libraries = Libraries()
    for op in operators:
        home = op.namespace or namespace
        _define(libraries[home], op)
        if views.returns_views_alone(op):
            libraries[home].impl(op.__name__, _kernel(op, views.trace), "Functionalize")
        elif _needs_twin(op):
            twin = _define_twin(libraries[f"{home}_functional"], op)
            functionalized = _kernel(op, partial(_through_twin, twin))
            libraries[home].impl(op.__name__, functionalized, "Functionalize")
    return libraries


def _define(library: Any, op: Operator) -> None:
    library.define(op.schema.removeprefix(f"{op.namespace}::"), tags=_tags(op, _mutation_tag(op)))
    # With no tensor to go by, PyTorch would find neither a CPU nor a CUDA kernel.
    has_tensor = any(parameter.type == "Tensor" for parameter in op.parameters)
    by_key: dict[str, Body] = {"CPU": kernels.run_on, "CUDA": kernels.run}
    for key, body in (by_key if has_tensor else {"CompositeExplicitAutograd": kernels.run}).items():
        library.impl(op.__name__, _kernel(op, body), key)
    fake = _kernel(op, kernels.fake)
    torch.library.register_fake(f"{library.ns}::{op.__name__}", fake, lib=library)


def _kernel(op: Operator, body: Body) -> Kernel:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        return body(op, kernels.bound(op, args, kwargs))

    return kernel


def _tags(op: Operator, mutation: str | None = None) -> list[Any]:
    names = {*op.tags - {"inplace", "out"}, mutation}
    return [tag for name, tag in torch.Tag.__members__.items() if name in names]


def _needs_twin(op: Operator) -> bool:
    """Whether the op writes, in a way that PyTorch cannot make a functional graph of by itself."""
    if not op.signature.written or any(views.is_view(op, result) for result in op.results):
        return False
    if any(parameter.name in _CLASHING_NAMES for parameter in op.parameters):
        return True
    return not _mutation_tag(op) and any(r.alias or r.type != "Tensor" for r in op.results)


def _mutation_tag(op: Operator) -> str | None:
    """`inplace` or `out`, if this PyTorch has the tag and the op meets its strict terms."""
    written = [p for p in op.parameters if p.written]
    returns_them = [result.alias for result in op.results] == [p.name for p in written]
    if not written or not returns_them or any(p.type != "Tensor" for p in written):
        return None
    if not hasattr(torch.Tag, "inplace"):
        return None
    if all(p.keyword_only for p in written):
        return "out"
    return "inplace" if written == [op.parameters[0]] else None


def _define_twin(library: Any, op: Operator) -> Any:
    """The op without its mutations: it returns its new results, then each written argument."""
    arguments = [f"{p.type} {p.name}" for p in op.parameters]
    types = [r.type for r in op.results if not r.alias] + [
        p.type for p in op.parameters if p.written
    ]
    schema = f"{op.__name__}({', '.join(arguments)}) -> ({', '.join(types)})"
    library.define(schema, tags=_tags(op))
    for_real, for_fake = (partial(_on_copies, op, body) for body in (kernels.run, kernels.fake))
    library.impl(op.__name__, for_real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{library.ns}::{op.__name__}", for_fake, lib=library)
    packet = getattr(getattr(torch.ops, library.ns), op.__name__.partition(".")[0])
    return getattr(packet, op.overload or "default")


def _on_copies(op: Operator, body: Body, *args: Any) -> Any:
    given = {p.name: value for p, value in zip(op.parameters, args, strict=True)}
    copies = {p.name: map_leaves(_dense_copy, given[p.name]) for p in op.parameters if p.written}
    pairs = zip(op.results, unpack(op, body(op, given | copies)), strict=True)
    return pack([*(value for result, value in pairs if not result.alias), *copies.values()])


def _through_twin(twin: Any, op: Operator, given: Values) -> Any:
    written = [given[p.name] for p in op.parameters if p.written]
    outputs = twin(*given.values())
    values = iter(outputs if len(twin._schema.returns) > 1 else [outputs])
    results = [given[result.alias] if result.alias else next(values) for result in op.results]
    for tensor, new in zip(leaves(written), leaves(list(values)), strict=True):
        tensor.copy_(new)
    return pack(results)


def _dense_copy(tensor: Any) -> Any:
    return None if tensor is None else tensor.clone(memory_format=torch.contiguous_format)

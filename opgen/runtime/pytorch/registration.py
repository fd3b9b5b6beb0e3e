"""Defining ops in `torch.library`, so that eager mode, export and the compiler all take them."""

import hashlib
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch

from opgen import __version__
from opgen.runtime.arrays import leaves, map_leaves, pack
from opgen.runtime.kernels import Kernels
from opgen.runtime.operator import Kernel, Operator
from opgen.runtime.pytorch import autocast, autograd, composite, exchange, kernels, overloads, views
from opgen.runtime.pytorch.dynamo import untraced
from opgen.runtime.shapes import unpack
from opgen.runtime.signature import Values
from opgen.runtime.variants import Variant

Body = Callable[[Operator, Values], Any]

# PyTorch's own functionalisation passes arguments by name, to functions that have these already.
_CLASHING_NAMES = frozenset({"mode", "dispatch_key", "_mutable_op", "_all_bases"})
_RANDOM = "nondeterministic_seeded"


class Libraries(dict[str, Any]):
    """A `torch.library.Library` for each namespace. Its ops last as long as it does."""

    def __missing__(self, namespace: str) -> Any:
        return self.setdefault(namespace, torch.library.Library(namespace, "FRAGMENT"))


def register(operators: Sequence[Operator], namespace: str) -> Libraries:
    """Define each op in `torch.library`. `namespace` is for those that have none."""
    libraries = Libraries()
    for op in operators:
        home = op.namespace or namespace
        _define(libraries[home], op)
        if views.returns_views_alone(op):
            libraries[home].impl(op.__name__, _kernel(op, views.trace), "Functionalize")
        elif _needs_functionalization(op):
            body = _functionalized(libraries, home, op)
            libraries[home].impl(op.__name__, _kernel(op, body), "Functionalize")
    _tag_compiler_caches(operators)
    return libraries


def _tag_compiler_caches(operators: Sequence[Operator]) -> None:
    """Add a digest of the ops to the key of the compiler's caches on disk.

    They know an op by its name alone, and would keep an old formula, view or shape.
    """
    if config := getattr(torch.compiler, "config", None):
        traced = [(op.schema, op.autocast, op.derivatives) for op in operators]
        declared = (op.implementation for op in operators)
        folders = {each.folder.path for each in declared if isinstance(each, Kernels)}
        modules = sorted(path for folder in folders for path in folder.rglob("*.py"))
        sources = [path.read_bytes() for path in modules if path.is_file()]
        digest = hashlib.sha256(repr((__version__, traced, sources)).encode()).hexdigest()
        config.cache_key_tag += f"+opgen.{digest[:16]}"


def _declare(library: Any, op: Operator, schema: str) -> Any:
    library.define(schema, tags=_tags(op))
    overload = overloads.find_overload(library.ns, op)
    if _RANDOM in op.tags:
        from torch._functorch.compile_utils import rand_ops

        # In training the compiler merges equal calls of any op but these, whatever its tags.
        rand_ops.append(overload.overloadpacket)
    return overload


def _define(library: Any, op: Operator) -> None:
    overloads.OVERLOADS[op] = _declare(library, op, op.schema.removeprefix(f"{op.namespace}::"))
    on_cpu, anywhere = kernels.cpu_kernel(op), _kernel(op, kernels.run)
    if any(parameter.type == "Tensor" for parameter in op.parameters):
        library.impl(op.__name__, untraced(on_cpu), "CPU")
        library.impl(op.__name__, anywhere, "CUDA")
    else:  # With no tensor to go by, PyTorch would find neither a CPU nor a CUDA kernel.
        library.impl(op.__name__, anywhere, "CompositeExplicitAutograd")
    fake = _kernel(op, kernels.fake)
    torch.library.register_fake(f"{library.ns}::{op.__name__}", fake, lib=library)
    if not op.signature.tensors:
        return
    _replaceable(library, op, "Autograd", autograd.kernel(op, on_cpu), with_keyset=True)
    if op.autocast != "none" and not any(views.is_view(op, result) for result in op.results):
        for device_type, key in autocast.KEYS.items():
            _replaceable(library, op, key, autocast.kernel(op, device_type), with_keyset=False)


def _replaceable(library: Any, op: Operator, key: str, kernel: Kernel, with_keyset: bool) -> None:
    """Register a kernel that `register_autograd` or `register_autocast` may replace."""
    # `Library.impl` would record it, and torch 2.4 refuses to replace a recorded kernel.
    library.m.impl(op.__name__, key, untraced(kernel), with_keyset)
    _spend_override_warning()


@cache
def _spend_override_warning() -> None:
    """Use up PyTorch's one warning about a replaced kernel, as `custom_op` does too."""
    library = torch.library.Library("opgen", "FRAGMENT")
    library.define("_scratch() -> ()")
    with warnings.catch_warnings(action="ignore"):
        for _ in range(2):
            library.m.impl("_scratch", "CPU", lambda: None, False)


def _kernel(op: Operator, body: Body) -> Kernel:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        return body(op, kernels.bound(op, args, kwargs))

    return untraced(kernel)


def _tags(op: Operator) -> list[Any]:
    # Inductor miscompiles ops with either of these tags. It calls an `out` form with its defaults
    # twice, and reuses the result of an `inplace` one and its argument as two buffers.
    names = {*op.tags - {"inplace", "out"}, "pt2_compliant_tag"}
    return [tag for name, tag in torch.Tag.__members__.items() if name in names]


def _needs_functionalization(op: Operator) -> bool:
    """Whether the op writes, in a way that PyTorch cannot make a functional graph of by itself."""
    if not op.signature.written or any(views.is_view(op, result) for result in op.results):
        return False
    # PyTorch's own wrapper hides that an op is random, and two such calls would be merged.
    if _RANDOM in op.tags or any(p.name in _CLASHING_NAMES for p in op.parameters):
        return True
    return any(r.alias or r.type != "Tensor" for r in op.results)


def _functionalized(libraries: Libraries, home: str, op: Operator) -> Body:
    """The op as a call that writes nothing, and then a `copy_` into each written argument."""
    if isinstance(op.implementation, Variant) and not op.implementation.source.signature.written:
        return partial(composite.run, call=overloads.call)
    return partial(_through_twin, _define_twin(libraries[f"{home}_functional"], op))


def _define_twin(library: Any, op: Operator) -> Any:
    """The op without its mutations: it returns its new results, then each written argument."""
    arguments = [f"{p.type} {p.name}" for p in op.parameters]
    types = [result.type for result in op.results if not result.alias]
    types += (p.type for p in op.parameters if p.written)
    schema = f"{op.__name__}({', '.join(arguments)}) -> ({', '.join(types)})"
    twin = _declare(library, op, schema)
    for_real, for_fake = (_on_copies(op, body) for body in (kernels.run, kernels.fake))
    library.impl(op.__name__, for_real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{library.ns}::{op.__name__}", for_fake, lib=library)
    return twin


def _on_copies(op: Operator, body: Body) -> Kernel:
    def kernel(*args: Any) -> Any:
        given = {p.name: value for p, value in zip(op.parameters, args, strict=True)}
        written = (p.name for p in op.parameters if p.written)
        copies = {name: map_leaves(exchange.dense_copy, given[name]) for name in written}
        pairs = zip(op.results, unpack(op, body(op, given | copies)), strict=True)
        return pack([*(value for result, value in pairs if not result.alias), *copies.values()])

    return untraced(kernel)


def _through_twin(twin: Any, op: Operator, given: Values) -> Any:
    written = [given[p.name] for p in op.parameters if p.written]
    outputs = twin(*given.values())
    values = iter(outputs if len(twin._schema.returns) > 1 else [outputs])
    results = [given[result.alias] if result.alias else next(values) for result in op.results]
    for tensor, new in zip(leaves(written), leaves(list(values)), strict=True):
        tensor.copy_(new)
    return pack(results)

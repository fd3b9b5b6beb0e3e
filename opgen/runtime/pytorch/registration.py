"""Defining ops in `torch.library`, so that eager mode, export and the compiler all take them."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch

from opgen.runtime.arrays import leaves, pack
from opgen.runtime.operator import Kernel, Operator
from opgen.runtime.pytorch import (
    autocast,
    autograd,
    backward,
    batching,
    caches,
    composite,
    kernels,
    overloads,
    randomness,
    views,
)
from opgen.runtime.pytorch.dynamo import untraced
from opgen.runtime.pytorch.kernels import Body
from opgen.runtime.shapes import DYNAMIC
from opgen.runtime.signature import Values
from opgen.runtime.variants import Variant

# PyTorch's own functionalisation passes arguments by name, to functions that have these already.
_CLASHING_NAMES = frozenset({"mode", "dispatch_key", "_mutable_op", "_all_bases"})
# The key at which a call reaches `torch.func`, before any of its transforms has seen it.
_TRANSFORMS = "FuncTorchDynamicLayerFrontMode"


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
            trace = _kernel(op, views.trace)
            libraries[home].impl(op.__name__, trace, "Functionalize")
            _replaceable(libraries[home], op, "FuncTorchBatched", trace, with_keyset=False)
        elif any(views.is_view(op, result) for result in op.results):
            continue
        elif op.signature.written:
            _functionalize(libraries, home, op)
        else:
            _batch(libraries[home], op, overloads.OVERLOADS[op])
    caches.note_sources(operators)
    return libraries


def _declare(library: Any, op: Operator, schema: str) -> Any:
    # TorchScript merges equal calls of an op that writes nothing, unless it is told this.
    is_random, parsed = randomness.is_random(op), torch._C.parse_schema(schema)
    has_aliases = any(each.alias_info for each in (*parsed.arguments, *parsed.returns))
    library.define(schema, "CONSERVATIVE" if is_random and not has_aliases else "", tags=_tags(op))
    overload = overloads.find_overload(library.ns, op)
    if is_random:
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
    differentiate = autograd.kernel(overloads.OVERLOADS[op], _kernel(op, autograd.record), on_cpu)
    _replaceable(library, op, "Autograd", differentiate, with_keyset=True)
    if op.autocast != "none" and not any(views.is_view(op, result) for result in op.results):
        for device_type, key in autocast.KEYS.items():
            _replaceable(library, op, key, autocast.kernel(op, device_type), with_keyset=False)


def _batch(library: Any, op: Operator, overload: Any) -> None:
    """Register the rule for vmap. A random op needs it even where no tensor is batched."""
    is_random = randomness.is_random(op)
    kernel = batching.kernel(overload, is_random=is_random)
    key = "FuncTorchVmapMode" if is_random else "FuncTorchBatched"
    _replaceable(library, op, key, kernel, with_keyset=False)


def _replaceable(library: Any, op: Operator, key: str, kernel: Kernel, with_keyset: bool) -> None:
    """Register a kernel that `register_autograd`, `register_vmap` and their like may replace."""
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
    if randomness.is_random(op):
        names.add(randomness.TAG)
    return [tag for name, tag in torch.Tag.__members__.items() if name in names]


def _functionalize(libraries: Libraries, home: str, op: Operator) -> None:
    """Where PyTorch cannot follow the op's writes, make it a functional call and then `copy_`."""
    keys = []
    if _needs_functionalization(op):
        keys.append("Functionalize")
    if any(p.written and p.is_list for p in op.parameters):
        keys.append("Tracer")  # torch.jit.trace would drop the call.
    variant, body = op.implementation, partial(composite.run, call=overloads.call)
    if not isinstance(variant, Variant) or variant.source.signature.written or DYNAMIC in op.tags:
        twin = cache(lambda: _define_twin(libraries[f"{home}_functional"], op))
        if keys:
            twin()  # A saved graph may name it.
        body = partial(_through_twin, twin)
    for key in (*keys, _TRANSFORMS):
        libraries[home].impl(op.__name__, _kernel(op, body), key)


def _needs_functionalization(op: Operator) -> bool:
    """Whether PyTorch cannot make a functional graph of the op's writes by itself."""
    # PyTorch's own wrapper hides that an op is random, and two such calls would be merged.
    if randomness.is_random(op) or any(p.name in _CLASHING_NAMES for p in op.parameters):
        return True
    return any(r.alias or r.type != "Tensor" for r in op.results)


def _define_twin(library: Any, op: Operator) -> Any:
    """The op without its mutations: it returns its new results, then each written argument."""
    arguments = [f"{p.type} {p.name}" for p in op.parameters]
    types = [result.type for result in op.results if not result.alias]
    types += (p.type for p in op.parameters if p.written)
    schema = f"{op.__name__}({', '.join(arguments)}) -> ({', '.join(types)})"
    twin = _declare(library, op, schema)
    recording = autograd.record if isinstance(op.implementation, Variant) else backward.record
    for_real, for_fake, record = (
        _on_copies(op, body) for body in (kernels.run, kernels.fake, recording)
    )
    library.impl(op.__name__, for_real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{library.ns}::{op.__name__}", for_fake, lib=library)
    _replaceable(library, op, "Autograd", autograd.kernel(twin, record, for_real), with_keyset=True)
    _batch(library, op, twin)
    return twin


def _on_copies(op: Operator, body: Body) -> Kernel:
    def kernel(*args: Any) -> Any:
        given = {p.name: value for p, value in zip(op.parameters, args, strict=True)}
        return kernels.on_copies(op, body, given)

    return untraced(kernel)


def _through_twin(find_twin: Callable[[], Any], op: Operator, given: Values) -> Any:
    twin = find_twin()
    written = [given[p.name] for p in op.parameters if p.written]
    outputs = twin(*given.values())
    values = iter(outputs if len(twin._schema.returns) > 1 else [outputs])
    results = [given[result.alias] if result.alias else next(values) for result in op.results]
    for tensor, new in zip(leaves(written), leaves(list(values)), strict=True):
        tensor.copy_(new)
    return pack(results)

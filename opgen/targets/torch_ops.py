"""The ops that are registered with the running PyTorch."""

import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch

from opgen.backends.torch_backend import TorchBackend
from opgen.effects import CUDA_NOT_ASKED_FOR
from opgen.errors import OpgenError
from opgen.schema.model import Named, Schema
from opgen.schema.parser import SchemaError, parse_schema
from opgen.sources.op import Op
from opgen.targets.base import CallingMode, LoadedOp, TorchKernels
from opgen.targets.binding import Callee, CudaBinding, UnboundError
from opgen.targets.expressions import attribute
from opgen.targets.torch_target import BUILTIN_NAMESPACES

# The dispatch key of each layout, without its device.
_LAYOUT_KEYS = {
    "sparse_coo": "Sparse",
    "sparse_csr": "SparseCsr",
    "quint8": "Quantized",
    "qint8": "Quantized",
    "nested": "NestedTensor",
}
_COMPOSITE_KEYS = (
    "CompositeImplicitAutograd",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
)

# Only in inference mode does a dispatch mode see a CompositeImplicit op whole. But that mode skips
# Autograd kernels, and some libraries register no other.
_INFERENCE = CallingMode(torch.inference_mode, "torch.inference_mode()")
NO_GRAD = CallingMode(torch.no_grad, "torch.no_grad()")

backend_of = cache(TorchBackend)


def registered_names(namespace: str) -> list[str]:
    """`name.overload` of every op in a namespace."""
    prefix = f"{namespace}::"
    names = torch._C._dispatch_get_all_op_names()
    return sorted(name.removeprefix(prefix) for name in names if name.startswith(prefix))


def find_overload(namespace: str, full_name: str) -> Any:
    name, _, overload = full_name.partition(".")
    try:
        return getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")
    except (AttributeError, RuntimeError):
        raise UnboundError(f"torch.ops.{namespace} has no such op") from None


def declaration(namespace: str, full_name: str) -> Op:
    """A registered op. One whose schema cannot be read is listed, and `bind` gives the reason."""
    try:
        return declaration_of(find_overload(namespace, full_name))
    except UnboundError:
        name, _, overload = full_name.partition(".")
        return Op(Schema(name, overload), namespace)


def declaration_of(overload: Any) -> Op:
    schema = replace(live_schema(overload), namespace="")
    return Op(
        schema, overload.namespace, tags=live_tags(overload), is_inferred=_is_inferred(schema)
    )


def live_schema(overload: Any) -> Schema:
    return _parsed(overload._schema)


def _parsed(schema: Any) -> Schema:
    # The runtime prints `Tensor!` as `Tensor($0! -> )`, which is not in its own grammar.
    text = re.sub(r"\(\$\d+!(?: -> )?\)", "!", str(schema))
    try:
        return parse_schema(text, builtin=True)
    except SchemaError as error:
        raise UnboundError(f"its schema cannot be read: {error}") from None


def live_tags(overload: Any) -> frozenset[str]:
    return frozenset(tag.name for tag in overload.tags)


def family(namespace: str, base_name: str) -> list[Schema]:
    """The registered ops that may be the functional form of one with this base name."""
    schemas = []
    for name in (base_name, f"{base_name}_functional"):
        for schema in torch._C._jit_get_schemas_for_operator(f"{namespace}::{name}"):
            with suppress(UnboundError):
                schemas.append(_parsed(schema))
    return schemas


def require_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise OpgenError("--device cuda: torch finds no CUDA device; try --device emulated")


def bind(namespace: str, schema: Schema, device: str, imports: tuple[str, ...]) -> LoadedOp:
    """The registered op that `schema` declares. `imports` are the statements that load it."""
    overload = find_overload(namespace, schema.full_name)
    live = live_schema(overload)
    if _is_inferred(live) and len(live.arguments) == len(schema.arguments):
        pairs = zip(live.arguments, schema.arguments, strict=True)
        live = replace(live, arguments=tuple(replace(own, name=its.name) for own, its in pairs))
        if schema.varreturns or any(each.type == Named("Any") for each in schema.arguments):
            schema = replace(live, namespace=schema.namespace)  # Reading did not know every type.
    if _shape_of(live) != _shape_of(schema):
        raise UnboundError(f"the registered op has other arguments: {live}")
    name, key = f"{namespace}::{schema.full_name}", device.upper()
    own = has_kernel(name, key)
    composite = not own and has_kernel(name, _COMPOSITE_KEYS[0])
    dense = own or any(has_kernel(name, each) for each in _COMPOSITE_KEYS)
    special = [n for n, prefix in _LAYOUT_KEYS.items() if has_kernel(name, prefix + key)]
    is_builtin = namespace in BUILTIN_NAMESPACES
    # PyTorch gives each op of its own an Autograd kernel, which only passes the call on.
    autograd_keys = () if dense or is_builtin else ("Autograd", f"Autograd{key}")
    in_autograd = name not in custom_ops() and any(has_kernel(name, each) for each in autograd_keys)
    if not dense and not special and not in_autograd:
        raise UnboundError(f"it has no {key} kernel{_other_device(name, key)}")

    expression = attribute(f"torch.ops.{namespace}", schema.name, schema.overload or "default")
    # `custom_op` registers a Meta kernel that only raises, until it is given a fake.
    is_placeholder = name in custom_ops() and not custom_ops()[name]._abstract_fn
    has_fake = has_kernel(name, "Meta") and not composite and not is_placeholder
    is_python = not is_builtin and _is_in_python(name, key)
    return LoadedOp(
        backend_of(device),
        schema,
        Callee(overload, imports, expression, withholds=name in custom_ops()),
        live_tags(overload),
        composite,
        ("dense", *special) if dense or in_autograd else tuple(special),
        kernels=TorchKernels(has_fake, has_kernel(name, f"Autocast{key}"), is_python),
        context=NO_GRAD if in_autograd else _INFERENCE,
        cuda=CudaBinding(CUDA_NOT_ASKED_FOR) if key == "CPU" and _has_cuda_kernel(name) else None,
        is_builtin=is_builtin,
        has_autograd=not schema.outs and (composite or _has_gradient(name, key)),
    )


def _other_device(name: str, key: str) -> str:
    if key == "CPU" and _has_cuda_kernel(name):
        return "; run its CUDA kernel with --device emulated"
    if key == "CUDA" and has_kernel(name, "CPU"):
        return "; run its CPU kernel with --device cpu"
    return ""


def _has_cuda_kernel(name: str) -> bool:
    return any(
        has_kernel(name, f"{prefix}CUDA") for prefix in ("", "Autograd", *_LAYOUT_KEYS.values())
    )


def _has_gradient(name: str, key: str) -> bool:
    if name in custom_ops():
        return custom_ops()[name]._backward_fn is not None
    return has_kernel(name, "Autograd") or has_kernel(name, f"Autograd{key}")


def has_kernel(name: str, key: str) -> bool:
    """Whether the op has a kernel for the dispatch key. One of TorchScript alone has none."""
    is_registered = torch._C._dispatch_has_kernel(name)
    return bool(is_registered and torch._C._dispatch_has_kernel_for_dispatch_key(name, key))


def _is_in_python(name: str, key: str) -> bool:
    """Whether Python code registered the op's kernel for this dispatch key."""
    table = torch._C._dispatch_dump_table(name)
    return bool(re.search(rf"^{key}: registered at (.+\.py|<\w+>|/dev/null):\d+", table, re.M))


def custom_ops() -> Mapping[str, Any]:
    """The ops that `custom_op` has defined, by name. torch gives each an Autograd kernel."""
    return getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})


def warm_up() -> None:
    """Do once what torch does lazily, so that no forked process has to do it again."""
    torch.set_num_threads(1)
    with suppress(RuntimeError):
        torch.ops.aten.empty.memory_format([-1])
    # Fake kernels and `custom_op` import Dynamo, which takes seconds, on their first call.
    import_module("torch._dynamo")
    with torch._subclasses.FakeTensorMode():
        torch.empty(1) + 1
    if "opgen.emulator.triton.driver" in sys.modules:  # A first launch takes half a second.
        import_module("opgen.emulator.triton.compiler")
        if find_spec("triton.experimental"):
            import_module("triton.experimental.gluon")


def _is_inferred(schema: Schema) -> bool:
    """Whether torch took the schema from a C++ signature, and so numbered its arguments."""
    names = [argument.name for argument in schema.arguments]
    return bool(names) and names == [f"_{at}" for at in range(len(names))]


def _shape_of(schema: Schema) -> list[tuple[str, bool, bool]]:
    return [(a.name, a.keyword_only, a.is_tensor) for a in schema.arguments]

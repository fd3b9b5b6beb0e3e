"""The ops that are registered with the running PyTorch."""

import re
from contextlib import suppress
from importlib import import_module
from keyword import iskeyword
from typing import Any

import torch

from opgen.backends.base import Subject
from opgen.errors import OpgenError
from opgen.schema.model import Schema, innermost
from opgen.schema.parser import SchemaError, parse_schema
from opgen.targets.binding import Callee, UnboundError

# The dispatch key of each form of tensor, without its device.
_FORM_KEYS = {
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

_FAKE_SOURCE = '''\
def fake(*args, **kwargs):
    """Call the op as a compiler does, on tensors that have no data."""
    from torch._subclasses import FakeTensorMode
    from torch.utils._pytree import tree_map_only

    with FakeTensorMode() as mode:
        args, kwargs = tree_map_only(torch.Tensor, mode.from_tensor, (args, kwargs))
        return {op}(*args, **kwargs)
'''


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
        raise OpgenError("--device cuda: torch finds no CUDA device")


def bind(namespace: str, schema: Schema, device: str, imports: tuple[str, ...]) -> Subject:
    """The registered op that `schema` declares. `imports` are the statements that load it."""
    overload = find_overload(namespace, schema.full_name)
    live = live_schema(overload)
    if _shape_of(live) != _shape_of(schema):
        raise UnboundError(f"the registered op has other arguments: {live}")
    name = f"{namespace}::{schema.full_name}"

    def has_kernel(key: str) -> bool:
        with suppress(RuntimeError):
            return bool(torch._C._dispatch_has_kernel_for_dispatch_key(name, key))
        return False

    key = device.upper()
    own = has_kernel(key)
    composite = not own and has_kernel(_COMPOSITE_KEYS[0])
    dense = own or any(map(has_kernel, _COMPOSITE_KEYS))
    special = [form for form, prefix in _FORM_KEYS.items() if has_kernel(prefix + key)]
    if not dense and not special:
        raise UnboundError(f"it has no {key} kernel")

    expression = _attribute(f"torch.ops.{namespace}", schema.name, schema.overload or "default")
    return Subject(
        schema,
        Callee(overload, imports, expression),
        live_tags(overload),
        composite,
        ("dense", *special) if dense else tuple(special),
        fakes=_fakes(overload, expression, imports) if has_kernel("Meta") and not composite else (),
    )


def warm_up() -> None:
    """Do once what torch does lazily, so that no forked process has to do it again."""
    torch.set_num_threads(1)
    with suppress(RuntimeError):
        torch.empty(-1)
    # Fake kernels and `custom_op` import Dynamo, which takes seconds, on their first call.
    import_module("torch._dynamo")
    with torch._subclasses.FakeTensorMode():
        torch.empty(1) + 1


def _shape_of(schema: Schema) -> list[tuple[str, bool, bool]]:
    return [(a.name, a.keyword_only, innermost(a.type).name == "Tensor") for a in schema.arguments]


def _attribute(expression: str, *names: str) -> str:
    for name in names:
        reserved = iskeyword(name)
        expression = f'getattr({expression}, "{name}")' if reserved else f"{expression}.{name}"
    return expression


def _fakes(overload: Any, expression: str, imports: tuple[str, ...]) -> tuple[Callee, ...]:
    """The Meta kernel is quick, but only a fake tensor knows which device it stands for."""

    def on_meta(*args: Any, **kwargs: Any) -> Any:
        return overload(*map(_to_meta, args), **{k: _to_meta(v) for k, v in kwargs.items()})

    source = _FAKE_SOURCE.format(op=expression)

    def on_fake(*args: Any, **kwargs: Any) -> Any:
        scope: dict[str, Any] = {"torch": torch}
        exec(source, scope)
        with torch.inference_mode(False):
            return scope["fake"](*args, **kwargs)

    return Callee(on_meta, imports, expression), Callee(on_fake, (*imports, source), "fake")


def _to_meta(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    if isinstance(value, torch.device):
        return torch.device("meta")
    return [_to_meta(item) for item in value] if isinstance(value, list) else value

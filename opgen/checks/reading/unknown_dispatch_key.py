from collections.abc import Iterator
from functools import cache

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.registry import Registry
from opgen.sources.spelling import did_you_mean

_BACKENDS = (
    *("CPU", "CUDA", "HIP", "XLA", "MTIA", "MPS", "IPU", "XPU", "HPU", "VE", "Lazy", "Meta"),
    *("MAIA", "PrivateUse1", "PrivateUse2", "PrivateUse3"),
)
_KINDS = ("Quantized", "Sparse", "SparseCsr", "NestedTensor", "Autograd", "Autocast")
_KEYS = frozenset(
    {kind + backend for kind in ("", *_KINDS) for backend in ("", *_BACKENDS)} - {""}
    | {"CompositeImplicitAutograd", "CompositeImplicitAutogradNestedTensor", "CatchAll"}
    | {"CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional", "BackendSelect"}
    | {"MkldnnCPU", "ZeroTensor", "Conjugate", "Negative", "Named", "Vulkan", "Metal", "FPGA"}
    | {"AutogradOther", "AutogradNestedTensor", "ADInplaceOrView", "Functionalize", "Python"}
    | {"Tracer", "Batched", "VmapMode", "FuncTorchBatched", "FuncTorchBatchedDecomposition"}
)


@rule("unknown-dispatch-key", Severity.WARNING, Scope.REGISTRY)
def unknown_dispatch_key(registry: Registry) -> Iterator[Finding]:
    """A key under `dispatch` is not one of PyTorch's dispatch keys.

    No call ever reaches the kernel that it names. It is a warning because a fork of PyTorch may
    add keys of its own.

    Wrong:

    ```yaml
    - func: negate(Tensor self) -> Tensor
      dispatch:
        CPU, Cuda: negate
    ```

    Right:

    ```yaml
    - func: negate(Tensor self) -> Tensor
      dispatch:
        CPU, CUDA: negate
    ```
    """
    hint = cache(did_you_mean)
    for entry in registry.entries:
        for key in entry.dispatch_keys_outside(_KEYS):
            message = f"unknown dispatch key `{key.text}`{hint(key.text, _KEYS)}"
            yield Finding(None, None, message, span=key.span, about=entry.name)

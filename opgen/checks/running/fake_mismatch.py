from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.mismatches import gravest
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op

# The message and the advice for each way to be wrong, the gravest first.
_FAULTS = {
    Kind.FAKE_DIFFERS: (
        "disagrees with its fake kernel",
        "work out the shape and the dtype as the kernel does",
    ),
    Kind.FAKE_MISCOUNTS: (
        "returns other tensors than its fake kernel",
        "return a tensor from the fake kernel exactly where the kernel returns one",
    ),
    Kind.FAKE_RAISES: (
        "takes a call on which its fake kernel raises",
        "give the fake kernel the schema's parameters and defaults, and have it read no data",
    ),
    Kind.FAKE_REFUSES: (
        "takes a call on which its fake kernel raises",
        "have the kernel and the fake kernel take the same calls",
    ),
    Kind.FAKE_ALIASES: (
        "has a fake kernel that returns an alias",
        "return a new tensor from the fake kernel, such as `torch.empty_like(x)`",
    ),
    Kind.FAKE_DEVICE_DIFFERS: (
        "has a fake kernel that puts a result on the wrong device",
        "allocate with `x.new_empty(...)`, or pass `device=x.device`",
    ),
    Kind.FAKE_STRIDES_DIFFER: (
        "disagrees with its fake kernel on the strides of a result",
        "allocate alike in both: `empty_like` keeps the order of the strides, `new_empty` does not",
    ),
    Kind.FAKE_AUTOCAST_DIFFERS: (
        "disagrees with its fake kernel under autocast",
        "cast in an autocast rule and not in the kernel, since a fake kernel sees autocast as off",
    ),
    Kind.META_DIFFERS: (
        "gives another result on the meta device",
        "have the Meta kernel work out the shape and the dtype as the fake kernel does",
    ),
}


@rule("fake-mismatch", Severity.ERROR, Scope.RUN, *_FAULTS)
def fake_mismatch(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The fake kernel or shape function does not predict what the real kernel gives.

    `torch.compile` and `torch.export` size their buffers and pick their kernels by the prediction.
    It must have the real results' number, shapes, dtypes, strides and device, also under autocast
    and on the meta device. It must return no alias that the kernel does not, and not raise on a
    call that the kernel accepts. Only an op's most serious mismatch is reported.

    Wrong:

    ```python
    # ops.py
    import torch

    library = torch.library.Library("example", "DEF")
    library.define("flat(Tensor x) -> Tensor")
    library.impl("flat", lambda x: x.flatten().clone(), "CPU")
    library.impl("flat", lambda x: x.new_empty(x.shape), "Meta")
    ```

    ```console
    $ opgen lint --import ops.py --torch example
    ```

    Right:

    ```python
    # ops.py
    import torch

    library = torch.library.Library("example", "DEF")
    library.define("flat(Tensor x) -> Tensor")
    library.impl("flat", lambda x: x.flatten().clone(), "CPU")
    library.impl("flat", lambda x: x.new_empty(x.numel()), "Meta")
    ```

    ```console
    $ opgen lint --import ops.py --torch example
    ```
    """
    yield from gravest(
        Finding(op, None, message, evidence, advice=advice)
        for kind, (message, advice) in _FAULTS.items()
        for _, evidence in seen.of(kind)
    )

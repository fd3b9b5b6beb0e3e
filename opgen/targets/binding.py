"""How a project's op is called: by a worker, and by a stand-alone script."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Callee:
    """A function that takes the schema's arguments, and the Python source that reaches it.

    After the statements in `imports`, none of which names opgen, `expression` evaluates to a
    function that behaves as `function` does. One that `withholds` is a `custom_op`: torch raises in
    place of returning a result that is an alias.
    """

    function: Callable[..., Any]
    imports: tuple[str, ...]
    expression: str
    withholds: bool = False

    def through(self, wrapper: Callable[[Callable[..., Any]], Callable[..., Any]]) -> "Callee":
        """The callee inside a wrapper, for whose result the kernel's cannot stand in."""
        return Callee(wrapper(self.function), self.imports, self.expression)


@dataclass(frozen=True)
class CudaBinding:
    """A CUDA kernel. `callee` is None unless it can be run.

    `preparation` is for the report: whether it was compiled, or why it goes no further.
    `compile_error` is the compiler's message if the kernel is at fault, and `compile_reproducer` a
    script that shows it. One that `is_derived` runs the kernel of another form of the op. One
    that runs `on_stand_in` is the user's own CuPy code, on the host.
    """

    preparation: str
    callee: Callee | None = None
    compile_error: str | None = None
    compile_reproducer: str | None = None
    on_device: bool = False
    is_derived: bool = False
    on_stand_in: bool = False


@dataclass(frozen=True)
class Binding:
    """An op of a project.

    `reference` runs on NumPy arrays through the dispatcher and its modes. `fake` is the author's
    shape function, if any: it returns, for each result, something with `shape` and `dtype`.
    """

    reference: Callee
    fake: Callee | None = None
    cuda: CudaBinding | None = None


class UnboundError(Exception):
    """The op cannot be called. The message is the reason why it is not checked."""

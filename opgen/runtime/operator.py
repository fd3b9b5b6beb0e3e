"""The dispatcher: from a call, through overriding types and modes, to a kernel."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any, Protocol

from opgen.runtime.arrays import Backend, leaves
from opgen.runtime.derivatives import Formula, Input, Output, outputs_of
from opgen.runtime.devices import on_its_device
from opgen.runtime.modes import STACK, enter_top_mode
from opgen.runtime.overrides import hand_over, overriders
from opgen.runtime.parameters import Parameter, Result, python_names
from opgen.runtime.results import with_names
from opgen.runtime.signature import CallError, Misfit, Signature, Values

Kernel = Callable[..., Any]
# A kernel, whether a call gives it every argument in order, and otherwise a name and a default for
# each positional and each keyword-only argument yet to fill.
Route = tuple[Kernel, bool, tuple[tuple[str, Any], ...], tuple[tuple[str, Any], ...]]

# For torch.library, where an op has no namespace.
DEFAULT_NAMESPACE = "generated"

# Routes hold on to types, and a program can make any number of those.
_MAX_ROUTES = 256


def is_selectable(overload: str) -> bool:
    """Whether a call may pick this overload by its arguments.

    A functional variant takes what its op takes, so it is only ever called by name.
    """
    return overload.rpartition("_")[2] != "functional"


def is_reserved(overload: str) -> bool:
    """Whether `ops.NAME` needs the attribute of this name for itself."""
    return overload in (*dir(Overloads), "_name", "_candidates", "_routes", "_operators")


class Implementation(Protocol):
    def kernel(self, op: Operator, backend: Backend) -> Kernel: ...


class Dispatcher:
    """Something to call, which picks among operators.

    Its own attributes are private, since any plain name may be that of an overload.
    """

    def __init__(self, name: str, candidates: Sequence[Operator]) -> None:
        self._name = self.name = name
        self._candidates = tuple(candidates)
        self._routes: dict[tuple[object, ...], Route] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Most calls are decided by their types alone, so each such decision is made once.
        given = (*args, *kwargs.values()) if kwargs else args
        key = (*map(type, given), *kwargs)
        route = self._routes.get(key)
        if route is None or STACK.get():
            return self._dispatch(key, args, kwargs)
        kernel, is_in_order, positional, keywords = route
        if is_in_order:
            return kernel(*given)
        for name, default in positional:
            args += (kwargs.get(name, default),)
        if not keywords:
            return kernel(*args)
        return kernel(*args, **{name: kwargs.get(name, default) for name, default in keywords})

    def _dispatch(self, key: tuple[object, ...], args: tuple[Any, ...], kwargs: Values) -> Any:
        if overriders([*args, *kwargs.values()]):
            op, given, _ = self._select(args, kwargs, overridable=True)
            tensors = [given.get(name) for name in op.signature.tensors]
            if takers := overriders(tensors):
                return hand_over(self, self._name, takers, args, kwargs)
        op, given, values = self._select(args, kwargs)
        signature = op.signature
        if STACK.get():
            return enter_top_mode(op, *signature.split(values))
        backend = signature.backend(op.name, values)
        kernel = with_names(op.kernel(backend), op.result_names)
        if backend == "cuda":
            kernel = on_its_device(op.name, signature, kernel)
        if self._types_decide(given, values, kwargs):
            positional, keywords = (
                tuple((name, None if name in given else values[name]) for name in names)
                for names in (signature.positional[len(args) :], signature.keywords)
            )
            is_in_order = not keywords and tuple(kwargs) == signature.positional[len(args) :]
            self._routes[key] = kernel, is_in_order, positional, keywords
        args, kwargs = signature.split(values)
        return kernel(*args, **kwargs)

    def _types_decide(self, given: Values, values: Values, kwargs: Values) -> bool:
        """Whether every call with these types and keywords would go the same way, unconverted."""
        by_value = any(p.element == "Device" for op in self._candidates for p in op.parameters)
        return (
            len(self._routes) < _MAX_ROUTES
            and all(key in given or value is None for key, value in kwargs.items())
            and all(values[name] is value for name, value in given.items())
            and not any(isinstance(value, list | tuple) for value in values.values())
            and not (by_value and any(isinstance(value, str) for value in given.values()))
        )

    def _select(
        self, args: tuple[Any, ...], kwargs: Values, *, overridable: bool = False
    ) -> tuple[Operator, Values, Values]:
        """The first operator that fits exactly, or else the first that fits with conversions."""
        for loose in (False, True):
            misfits: list[Misfit] = []
            for op in self._candidates:
                given = op.signature.assign(args, kwargs)
                if isinstance(given, Misfit):
                    misfits.append(given)
                    continue
                values = op.signature.convert(given, loose=loose, overridable=overridable)
                if not isinstance(values, Misfit):
                    return op, given, values
                misfits.append(values)
        tensor = getattr(sys.modules.get("torch"), "Tensor", ())
        if any(isinstance(value, tensor) for value in leaves([*args, *kwargs.values()])):
            raise CallError(self._torch_advice())
        raise CallError(self._explain(misfits))

    def _explain(self, misfits: list[Misfit]) -> str:
        nearest = max(misfits, key=lambda misfit: misfit.progress, default=None)
        reason = nearest.reason if nearest else "can be called only by naming an overload"
        listed = "".join(f"\n  {op.schema}" for op in self._siblings())
        return f"{self._name}: {reason}. Its overloads are:{listed}"

    def _torch_advice(self) -> str:
        op = next(iter(self._siblings()))
        package = op._module.rpartition(".")[0] or "generated"
        name = f"{op.namespace or DEFAULT_NAMESPACE}.{self._name.rpartition('::')[2]}"
        return (
            f"{self._name} takes NumPy or CuPy arrays, and got a torch.Tensor: "
            f"import {package}.torch_ops, and call torch.ops.{name}"
        )

    def _siblings(self) -> Iterable[Operator]:
        """Every overload of the op."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._name}>"

    def __deepcopy__(self, memo: object) -> Dispatcher:
        return self


class Operator(Dispatcher):
    """One overload. `schema` is its text, and `name` is `namespace::name.overload`.

    `derivatives` and `non_differentiable` are assigned afterwards, since a formula may call any op,
    this one included.
    """

    def __init__(
        self,
        schema: str,
        parameters: Sequence[Parameter],
        results: Sequence[Result],
        implementation: Implementation,
        tags: Iterable[str] = (),
        autocast: str = "promote",
    ) -> None:
        super().__init__(schema.partition("(")[0], [self])
        self.schema, self.autocast = schema, autocast
        self.description: str | None = getattr(implementation, "docstring", None)
        self.__doc__ = "\n\n".join(filter(None, [schema, self.description]))
        self.derivatives: Sequence[Formula] = ()
        self.non_differentiable: Sequence[Input | Output] = ()
        self.outputs = outputs_of(parameters, results)
        self.parameters, self.results = tuple(parameters), tuple(results)
        self.implementation = implementation
        self.tags = frozenset(tags)
        self.signature = Signature(parameters)
        self.namespace, _, self.__name__ = self.name.rpartition("::")
        self.overload = self.__name__.partition(".")[2]
        self.overloads: Overloads | None = None
        self._kernels: dict[Backend, Kernel] = {}
        self._module: str = sys._getframe(1).f_globals.get("__name__", "__main__")
        self.result_names: tuple[str, ...] = tuple(result.name for result in results)
        # A derived out= form returns the same things as its source, with no names of its own.
        source = getattr(implementation, "source", None)
        if source and len(source.results) == len(results) and not any(self.result_names):
            self.result_names = source.result_names

    def kernel(self, backend: Backend) -> Kernel:
        """The kernel, which takes every argument. Its module is imported on first use."""
        if backend not in self._kernels:
            self._kernels[backend] = self.implementation.kernel(self, backend)
        return self._kernels[backend]

    def on_host(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the CUDA kernel on the CPU, over NumPy arrays. It is slow, and meant for tests."""
        args, kwargs = self.signature.split(self._select(args, kwargs)[2])
        return with_names(self.kernel("host"), self.result_names)(*args, **kwargs)

    def _siblings(self) -> Iterable[Operator]:
        return self.overloads or [self]

    def __reduce__(self) -> tuple[Any, ...]:
        """An op pickles by name, as a function does."""
        return _find_operator, (self._module, self.name)

    @property
    def __signature__(self) -> inspect.Signature:
        return self.signature.as_python()


class Overloads(Dispatcher):
    """`ops.NAME`. A call picks an overload, and each overload is an attribute."""

    def __init__(self, *operators: Operator) -> None:
        selectable = [op for op in operators if is_selectable(op.overload)]
        super().__init__(operators[0].name.partition(".")[0], selectable)
        self.__name__ = self.name.rpartition("::")[2]
        descriptions = dict.fromkeys(op.description for op in operators if op.description)
        self.__doc__ = "\n\n".join(["\n".join(op.schema for op in operators), *descriptions])
        self._operators = {op.overload or "default": op for op in operators}
        for overload, spelled in python_names(self._operators).items():
            op = vars(self)[overload] = vars(self)[spelled] = self._operators[overload]
            op.overloads = self

    def __getattr__(self, overload: str) -> Operator:
        known = ", ".join(vars(self).get("_operators", ()))
        raise AttributeError(f"`{overload}` is not an overload of this op, which has: {known}")

    def __iter__(self) -> Iterator[Operator]:
        return iter(self._operators.values())

    def _siblings(self) -> Iterable[Operator]:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (next(iter(self)), "overloads")

    @property
    def __signature__(self) -> inspect.Signature:
        """The overloads' common signature. What only some take by keyword defaults to None."""
        signatures = [op.__signature__.parameters for op in self._candidates]
        positional = [
            [p for p in signature.values() if p.kind is not p.KEYWORD_ONLY]
            for signature in signatures
        ]
        if not signatures or any(other != positional[0] for other in positional):
            return inspect.signature(lambda *args, **kwargs: None)
        merged = {
            name: p if all(name in other for other in signatures) else p.replace(default=None)
            for signature in signatures
            for name, p in signature.items()
        }
        return inspect.Signature(list(merged.values()))


def _find_operator(module: str, name: str) -> Operator:
    for value in vars(import_module(module)).values():
        if isinstance(value, Operator) and value.name == name:
            return value
    raise AttributeError(f"{module} has no op {name}")

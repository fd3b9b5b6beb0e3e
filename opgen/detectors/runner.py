"""Evaluate terms in this process, as a reproducer does in its own."""

from collections.abc import Callable
from functools import cache, cached_property
from importlib import import_module
from typing import Any

from opgen.backends.base import Backend, UnreadableTensorError
from opgen.backends.builder import Builder
from opgen.backends.numpy_backend import NumpyBackend
from opgen.detectors.generators import Generators
from opgen.detectors.pages import watched_pages
from opgen.repro.helpers.common import Function
from opgen.repro.helpers.comparing import Array
from opgen.repro.terms import ELEMENTS, Apply, Deferred, Helper, Inputs, OpForm, Term, parameter
from opgen.schema.model import Schema
from opgen.targets.base import LoadedOp


class BackendLibrary:
    """What a process needs in order to call the kernels of one backend."""

    def __init__(self, backend: Backend, seed: int) -> None:
        backend.prepare()
        self.backend, self.builder = backend, Builder(backend, seed)
        self.generators = Generators(backend)
        self.pages = watched_pages() if backend.device == "cpu" else None
        modules = (f"opgen.repro.helpers.{name}" for name in backend.dialect.helpers)
        self.helpers = {k: v for name in modules for k, v in vars(import_module(name)).items()}

    @cached_property
    def host(self) -> "BackendLibrary":
        """The library of baselines. That of a CuPy kernel takes NumPy arrays."""
        is_cupy = isinstance(self.backend, NumpyBackend) and self.backend.device != "cpu"
        return BackendLibrary(NumpyBackend(), self.builder.seed) if is_cupy else self

    def elements(self, tensor: Any) -> Array:
        try:
            values: Array = self.helpers["elements"](tensor)
        except (RuntimeError, TypeError, IndexError, ValueError, MemoryError) as error:
            raise UnreadableTensorError(str(error)) from error
        return values


_library = cache(BackendLibrary)


class Runner:
    """Gives terms their values for one op."""

    def __init__(self, op: LoadedOp, seed: int) -> None:
        self.op, self.seed, self.library = op, seed, _library(op.backend, seed)
        self.builder = self.library.builder
        self._function = cache(self._resolve)

    def value(self, term: Term) -> Any:
        match term:
            case Apply():
                keywords = {name: self.value(each) for name, each in term.keywords.items()}
                return self.value(term.function)(*map(self.value, term.terms), **keywords)
            case OpForm():
                return self._function(term)
            case Inputs():
                build = (self.library.host if term.on_host else self.library).builder.build
                return lambda: dict(
                    zip(term.keys, build(term.case, term.zeroed).values(), strict=True)
                )
            case Helper():
                is_elements = term == ELEMENTS
                return self.library.elements if is_elements else self.library.helpers[term.name]
            case Deferred():
                return lambda: self.value(term.term)
            case list():
                return list(map(self.value, term))
        return term

    def _resolve(self, form: OpForm) -> Function:
        callee, schema = form.resolve(self.op)
        return by_name(callee.function, schema) if schema else callee.function


def by_name(function: Callable[..., Any], schema: Schema) -> Function:
    """The function, made to take the op's arguments by name. One that is not given is None."""
    positional = [parameter(a.name) for a in schema.arguments if not a.keyword_only]
    names = [a.name for a in schema.arguments if a.keyword_only]
    keys = list(map(parameter, names))

    def call(**values: Any) -> Any:
        keywords = dict(zip(names, map(values.get, keys), strict=True))
        return function(*map(values.get, positional), **keywords)

    return call

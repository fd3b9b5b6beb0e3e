"""A project's ops, bound to the kernels in its `kernels/` folder. It needs no `generated/`."""

import keyword
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from opgen.backends import declaration
from opgen.backends.binding import Binding, Callee, CudaBinding, UnboundError
from opgen.backends.cuda import inspect_cuda
from opgen.backends.recipe import Recipe, recipe
from opgen.runtime.arrays import Backend
from opgen.runtime.folder import Definition, KernelFolder, MissingKernelError
from opgen.runtime.kernels import Kernels
from opgen.runtime.operator import Implementation, Operator
from opgen.runtime.parameters import python_names
from opgen.runtime.variants import Variant
from opgen.schema.variants import destinations
from opgen.sources.op import Op
from opgen.sources.project import load_project

# All that a variant's body asks of its source, for a script that must do without the runtime.
_SOURCE_STAND_IN = """\
import copy
class Source:
    __call__ = staticmethod({kernel})
    copy = staticmethod(copy.deepcopy)
    check_out = check_update = staticmethod(lambda name, target, value: None)
    device_of = staticmethod(lambda out: "cpu")
    def store(self, target, value):
        if isinstance(target, (list, tuple)):
            for pair in zip(target, value):
                self.store(*pair)
        elif target is not None:
            target[...] = value"""


class Library:
    """`ops` are the declared and the derived ops of the project in `root`."""

    def __init__(self, root: Path, ops: Sequence[Op]) -> None:
        project = load_project(root)
        self.folder = KernelFolder(project.kernels)
        self._generated = KernelFolder(project.generated)
        self._operators: dict[str, Operator] = {}
        for path in (project.root, self.folder.import_root):
            sys.path.insert(0, str(path))

    def operator(self, op: Op) -> Operator:
        text, schema = declaration.schema_text(op), op.schema
        if text not in self._operators:
            arguments = declaration.parameters(schema), declaration.results(schema)
            self._operators[text] = Operator(text, *arguments, self._implementation(op), op.tags)
        return self._operators[text]

    def bind(self, op: Op, device: str = "cpu") -> Binding:
        operator, declared = self.operator(op), op.derived_from or op
        names = declaration.kernel_names(declared)
        try:
            definition = self._find(names.cpu.name)
            operator.kernel("cpu")
            reference = self._callee(op, operator, definition, "cpu")
            fake = self._fake(op, declared)
        except UnboundError:
            raise
        except (Exception, SystemExit) as error:
            raise UnboundError(_why_unloadable(error)) from error
        return Binding(reference, fake, self._cuda(op, names.cuda, device))

    def _implementation(self, op: Op) -> Implementation:
        if op.derived_from is None:
            names = declaration.kernel_names(op)
            cpu, cuda, shape = names.cpu.name, names.cuda.name, names.shape.name
            return Kernels(self.folder, cpu=cpu, cuda=cuda, shape=shape)
        scope: dict[str, Any] = {}
        exec(compile(self._variant_source(op), f"<{op.name}>", "exec"), scope)
        return Variant(self.operator(op.derived_from), scope["variant"])

    def _find(self, name: str) -> Definition:
        definition = self.folder.find(name)
        if definition is None:
            raise UnboundError(self.folder.why_absent(name))
        if definition.is_stub:
            raise UnboundError(f"`{name}` is still a stub")
        return definition

    def _fake(self, op: Op, declared: Op) -> Callee | None:
        """The shape function, for the form whose arguments and results it describes."""
        source, schema = self.operator(declared), op.schema
        assert isinstance(source.implementation, Kernels)
        described = [p.name for p in source.parameters if not p.destination]
        produced = len(destinations(declared.schema) or declared.schema.returns)
        definition = source.implementation.shape_definition()
        if (
            not definition
            or [argument.name for argument in schema.arguments] != described
            or len(schema.returns) != produced
            or any(result.is_written for result in schema.returns)
        ):
            return None
        function = source.implementation.shape_function(source)
        assert function
        return Callee(function, self._imports(definition), _alias(definition))

    def _cuda(self, op: Op, name: declaration.KernelName, device: str) -> CudaBinding | None:
        try:
            definition = self._find(name.name)
        except (UnboundError, MissingKernelError) as error:
            return CudaBinding(f"not checked: {error}") if name.key == "CUDA" else None
        if device == "cpu" and name.key not in (None, "CUDA"):
            return None  # The same array code as the reference.
        operator = self.operator(op)
        backend: Backend = "host" if device == "cpu" else "cuda"
        try:
            function = operator.kernel(backend)
        except (Exception, SystemExit) as error:
            return CudaBinding(f"not checked: {_why_unloadable(error)}")
        callee = self._callee(op, function, definition, backend)
        return inspect_cuda(self.operator(op.derived_from or op), callee, on_device=device != "cpu")

    def _callee(self, op: Op, function: Any, definition: Definition, backend: Backend) -> Callee:
        """`function`, and a way to the same code from a script."""
        source = op.derived_from
        steps = recipe(source.schema, op.schema).steps if source else ()
        operator = self.operator(source or op)
        is_plain = backend != "host" and operator.kernel(backend) is self.folder.load(definition)
        if not is_plain or any(step.function.endswith(".allocate") for step in steps):
            return self._through_generated(op, function, backend)
        imports, kernel = self._imports(definition), _alias(definition)
        if not source:
            return Callee(function, imports, kernel)
        helpers = "import functools", _SOURCE_STAND_IN.format(kernel=kernel)
        imports = *imports, *helpers, self._variant_source(op)
        return Callee(function, imports, "functools.partial(variant, Source())")

    def _through_generated(self, op: Op, function: Any, backend: Backend) -> Callee:
        expression = _attributes("ops", [op.schema.name, op.schema.overload or "default"])
        statement = f"from {self._generated.package} import ops  # It must have been generated."
        imports = *_path_statements(self._generated), statement
        return Callee(function, imports, expression + (".on_host" if backend == "host" else ""))

    def _imports(self, definition: Definition) -> tuple[str, ...]:
        module, name = definition.module, definition.name
        if all(map(_is_name, module.split("."))):
            rename = f" as {_alias(definition)}" if _alias(definition) != name else ""
            return *_path_statements(self.folder), f"from {module} import {name}{rename}"
        statement = f"{_alias(definition)} = importlib.import_module({module!r}).{name}"
        return *_path_statements(self.folder), "import importlib", statement

    def _variant_source(self, op: Op) -> str:
        assert op.derived_from
        body = recipe(op.derived_from.schema, op.schema)
        names = python_names(argument.name for argument in op.schema.arguments).values()
        return _function_source(body, names)


def _function_source(body: Recipe, parameters: Iterable[str]) -> str:
    lines = [*map(str, body.steps), f"return {', '.join(body.returned)}".strip()]
    header = f"def variant({', '.join([body.source, '/', *parameters])}):"
    return "\n    ".join([header, *lines])


def _alias(definition: Definition) -> str:
    """A script has variables named after the op's arguments, which a kernel's name may equal."""
    plain = definition.name.rstrip("_").endswith(("_cpu", "_cuda", "_shape", "_kernel"))
    return definition.name if plain else f"{definition.name}_kernel"


def _path_statements(folder: KernelFolder) -> tuple[str, ...]:
    statements = "import sys", f"sys.path.insert(0, {str(folder.import_root)!r})"
    top = folder.package.partition(".")[0]
    rival = PathFinder.find_spec(top)
    if not rival or not rival.origin or Path(rival.origin).is_relative_to(folder.import_root / top):
        return statements
    # A folder with no __init__.py loses to an installed package, wherever it is on the path.
    package = f"sys.modules[{top!r}]"
    made = f"{package} = type(sys)({top!r})"
    return *statements, made, f"{package}.__path__ = [{str(folder.import_root / top)!r}]"


def _attributes(expression: str, names: Iterable[str]) -> str:
    for name in names:
        expression = (
            f"{expression}.{name}" if _is_name(name) else f"getattr({expression}, {name!r})"
        )
    return expression


def _is_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)


def _why_unloadable(error: BaseException) -> str:
    if isinstance(error, NotImplementedError):
        return str(error)
    return f"its kernel does not load: {type(error).__name__}: {error}"

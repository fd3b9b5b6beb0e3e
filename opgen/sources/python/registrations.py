"""What the functions of `torch.library` register, given the values of their arguments."""

from dataclasses import dataclass, field
from typing import NamedTuple

from opgen.sources.contents import is_surely_schema
from opgen.sources.python.evaluator import function_of
from opgen.sources.python.values import (
    UNKNOWN,
    Arguments,
    Closure,
    Decorating,
    External,
    Inferred,
    LibraryValue,
    Method,
    Value,
    added,
)
from opgen.sources.text import Literal
from opgen.sources.wrappers import Wrapper

LIBRARIES = ("Library", "_scoped_library")
REGISTRARS = ("define", "custom_op", "triton_op", "impl", "register_kernel")
TORCH_FUNCTIONS = (*LIBRARIES, *REGISTRARS, "infer_schema")

_NAME_KEYWORDS = ("op_name", "name", "qualname")
_FUNCTION_KEYWORDS = ("op_func", "fn", "func", "function", "impl")
# A kernel under these keys gets no data, or has another signature.
_NO_KERNEL_KEYS = ("Meta", "meta", "Functionalize")


class Registration(NamedTuple):
    """An op's schema, as far as it is known, and the library that it goes to.

    `owner` is that library as it is written. `is_sure` is false where the receiver of `define` is
    not known to be a library, and its argument is not known at all. `reaches_torch` is false where
    torch may never see the schema, so that what it would refuse is no error.
    """

    schema: Value
    library: Value = None
    owner: str = ""
    tags: Value = None
    function: Value = None
    mutates_args: Value = UNKNOWN
    is_sure: bool = True
    reaches_torch: bool = True

    @property
    def name(self) -> str:
        """The op's name without its namespace, or nothing if it is not known."""
        text = self.schema.name if isinstance(self.schema, Inferred) else self.schema
        return text.value.partition("(")[0].rpartition("::")[2] if isinstance(text, Literal) else ""


class Kernel(NamedTuple):
    """A function that implements an op, which is given by its name or by its `custom_op`."""

    op: Value
    library: Value
    function: Value


def is_by_parameters(name: str, arguments: Arguments) -> bool:
    """Whether a call has the name or the keywords that are usual for a wrapper of `custom_op`."""
    keywords = arguments.keywords
    is_named_so = name.endswith("register_custom_op")
    return is_named_so or "mutates_args" in keywords or {"op_name", "op_func"} <= keywords.keys()


@dataclass
class Registrations:
    """All that one statement registers."""

    ops: list[Registration] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)

    def call_torch(self, callee: External | Method, arguments: Arguments) -> Value:
        if isinstance(callee, Method):
            if not (isinstance(callee.receiver, External) and callee.owner.endswith("library")):
                return self._call_method(callee, arguments)
            callee = External(f"torch.library.{callee.name}")
        match callee.name.rpartition(".")[2]:
            case "Library" | "_scoped_library":
                namespace = arguments.get(0, "ns")
                return LibraryValue(namespace.value if isinstance(namespace, Literal) else "")
            case "infer_schema":
                mutates_args, tags = arguments.get(1, "mutates_args"), arguments.get(None, "tags")
                name = arguments.get(None, "op_name")
                return Inferred(arguments.get(0), mutates_args, tags, name)
            case "custom_op" | "triton_op" if "mutates_args" in arguments.keywords:
                return self._custom_op(arguments, arguments.get(1, "fn"))
            case "define":
                return self._define(callee, arguments)
            case "impl" | "register_kernel" if callee.name.startswith("torch."):
                return self._impl(arguments)
        return UNKNOWN

    def call_wrapper(self, wrapper: Wrapper, arguments: Arguments, is_idle: bool = False) -> Value:
        """Read a wrapper by its parameters alone. Without a function, it is a decorator.

        `is_idle` says that its source was followed, and was not seen to register anything.
        """

        def part(where: str | int, kind: type, usual: tuple[str, ...]) -> Value:
            if isinstance(where, int):
                return arguments.get(where)
            if where:
                return arguments.get(None, where)
            positional = (value for value in arguments.positional[:2] if isinstance(value, kind))
            return next(positional, None) or arguments.get(None, *usual)

        def finish(made: Registrations, function: Value) -> Value:
            keywords = {**arguments.keywords, "mutates_args": mutates_args}
            function = function or UNKNOWN
            made._custom_op(Arguments([name], keywords), function, library)
            made.ops[-1] = made.ops[-1]._replace(reaches_torch=not is_idle)
            return function

        name = part(wrapper.name, Literal, _NAME_KEYWORDS)
        function = part(wrapper.function, Closure, _FUNCTION_KEYWORDS)
        mutates_args = arguments.get(2, "mutates_args")
        if wrapper.mutates_args != "":
            mutates_args = part(wrapper.mutates_args, object, ())
        if not isinstance(name, Literal) and UNKNOWN in arguments.positional[:1]:
            name = UNKNOWN
        libraries = (
            value for value in arguments.keywords.values() if isinstance(value, LibraryValue)
        )
        library = next(libraries, LibraryValue(wrapper.namespace))
        return Decorating(finish) if function is None else finish(self, function)

    def _custom_op(self, arguments: Arguments, function: Value, library: Value = None) -> Value:
        if function is None:
            return Decorating(lambda made, given: made._custom_op(arguments, given, library))
        name, schema = arguments.get(0, "name"), arguments.keywords.get("schema")
        mutates_args, tags = arguments.get(None, "mutates_args"), arguments.get(None, "tags")
        if schema is None:
            schema = Inferred(function, mutates_args, tags, name)
        else:
            schema = added(name, schema)
        self.ops.append(Registration(schema, library, "", tags, function, mutates_args))
        return function

    def _call_method(self, method: Method, arguments: Arguments) -> Value:
        if method.name == "impl":
            if "with_keyset" not in arguments.keywords:
                name, function = arguments.get(0, "op_name"), arguments.get(1, "fn")
                self._kernel(name, method.receiver, function, arguments.get(2, "dispatch_key"))
            return UNKNOWN
        schema, tags = arguments.get(0, "schema"), arguments.get(None, "tags")
        if schema is None:
            return UNKNOWN
        found = Registration(schema, method.receiver, method.owner, tags)
        # Many things have a `define`, and an imported library is not known to be one.
        if isinstance(method.receiver, LibraryValue) or isinstance(schema, Inferred):
            self.ops.append(found)
        elif not isinstance(schema, Literal):
            self.ops.append(found._replace(is_sure="lib" in method.owner.lower()))
        elif is_surely_schema(schema.value):
            self.ops.append(found)
        return UNKNOWN

    def _define(self, callee: External, arguments: Arguments) -> Value:
        """Read `define("ns::name", "(Tensor x) -> Tensor")` or the older `@define(lib, ...)`."""
        first, second = arguments.get(0, "qualname"), arguments.get(1, "schema")
        if not callee.name.startswith("torch.") or first is None or second is None:
            return self._call_method(Method(UNKNOWN, "define", ""), arguments)
        tags = arguments.get(None, "tags")
        if not isinstance(first, LibraryValue):
            self.ops.append(Registration(added(first, second), tags=tags))
            return UNKNOWN

        def finish(made: Registrations, function: Value) -> Value:
            made.ops.append(Registration(second, first, "", tags, function))
            return function

        return Decorating(finish)

    def _impl(self, arguments: Arguments) -> Value:
        """Read `impl(name, key, function)`, `@impl(name, key)` or `@impl(lib, name)`."""
        library = arguments.get(0)
        if isinstance(library, LibraryValue):
            name, key, function = arguments.get(1, "name"), arguments.get(2, "dispatch_key"), None
        else:
            name, key = arguments.get(0, "qualname"), arguments.get(1, "types")
            library, function = None, arguments.get(2, "func")

        def finish(made: Registrations, function: Value) -> Value:
            made._kernel(name, library, function, key)
            return function

        return Decorating(finish) if function is None else finish(self, function)

    def _kernel(self, op: Value, library: Value, function: Value, key: Value) -> None:
        gets_no_data = isinstance(key, Literal) and key.value in _NO_KERNEL_KEYS
        if function_of(function) and not gets_no_data:
            self.kernels.append(Kernel(op, library, function))

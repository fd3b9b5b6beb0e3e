import ast
from collections.abc import Iterator, Sequence
from typing import Any

from opgen.checks.project.cpp_signature import cpp_misfits
from opgen.checks.project.lookup import CUDA_KERNEL, SHAPE_FUNCTION, KernelUse, kernel_uses
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.schema.model import Argument, Schema
from opgen.schema.variants import destinations
from opgen.sources.cpp import has_cpp_kernels
from opgen.sources.op import Op
from opgen.sources.registry import Registry

# The argument at fault, if it is one of the schema's, and what is wrong.
Misfit = tuple[str | None, str]


def _live_misfits(op: Op, seen: OpResult) -> Iterator[Finding]:
    for name, evidence in seen.of(Kind.MISFITS_KERNEL):
        advice = "give the kernel the schema's parameters, in its order and with its defaults"
        yield Finding(op, name or None, "does not fit its Python kernel", evidence, advice=advice)


@rule(
    "kernel-signature", Severity.ERROR, Scope.REGISTRY, Kind.MISFITS_KERNEL, when_run=_live_misfits
)
def kernel_signature(registry: Registry) -> Iterator[Finding]:
    """A kernel's parameters do not fit its schema.

    A kernel gets every argument: the positional ones in order, and the keyword-only ones by name.
    A shape function gets the same, without the destinations. A positional parameter with the name
    of another argument is an error, since the two would change places unnoticed. One with a name
    that the schema lacks is a warning, unless it stands for `self` or begins with an underscore.
    A `Pointwise` or `Rowwise` body takes no lists, and its options may name only what the op has.

    A C++ function needs the schema's count and types of parameters and results, or torch refuses it
    when the library loads. Parameters of one type whose names have changed places give a warning.

    With `--torch`, a kernel that is registered from Python is checked as it is called. It must take
    the schema's arguments in their order, and have the same defaults: torch leaves out an argument
    that has its default, so the kernel then gets its own.

    Wrong:

    ```yaml
    - func: shift(Tensor self, float by=1.0) -> Tensor
      dispatch:
        CPU: shift_cpu
    ```

    ```python
    def shift_cpu(self):
        return self + 1.0
    ```

    Right:

    ```python
    def shift_cpu(self, by):
        return self + by
    ```
    """
    uses = kernel_uses(registry)
    # A kernel that serves several ops can only follow the names of one.
    followed = {use.definition for use in uses if not _stale_name(use)}
    for use in uses:
        if misfit := _misfit(use):
            message = f"does not fit its {use.role} `{use.name}` in {use.place}, which {misfit[1]}"
            yield Finding(use.op, misfit[0], message)
        elif use.definition not in followed and (stale := _stale_name(use)):
            message = f"has `{stale[0]}`, which `{use.name}` in {use.place} calls `{stale[1]}`"
            advice = "rename the parameter"
            yield Finding(use.op, stale[0], message, advice=advice, severity=Severity.WARNING)
    if has_cpp_kernels(registry):
        yield from cpp_misfits(registry)


def _arguments(use: KernelUse) -> list[Argument]:
    left_out = destinations(use.op.schema) if use.role == SHAPE_FUNCTION else ()
    return [argument for argument in use.op.schema.arguments if argument not in left_out]


def _stale_name(use: KernelUse) -> tuple[str, str] | None:
    """The first positional argument that the kernel knows by another name, and that name."""
    function = use.definition.node if use.definition else None
    if not isinstance(function, ast.FunctionDef) or function.decorator_list:
        return None
    names = [argument.name for argument in _arguments(use) if not argument.keyword_only]
    for name, slot in zip(names, function.args.posonlyargs + function.args.args, strict=False):
        if name not in ("self", slot.arg, slot.arg.rstrip("_")) and not slot.arg.startswith("_"):
            return name, slot.arg
    return None


def _misfit(use: KernelUse) -> Misfit | None:
    schema, arguments = use.op.schema, _arguments(use)
    match use.definition.node if use.definition else None:
        # A decorator may change the signature, and only running it would tell how.
        case (
            ast.FunctionDef(args=parameters, decorator_list=[])
            | ast.Assign(value=ast.Lambda(args=parameters))
        ):
            return next(_parameter_misfits(arguments, parameters), None)
        case ast.Assign(value=ast.Call(func=called) as call):
            kind = ast.unparse(called).rpartition(".")[2]
            if kind in ("RawKernel", "TypedKernels"):
                return None, f"is a bare `{kind}`; name a function that launches it"
            if kind in ("Pointwise", "Rowwise"):
                why = _body_misfit(schema, call) if use.role == CUDA_KERNEL else "is a CUDA body"
                return (None, why) if why else None
        case ast.Assign(value=ast.Constant()):
            return None, "is not a function"
    return None


def _body_misfit(schema: Schema, call: ast.Call) -> str | None:
    """Why a CUDA body cannot be bound to the op, as far as its literal arguments show."""
    from opgen.codegen.declaration import parameters, results
    from opgen.runtime.arrays import leaves
    from opgen.runtime.cuda.frame import frame_of
    from opgen.runtime.folder import without_comments

    options = {keyword.arg: _literal(keyword.value) for keyword in call.keywords}
    body = _literal(call.args[0]) if call.args else None
    if not isinstance(body, str):
        return None
    try:
        frame = frame_of(parameters(schema), results(schema), without_comments(body))
    except TypeError as error:
        return f"cannot serve it: {error}"
    naming = ("dtype_of", "draws_if", "dim", "keepdim", "per_row", "per_column")
    unknown = frame.unknown(leaves([options.get(option) for option in naming]))
    return f"names `{unknown[0]}`, which the op does not have" if unknown else None


def _literal(node: ast.expr) -> Any:
    """A string, the strings of a list, or the keys of a dictionary. Anything else is None."""
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item) for item in node.elts]
    if isinstance(node, ast.Dict):
        return [_literal(key) for key in node.keys if key]
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _parameter_misfits(arguments: Sequence[Argument], function: ast.arguments) -> Iterator[Misfit]:
    from opgen.runtime.parameters import python_names

    spelled = python_names(argument.name for argument in arguments)
    positional = [argument.name for argument in arguments if not argument.keyword_only]
    keywords = [argument.name for argument in arguments if argument.keyword_only]
    slots = [parameter.arg for parameter in function.posonlyargs + function.args]
    for name, slot in zip(positional, slots, strict=False):
        if slot != spelled[name] and slot in spelled.values():
            yield name, f"takes `{slot}` where the schema has `{name}`"
    for name in positional[len(slots) :] if not function.vararg else ():
        yield name, f"has no positional parameter for `{name}`"
    by_name = slots[max(len(positional), len(function.posonlyargs)) :]
    by_name += [parameter.arg for parameter in function.kwonlyargs]
    for name in keywords if not function.kwarg else ():
        if spelled[name] not in by_name:
            yield name, f"does not take `{spelled[name]}` by keyword"
    needed = slots[len(positional) : len(slots) - len(function.defaults)]
    defaults = zip(function.kwonlyargs, function.kw_defaults, strict=True)
    needed += [parameter.arg for parameter, default in defaults if default is None]
    for slot in needed:
        if slot not in (spelled[name] for name in keywords):
            yield None, f"needs `{slot}`, an argument that it is not given"

"""Decides what a call is of: a project's function, method or kernel, or something outside."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opgen.sources.cpp import outside
from opgen.sources.cpp.bindings import KernelBinding
from opgen.sources.cpp.flow import library
from opgen.sources.cpp.flow.closures import called
from opgen.sources.cpp.flow.copies import is_copy
from opgen.sources.cpp.flow.objects import braced, constructed
from opgen.sources.cpp.flow.passing import CallSite, apply, is_other_instance, site_of
from opgen.sources.cpp.flow.values import (
    METHOD,
    RESULT,
    FlowValue,
    ValueKind,
    Written,
    join,
    numbered,
)
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import parse_type
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.tokens import Fragment

if TYPE_CHECKING:
    from opgen.sources.cpp.flow.frame import FlowFrame

_MAX_FUNCTOR_ARITY = 2


def call(frame: FlowFrame, node: nodes.CallExpr) -> FlowValue | None:
    """Follow the traced argument through a call, and return the call's value."""
    callee = expression(node.callee)
    if isinstance(callee, nodes.Name) and node.arguments and node.arguments[0].first == ".":
        return braced(frame, node.arguments, frame.class_named(callee.name))
    this = frame.value(callee.owner if isinstance(callee, nodes.MemberExpr) else callee)
    has_message = isinstance(callee, nodes.Name) and callee.name.startswith("TORCH_CHECK")
    site = site_of(frame, node.arguments[:1] if has_message else node.arguments, node.place)
    if frame.rebound:
        is_caller = isinstance(callee, nodes.Name) and outside.is_a(
            "functions", "calling", callee.name
        )
        for each in node.arguments if is_caller else [callee]:
            called(frame, each)
    if not (this or any(site.values)) or (this and this.is_tensor and is_copy(frame, node)):
        return None
    if isinstance(callee, nodes.MemberExpr):
        site = site._replace(template=callee.name.arguments, receiver=callee.owner, this=this)
        return _method(frame, callee, site)
    if this and this.type != METHOD:
        return _holder(frame, callee, this, site)
    if isinstance(callee, nodes.Name):
        return _named(frame, callee, site._replace(template=callee.arguments))
    if isinstance(callee, nodes.CallExpr) and _launch(
        frame, site
    ):  # As in `Launch(grid)(kernel, x)`.
        return None
    return _indirect(frame, callee, site)


def operators(frame: FlowFrame, owner: str, symbol: str, count: int) -> list[Routine]:
    return frame.lookup.methods(owner, f"operator{symbol}", frame.routine.function, count)


def _named(frame: FlowFrame, callee: nodes.Name, site: CallSite) -> FlowValue | None:
    """Follow a call of a plain or a qualified name."""
    lookup, function = frame.lookup, frame.routine.function
    name, scope, count = callee.name, callee.scope, len(site.values)
    is_outside = bool(scope) and scope[0] in outside.NAMESPACES
    if scope and not is_outside:
        scope = (*scope[:-1], frame.class_named(scope[-1]) or scope[-1])
    if not scope and name in frame.callbacks:
        fitting = [
            each for each in frame.callbacks[name] if site.arity is None or each.takes(count)
        ]
        return apply(frame, fitting, site)
    if not scope and frame.routine.local(name):
        return _indirect(frame, callee, site)
    if not scope and outside.is_a("functions", "overloaded", name):
        return _outside(frame, callee, site)
    if found := lookup.functions(name, scope, function, site.arity):
        is_sibling = not scope and lookup.owner(found[0].function)
        return _enter(frame, found, site._replace(this=frame.this()) if is_sibling else site)
    if stubs := lookup.program.stubs.get(name):  # The first argument is the device.
        site = CallSite(site.arguments[1:], site.values[1:], site.place)
        return apply(frame, [lookup.routine(stub) for stub in stubs], site)
    if name in outside.MAKERS and callee.arguments:
        owner = frame.class_named(parse_type(callee.arguments).name)
        return constructed(frame, owner, site) if owner else None
    if name == "apply" and scope and count:  # An autograd function: `forward` takes a context too.
        site = CallSite([site.arguments[0], *site.arguments], [None, *site.values], site.place)
        return apply(frame, lookup.functions("forward", scope, function, count + 1), site)
    if name[:1].isupper():
        struct = nodes.Type(name, scope="".join(callee.scope[-1:]))
        library.hand_over(frame, struct, site.values, site.place)
    if not is_outside and (owner := frame.class_named(name)):
        return constructed(frame, owner, site)
    if scope and not is_outside and not frame.class_named(scope[-1]):
        library.write_as_method(frame, name, site.values, site.place)
        _of_any_class(frame, name, site)
    return _outside(frame, callee, site)


def _enter(frame: FlowFrame, overloads: list[Routine], site: CallSite) -> FlowValue | None:
    """Follow a call into one of the project's functions.

    A variadic function that is given a kernel is a launcher, whatever it does on the way.
    """
    if any(routine.is_variadic for routine in overloads) and _launch(frame, site):
        return None
    return apply(frame, overloads, site)


def _outside(frame: FlowFrame, callee: nodes.Name, site: CallSite) -> FlowValue | None:
    """Follow a call of a function whose source is not in the files."""
    if callee.arguments:
        _launch_template_argument(frame, callee.name, callee.arguments, site)
    library.describe_store(frame, callee.name, site)
    library.keep_address(frame, callee.name, site)
    library.exchange(frame, callee, site)
    result = library.function(frame, callee, site.values, site.place)
    if result or _launch(frame, site):
        return result
    _call_functors(frame, site)
    return numbered(site.values, callee.name) if callee.name[:1].isupper() else None


def _call_functors(frame: FlowFrame, site: CallSite) -> None:
    """Follow the functors that an outside function is given, since it is taken to call them."""
    for functor in site.values:
        if functor and frame.class_named(functor.type):
            for count in range(_MAX_FUNCTOR_ARITY + 1):
                found = operators(frame, functor.type, "()", count)
                apply(frame, found, CallSite((), (), site.place, this=functor))


def _indirect(frame: FlowFrame, callee: nodes.Expression, site: CallSite) -> FlowValue | None:
    """A call of a lambda, a pointer to a function, or a functor without the argument."""
    found, count = frame.callables(callee), len(site.values)
    # CUTLASS's `device_kernel` adds shared memory to the arguments of the functor that it calls.
    functors = [each for each in found if each.name == "operator()" and count == 1]
    return apply(frame, [each for each in found if each.takes(count)] or functors, site)


def _holder(
    frame: FlowFrame, callee: nodes.Expression, this: FlowValue, site: CallSite
) -> FlowValue | None:
    """A call of something that holds the argument: a closure, a functor, or a CuTe tensor."""
    if this.kind is ValueKind.POINTER:
        is_slice = any("_" in argument.texts for argument in site.arguments)
        return this if is_slice else this.becomes(ValueKind.ELEMENT)
    if this.type:
        found = operators(frame, this.type, "()", len(site.values))
        return apply(frame, found, site._replace(receiver=callee, this=this))
    return join([this.get(RESULT), _indirect(frame, callee, site)])


def _method(frame: FlowFrame, callee: nodes.MemberExpr, site: CallSite) -> FlowValue | None:
    name, this, count = callee.name.name, site.this, len(site.values)
    if this and callee.is_arrow and not outside.is_a("methods", "container", name):
        this = this.pointee or this
        site = site._replace(this=this)
    if not this or this.kind is ValueKind.RECORD:
        owner = (this and frame.class_named(this.type)) or frame.class_of(callee.owner)
        if owner and (found := frame.lookup.methods(owner, name, frame.routine.function, count)):
            return _enter(frame, found, site)
        bindings = frame.summaries.bindings
        if instances := bindings.instances(bindings.dispatched(callee, frame.routine)):
            return _dispatch(frame, instances, site)
        if not owner and not _launch(frame, site):
            _of_any_class(frame, name, site)
            _call_functors(frame, site)
    if name == "swap" and count == 1 and not callee.is_arrow:
        library.swap(frame, [callee.owner, *site.arguments], [this, *site.values])
    return library.method(frame, callee, this, site.values, site.place)


def _dispatch(
    frame: FlowFrame, instances: list[tuple[Routine, KernelBinding]], site: CallSite
) -> FlowValue | None:
    """Follow a call through the dispatcher into each kernel, as it is registered."""
    results = []
    for kernel, binding in instances:
        own = site._replace(template=binding.template)
        if kernel.takes(len(site.values)) and not is_other_instance(frame, kernel, own):
            results.append(apply(frame, [kernel], own))
    return join(results)


def _of_any_class(frame: FlowFrame, name: str, site: CallSite) -> None:
    """Follow a method of an unknown class. It writes only if that of every class does."""
    classes: dict[str, list[Routine]] = {}
    for routine in frame.lookup.methods("", name, frame.routine.function, len(site.values)):
        classes.setdefault(routine.function.scope[-1], []).append(routine)
    writes = []
    for overloads in classes.values():
        try:
            apply(frame, overloads, site._replace(receiver=None))
            return
        except Written as written:
            writes.append(written)
    if writes:
        raise writes[0]


def _launch(frame: FlowFrame, site: CallSite) -> bool:
    """Follow a call that is given a kernel and its arguments, and say whether it was one."""
    if not any(site.values[1:]) or site.values[0]:
        return False
    if _launch_packed(frame, site):
        return True
    launched = frame.lookup.launched(site.arguments, frame.callables)
    for kernel, start in launched:
        apply(frame, [kernel], CallSite(site.arguments[start:], site.values[start:], site.place))
    return bool(launched)


def _launch_packed(frame: FlowFrame, site: CallSite) -> bool:
    """Follow `cudaLaunchKernel` or its like, which take an array of the arguments' addresses."""
    # Either `(config, kernel, arguments)`, or `(kernel, grid, block, arguments, shared, stream)`.
    kernel, at = (1, 2) if len(site.values) == 3 else (0, 3)
    packed = site.values[at] if at < len(site.values) <= 6 else None
    if not (packed and packed.is_numbered) or packed.type:
        return False
    kernels = [each for each in frame.callables(site.arguments[kernel]) if each.takes(packed.rank)]
    values = [item and (item.pointee or item) for item in packed.items()]
    apply(frame, kernels, CallSite((), values, site.place))
    return bool(kernels)


def _launch_template_argument(
    frame: FlowFrame, name: str, template: Fragment, site: CallSite
) -> None:
    """Follow `launch<kernel>(grid, block, x)`, or a launcher of a functor."""
    if not outside.FUNCTOR_KERNELS.isdisjoint([name, *template.texts]):
        functors = frame.lookup.call_operators(template, frame.routine)
        apply(frame, functors, CallSite((), [join(site.values), None], site.place))
    elif name == "launch":
        for kernel in frame.callables(template.split()[0]):
            if (start := len(site.values) - len(kernel.parameters)) >= 0:
                own = CallSite(site.arguments[start:], site.values[start:], site.place)
                apply(frame, [kernel], own)

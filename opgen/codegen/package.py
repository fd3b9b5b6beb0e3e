"""The text of each file in `generated/`. It follows from the registry, and from no kernel."""

import os
from collections.abc import Mapping
from dataclasses import astuple
from functools import partial
from pathlib import PurePath
from typing import Any

from opgen.codegen import mixin
from opgen.codegen.catalogue import Catalogue
from opgen.codegen.derivatives import Derivative
from opgen.codegen.python import WIDTH, Module, bracketed, exploded
from opgen.codegen.rendering import render
from opgen.runtime.derivatives import Call, Term
from opgen.runtime.operator import DEFAULT_NAMESPACE
from opgen.runtime.parameters import REQUIRED, Parameter, Result
from opgen.sources.project import Project


def render_package(catalogue: Catalogue, project: Project) -> dict[str, str]:
    """The text of each generated file, by its name."""
    variables = [overload.variable for overload in catalogue.by_op.values()]
    members = mixin.members(catalogue)
    files = {
        "__init__.py": render("__init__.py", Module(), format=catalogue.format),
        "operators.py": render(
            "operators.py",
            Module(variables),
            kernels=PurePath(os.path.relpath(project.kernels, project.generated)).as_posix(),
            describe=_describe,
            formula=partial(_formula, catalogue),
            non_differentiable=_non_differentiable,
            catalogue=catalogue,
        ),
        "ops.py": _render_ops(catalogue),
        "mixin.py": render("mixin.py", Module(m.name for m in members), members=members),
        "overrides.py": render("overrides.py", Module()),
        "torch_ops.py": render(
            "torch_ops.py", Module(), namespace=DEFAULT_NAMESPACE, catalogue=catalogue
        ),
    }
    if catalogue.derived:
        files["variants.py"] = render("variants.py", Module(variables), catalogue=catalogue)
    return files


def _render_ops(catalogue: Catalogue) -> str:
    names = [name for family in catalogue.families for name in (family.name, family.attribute)]
    named = [overload for overload in catalogue.declared if overload.fields]
    names += [field for overload in named for field in overload.fields]
    module = Module([*names, *(overload.attribute for overload in catalogue.by_op.values())])
    protocols = {
        family.name: module.fresh(_class_name(family.name)) for family in catalogue.families
    }
    tuples = {o: module.fresh(f"{_class_name(o.variable)}Results") for o in named}
    return render("ops.py", module, catalogue=catalogue, protocols=protocols, tuples=tuples)


def _class_name(name: str) -> str:
    words = "".join(word[:1].upper() + word[1:] for word in name.split("_"))
    suffix = "Operator" if name.endswith("__") else "InPlace" if name.endswith("_") else ""
    return f"_{words or 'Op'}{suffix}"


def _describe(module: Module, item: Parameter | Result) -> str:
    """The expression that builds `item`, without the fields that have their default."""
    if isinstance(item, Result):
        given = [module.literal(text) for text in (item.type, item.name) if text]
        if item.alias:
            given.append(f"alias={module.literal(item.alias)}")
    else:
        given = [module.literal(item.name), module.literal(item.type)]
        if item.default is not REQUIRED:
            given.append(f"default={module.literal(item.default)}")
        flags = ("keyword_only", "written", "destination")
        given += [f"{flag}=True" for flag in flags if getattr(item, flag)]
    return f"{module.use(type(item).__name__)}({', '.join(given)})"


def _non_differentiable(module: Module, variable: str, terms: list[Term]) -> str:
    return bracketed(f"{variable}.non_differentiable = [", [_term(module, t) for t in terms], "]")


def _formula(catalogue: Catalogue, module: Module, derivative: Derivative) -> str:
    """The expression that builds a formula, laid out as an item of a list."""

    def fitted(opening: str, items: list[str], closing: str, room: int) -> str:
        line = f"{opening}{', '.join(items)}{closing}"
        is_short = "\n" not in line and len(line) < room
        return line if is_short or not items else exploded(opening, items, closing)

    def fields(call: Call, depth: int) -> list[str]:
        room = WIDTH - 4 * depth
        if isinstance(call.arguments, Mapping):
            keyed = {f"{module.literal(name)}: ": v for name, v in call.arguments.items()}
            items = [argument(key, value, depth + 1) for key, value in keyed.items()]
            return [catalogue.by_op[call.op].variable, fitted("{", items, "}", room)]
        items = [argument("", operand, depth + 1) for operand in call.operands]
        return [module.literal(call.op), fitted("[", items, "]", room)]

    def argument(key: str, value: Any, depth: int) -> str:
        room = WIDTH - 4 * depth
        if isinstance(value, Call):
            return fitted(f"{key}{module.use('Call')}(", fields(value, depth + 1), ")", room)
        if isinstance(value, list):
            return fitted(f"{key}[", [argument("", item, depth + 1) for item in value], "]", room)
        return key + (_term(module, value) if isinstance(value, Term) else module.literal(value))

    inputs = module.literal(list(derivative.inputs))
    return exploded(f"{module.use('Formula')}(", [inputs, *fields(derivative.call, 2)], ")")


def _term(module: Module, term: Term) -> str:
    return f"{module.use(type(term).__name__)}({module.literal(*astuple(term))})"

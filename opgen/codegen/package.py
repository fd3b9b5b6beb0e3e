"""The text of each file in `generated/`. It follows from the registry, and from no kernel."""

import os
from pathlib import PurePath

from opgen.codegen import mixin
from opgen.codegen.catalogue import Catalogue
from opgen.codegen.python import Module
from opgen.codegen.rendering import render
from opgen.runtime.parameters import REQUIRED, Parameter, Result
from opgen.runtime.support import FORMAT
from opgen.sources.project import Project

# For torch.library, where an op has no namespace.
DEFAULT_NAMESPACE = "generated"


def render_package(catalogue: Catalogue, project: Project) -> dict[str, str]:
    variables = [overload.variable for overload in catalogue.by_op.values()]
    members = mixin.members(catalogue)
    common = {"catalogue": catalogue}
    files = {
        "__init__.py": render("__init__.py", Module(), format=FORMAT),
        "operators.py": render(
            "operators.py",
            Module(variables),
            kernels=PurePath(os.path.relpath(project.kernels, project.generated)).as_posix(),
            describe=_describe,
            **common,
        ),
        "ops.py": _render_ops(catalogue),
        "mixin.py": render("mixin.py", Module(m.name for m in members), members=members),
        "overrides.py": render("overrides.py", Module()),
        "torch_ops.py": render("torch_ops.py", Module(), namespace=DEFAULT_NAMESPACE, **common),
    }
    if catalogue.derived:
        files["variants.py"] = render("variants.py", Module(variables), **common)
    return files


def _render_ops(catalogue: Catalogue) -> str:
    names = [name for family in catalogue.families for name in (family.name, family.attribute)]
    module = Module([*names, *(overload.attribute for overload in catalogue.by_op.values())])
    protocols = {
        family.name: module.fresh(_class_name(family.name)) for family in catalogue.families
    }
    return render("ops.py", module, catalogue=catalogue, protocols=protocols)


def _class_name(name: str) -> str:
    words = "".join(word[:1].upper() + word[1:] for word in name.split("_"))
    suffix = "Operator" if name.endswith("__") else "InPlace" if name.endswith("_") else ""
    return f"_{words or 'Op'}{suffix}"


def _describe(module: Module, item: Parameter | Result) -> str:
    """The expression that builds `item`, without the fields that have their default."""
    if isinstance(item, Result):
        given = [module.literal(text) for text in (item.type, item.name) if text]
        given += [f"alias={module.literal(item.alias)}"] if item.alias else []
    else:
        given = [module.literal(item.name), module.literal(item.type)]
        given += [] if item.default is REQUIRED else [f"default={module.literal(item.default)}"]
        flags = ("keyword_only", "written", "destination")
        given += [f"{flag}=True" for flag in flags if getattr(item, flag)]
    return f"{module.use(type(item).__name__)}({', '.join(given)})"

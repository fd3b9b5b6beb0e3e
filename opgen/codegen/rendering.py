"""The Jinja templates, and the imports that each turns out to need."""

from functools import cache
from typing import Any

import jinja2

from opgen.codegen import python


def render(template: str, module: python.Module, **context: Any) -> str:
    """Render a template.

    A template calls `use(name)` for what it imports, and puts `imports` where they go.
    """
    compiled = _environment().get_template(f"{template}.jinja")
    context |= {"module": module, "use": module.use}
    compiled.render(context, imports="")  # The first pass finds out what is used.
    return compiled.render(context, imports=module.imports()).rstrip() + "\n"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("opgen"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        bracketed=python.bracketed, exploded=python.exploded, returning=python.returning
    )
    environment.filters.update(
        string=python.string, long_string=python.long_string, docstring=python.docstring
    )
    return environment

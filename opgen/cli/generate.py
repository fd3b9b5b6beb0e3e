"""`opgen generate`."""

import sys
from pathlib import Path

import click

from opgen.errors import OpgenError


@click.command()
@click.option("--check", is_flag=True, help="Write nothing, and fail if anything would change.")
@click.option(
    "--force", is_flag=True, help="Overwrite files in generated/ that were edited by hand."
)
def generate(check: bool, force: bool) -> None:
    """Write generated/ and the missing stubs in kernels/."""
    from opgen.codegen.generate import generate as write
    from opgen.sources.project import find_project
    from opgen.sources.registry import read_registry

    project = find_project(Path())
    if not project:
        raise OpgenError("there is no project here or above; `opgen init` starts one")
    outcome = write(read_registry(project.registry, project), check=check, force=force)
    click.echo(outcome)
    sys.exit(0)

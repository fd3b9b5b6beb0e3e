"""`opgen generate`."""

import sys
from pathlib import Path

import click

from opgen.errors import OpgenError
from opgen.report.terminal import inert


@click.command()
@click.option("--check", is_flag=True, help="Write nothing, and fail if anything would change.")
@click.option(
    "--force", is_flag=True, help="Overwrite files in generated/ that were edited by hand."
)
def generate(check: bool, force: bool) -> None:
    """Write generated/ and the missing stubs in kernels/."""
    from opgen.codegen.generate import Reason
    from opgen.codegen.generate import generate as write
    from opgen.sources.project import as_shown, find_project
    from opgen.sources.registry import read_registry

    project = find_project(Path())
    if not project:
        raise OpgenError("there is no project here or above; `opgen init` starts one")
    changes = write(read_registry(project.registry, project), check=check, force=force)
    for change in changes:
        click.echo(inert(str(change) if check else change.done))
    if not changes:
        click.echo(f"{as_shown(project.generated)} is up to date")
    elif check:
        if any(change.reason is Reason.EDITED for change in changes):
            click.echo("Move the edit elsewhere, then run `opgen generate --force` to discard it.")
        else:
            click.echo("Run `opgen generate`.")
        sys.exit(1)

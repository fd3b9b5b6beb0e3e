"""`opgen init`."""

from pathlib import Path

import click


@click.command()
def init() -> None:
    """Write a small working project into the current folder."""
    from opgen.codegen import scaffold
    from opgen.sources.project import as_shown

    for path in scaffold.init(Path.cwd()):
        click.echo(f"wrote {as_shown(path)}")
    click.echo("Next: opgen generate && opgen lint")

"""`opgen init`."""

from pathlib import Path

import click


@click.command()
@click.argument("package", required=False)
def init(package: str | None) -> None:
    """Write a small working project into the current folder.

    With PACKAGE, it is an installable package under src/PACKAGE, with a test and pre-commit hooks.
    """
    from opgen.codegen import scaffold
    from opgen.sources.project import as_shown

    for path in scaffold.init(Path.cwd(), package):
        click.echo(f"wrote {as_shown(path)}")
    if package:
        click.echo("Next: opgen lint && pip install -e '.[test]' && pytest")
    else:
        click.echo("Next: opgen generate && opgen lint")

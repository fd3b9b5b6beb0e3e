"""`opgen variants`."""

import sys
from pathlib import Path

import click

from opgen.report.terminal import inert


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]...")
def variants(paths: tuple[Path, ...]) -> None:
    """Print each schema that autogen derives, one a line."""
    from opgen.sources.workspace import default_paths, governing_project, read_units

    settings = governing_project(paths)
    units = read_units(paths or default_paths(settings), settings)
    for op in (op for unit in units for op in unit.ops if op.derived_from):
        click.echo(inert(str(op.schema)))
    problems = [
        problem
        for unit in units
        for problem in unit.registry.problems
        if problem.rule != "unknown-op" and unit.covers(problem.span)
    ]
    for problem in problems:
        click.echo(inert(f"{problem.span}: error[{problem.rule}]: {problem.message}"), err=True)
    sys.exit(1 if problems else 0)
